// What the kernels that multiply by a matrix share: their input, its norm, and their result.
// A workgroup takes some rows of one of the `parts`, for some tokens. Among experts, a token is a
// pair, unless the `route` is by whole rows.
#include "weights.wgsl"
#if rounded
#include "bytes.wgsl"
#endif
#if route
#include "routing.wgsl"
#endif

#set sides = 2 if gated else 1
#set next = 1 + matrices | length
// [tokens, columns], in floats or as `round.wgsl` leaves it.
@group(0) @binding({{next}}) var<storage> x: array<{{"Bytes" if rounded else "vec4<f32>"}}>;
// [tokens, out_width], of which this dispatch writes its parts' rows.
@group(0) @binding({{next + 1}}) var<storage, read_write> out: array<f32>;
#if normed
// [columns]
@group(0) @binding({{next + 2}}) var<storage> norm: array<vec4<f32>>;
#endif
#if route == "Job"
@group(0) @binding({{next + (3 if normed else 2)}}) var<storage> jobs: array<Job>;
#elif route
@group(0) @binding({{next + (3 if normed else 2)}}) var<storage> choices: array<Choice>;
#endif

// A workgroup's rows.
struct Share {
    // In the part, or in each of its experts.
    first_tile: u32,
    // In the result.
    first_row: u32,
    // Zero where the workgroup has nothing of this part.
    rows: u32,
}

// A workgroup's place along the rows and along the tokens. Those with the same weights start one
// after the other, so that only the first reads them from memory and the rest from the cache.
fn in_launch_order(id: vec3<u32>, grid: vec3<u32>) -> vec2<u32> {
    #if route or tokens == 1
    return id.xy;
    #else
    let order = id.y * grid.x + id.x;
    return vec2(order / grid.y, order % grid.y);
    #endif
}

#for part in parts
fn share{{loop.index0}}(group: u32) -> Share {
    // Wraps around for the workgroups of earlier parts.
    let index = batch.first_group + group - {{part.first_group}}u;
    let row = min(min(index, 65535u) * {{8 * part.tiles}}u, {{part.rows}}u);
    return Share(row / 8u, {{part.first_row}}u + row, min({{part.rows}}u - row, {{8 * part.tiles}}u));
}
#endfor

fn token_count() -> u32 {
    #if picks_only
    return batch.picks;
    #elif route in ["Pair", "Job"]
    return batch.rows * SLOTS;
    #else
    return batch.rows;
    #endif
}

// The token at this place among those of all workgroups. It may be past the end.
fn token_at(place: u32) -> u32 {
    #if route == "Job"
    return jobs[place / {{job_pairs}}u].pairs[place % {{job_pairs}}u];
    #else
    return place;
    #endif
}

// The first block of a token's input. Tokens past the end repeat the last.
fn input_start(place: u32) -> u32 {
    let token = min(token_at(place), token_count() - 1u);
    #if picks_only
    return (batch.rows - batch.picks + token) * BLOCKS;
    #elif route == "Row"
    return token * SLOTS * BLOCKS;
    #elif route and gated
    return token / SLOTS * BLOCKS;
    #else
    return token * BLOCKS;
    #endif
}

// `sums` has a row's product with each matrix. The norm's weight is in them already; its divisor,
// which comes from the input's sum of `squares`, is applied here.
fn store(place: u32, share: Share, row: u32, sums: vec2<f32>, squares: f32) {
    let token = token_at(place);
    if row >= share.rows || token >= token_count() {
        return;
    }
    #if normed
    let y = sums * inverseSqrt(squares / {{columns}}.0 + f32({{epsilon}}));
    #else
    let y = sums;
    #endif
    let at = token * {{out_width}}u + share.first_row + row;
    #if gated
    out[at] = silu(y.xxxx).x * y.y;
    #elif adds
    out[at] += y.x;
    #else
    out[at] = y.x;
    #endif
}
