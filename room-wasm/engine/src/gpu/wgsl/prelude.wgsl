// Opens every kernel.
#if f16 is defined and f16
enable f16;
#endif
#if subgroups is defined and subgroups
enable subgroups;
#endif

struct Batch {
    // The first row's position.
    pos: u32,
    rows: u32,
    // Attention cuts the context into `splits` runs of `span` positions.
    span: u32,
    splits: u32,
    // The head takes this many of the last rows.
    picks: u32,
    // Recurrent state first takes in this many rows of its journal, and then holds back the last
    // `drafts` rows in it.
    replayed: u32,
    drafts: u32,
    // Where a heavy dispatch goes in pieces: the workgroups along x that came before this piece.
    first_group: u32,
}

@group(0) @binding(0) var<uniform> batch: Batch;

// WGSL has no infinities.
const LOWEST = -3.0e38f;

// `exp(x)` for `x ≤ 0`, even where `x` is near `LOWEST`.
fn decay(x: f32) -> f32 {
    return exp(max(x, -80.0));
}

fn sigmoid(x: vec4<f32>) -> vec4<f32> {
    return 1.0 / (1.0 + exp(min(-x, vec4(80.0))));
}

fn silu(x: vec4<f32>) -> vec4<f32> {
    return x * sigmoid(x);
}

fn unpack_halves(words: vec2<u32>) -> vec4<f32> {
    return vec4(unpack2x16float(words.x), unpack2x16float(words.y));
}

fn pack_halves(values: vec4<f32>) -> vec2<u32> {
    let finite = clamp(values, vec4(-65504.0), vec4(65504.0));
    return vec2(pack2x16float(finite.xy), pack2x16float(finite.zw));
}

// Adds a dot product as four multiply-adds, where `sum += dot(a, b)` takes five instructions.
#macro add_dot(sum, a, b)
{{sum}} = {{sum}} + {{a}}.x * {{b}}.x + {{a}}.y * {{b}}.y + {{a}}.z * {{b}}.z + {{a}}.w * {{b}}.w;
#endmacro
