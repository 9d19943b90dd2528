// What the kernels that multiply by a matrix share: their input, its norm, and their result.
#include "weights.wgsl"

#set gated = matrices | length == 2
#set next = 1 + matrices | length
// [tokens, columns]
@group(0) @binding({{next}}) var<storage> x: array<vec4<f32>>;
// [tokens, out_width], of which this dispatch writes `ROWS` columns.
@group(0) @binding({{next + 1}}) var<storage, read_write> out: array<f32>;
#if normed
// [columns]
@group(0) @binding({{next + 2}}) var<storage> norm: array<vec4<f32>>;
#endif

// Where a token's input starts. Tokens past the end repeat the last.
fn input_start(token: u32) -> u32 {
    #if last_token_only
    return (batch.rows - 1u) * BLOCKS * 8u;
    #else
    return min(token, batch.rows - 1u) * BLOCKS * 8u;
    #endif
}

// `sums` has a row's product with each matrix. The norm's weight is in them already; its divisor,
// which comes from the input's sum of `squares`, is applied here.
fn store(token: u32, row: u32, sums: vec2<f32>, squares: f32) {
    if row >= ROWS || token >= {{"1u" if last_token_only else "batch.rows"}} {
        return;
    }
    #if normed
    let y = sums * inverseSqrt(squares / {{columns}}.0 + f32({{epsilon}}));
    #else
    let y = sums;
    #endif
    let at = token * {{out_width}}u + {{first_row}}u + row;
    #if gated
    out[at] = y.x / (1.0 + exp(min(-y.x, 80.0))) * y.y;
    #elif adds
    out[at] += y.x;
    #else
    out[at] = y.x;
    #endif
}
