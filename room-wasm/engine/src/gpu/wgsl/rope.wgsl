// Normalizes and rotates queries and keys, and appends keys and values to their caches.
// A thread makes one piece of one head.
#include "heads.wgsl"

// [rows, pairs] of (cos, sin)
@group(0) @binding(2) var<storage> angles: array<vec2<f32>>;
// [rows, heads, head_size], divided by sqrt(head_size)
@group(0) @binding(3) var<storage, read_write> queries: array<vec4<f32>>;
@group(0) @binding(4) var<storage, read_write> keys: array<vec4<u32>>;
@group(0) @binding(5) var<storage, read_write> values: array<vec4<u32>>;
#if epsilons
@group(0) @binding(6) var<storage> query_norm: array<f32>;
@group(0) @binding(7) var<storage> key_norm: array<f32>;
#endif

const PAIRS = {{pairs}}u;

struct Head {
    row: u32,
    start: u32,
    is_query: bool,
}

fn element(head: Head, i: u32) -> f32 {
    let value = qkv[head.start + (i >> 2u)][i & 3u];
    #if epsilons
    return value * select(key_norm[i], query_norm[i], head.is_query);
    #else
    return value;
    #endif
}

fn rotated(head: Head, i: u32) -> f32 {
    if i >= 2u * PAIRS {
        return element(head, i);
    }
    #if adjacent
    let second = (i & 1u) == 1u;
    let pair = i >> 1u;
    let partner = i ^ 1u;
    #else
    let second = i >= PAIRS;
    let pair = select(i, i - PAIRS, second);
    let partner = select(i + PAIRS, pair, second);
    #endif
    let angle = angles[head.row * PAIRS + pair];
    return element(head, i) * angle.x + element(head, partner) * select(-angle.y, angle.y, second);
}

fn rotated_quad(head: Head, i: u32) -> vec4<f32> {
    return vec4(rotated(head, i), rotated(head, i + 1u), rotated(head, i + 2u), rotated(head, i + 3u));
}

// Each thread of a head sums all of it, which costs less than a barrier.
fn inverse_rms(head: Head) -> f32 {
    #if epsilons
    var squares = 0.0;
    for (var q = 0u; q < 2u * PIECES; q++) {
        let quad = qkv[head.start + q];
        squares += dot(quad, quad);
    }
    let epsilon = select(f32({{epsilons[1]}}), f32({{epsilons[0]}}), head.is_query);
    return inverseSqrt(squares / {{head_size}}.0 + epsilon);
    #else
    return 1.0;
    #endif
}

@compute @workgroup_size({{threads}})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    // For each KV head: its group's queries, its key, its value.
    let kv_head = id.x / PIECES / (GROUP + 2u);
    let member = id.x / PIECES % (GROUP + 2u);
    let piece = id.x % PIECES;
    if kv_head >= KV_HEADS {
        return;
    }
    let position = batch.pos + id.y;
    let kv_start = id.y * QKV_WIDTH + (FIRST_KV_HEAD + kv_head) * 2u * PIECES;
    if member > GROUP {
        let at = kv_start + FIRST_VALUE + 2u * piece;
        values[value_index(position, kv_head, piece)] = vec4(pack_halves(qkv[at]), pack_halves(qkv[at + 1u]));
        return;
    }
    let index = (FIRST_KV_HEAD + kv_head) * GROUP + member;
    let is_query = member < GROUP;
    let head = Head(id.y, select(kv_start + FIRST_KEY, id.y * QKV_WIDTH + index * QUERY_STRIDE, is_query), is_query);
    let scale = inverse_rms(head) * select(1.0, inverseSqrt({{head_size}}.0), head.is_query);
    let low = scale * rotated_quad(head, 8u * piece);
    let high = scale * rotated_quad(head, 8u * piece + 4u);
    if head.is_query {
        let at = ((head.row * HEADS + index) * PIECES + piece) * 2u;
        queries[at] = low;
        queries[at + 1u] = high;
    } else {
        keys[key_index(position, kv_head, piece)] = vec4(pack_halves(low), pack_halves(high));
    }
}
