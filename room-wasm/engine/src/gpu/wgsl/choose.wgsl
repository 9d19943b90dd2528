// Fills a row's slots, a workgroup to a row. An expert's slot is the count of those that beat it.
#include "routing.wgsl"

const THREADS = {{team}}u;
const QUADS = {{width // 4}}u;
const USED = SLOTS - 1u;
const EXPERT_QUADS = (EXPERTS + 3u) / 4u;

// [rows, EXPERTS]
@group(0) @binding(1) var<storage> logits: array<f32>;
// [rows, width]
@group(0) @binding(2) var<storage> x: array<vec4<f32>>;
@group(0) @binding(3) var<storage> norm: array<vec4<f32>>;
@group(0) @binding(4) var<storage> shared_router: array<vec4<f32>>;
// [rows, SLOTS]
@group(0) @binding(5) var<storage, read_write> choices: array<Choice>;

var<workgroup> keys: array<vec4<u32>, EXPERT_QUADS>;
var<workgroup> chosen: array<u32, USED>;
// Each thread's share of the shared expert's logit and of the row's squares, then each 16 threads'.
var<workgroup> partial: array<vec2<f32>, THREADS>;
var<workgroup> gathered: array<vec2<f32>, THREADS / 16u>;

// Sorts as the logit does. Even NaNs have an order, so every slot gets exactly one expert.
fn key_of(row: u32, expert: u32) -> u32 {
    let bits = bitcast<u32>(logits[row * EXPERTS + min(expert, EXPERTS - 1u)]);
    let key = select(bits | 0x80000000u, ~bits, bits > 0x80000000u);
    return select(key, 0u, expert >= EXPERTS);
}

fn rank_of(row: u32, expert: u32) -> u32 {
    let key = vec4(key_of(row, expert));
    var ahead = vec4(0u);
    for (var q = 0u; q < EXPERT_QUADS; q++) {
        let is_earlier = 4u * q + vec4(0u, 1u, 2u, 3u) < vec4(expert);
        ahead += vec4<u32>((keys[q] > key) | ((keys[q] == key) & is_earlier));
    }
    return dot(ahead, vec4(1u));
}

fn routed_choice(row: u32, slot: u32) -> Choice {
    let top = logits[row * EXPERTS + chosen[0]];
    var sum = 0.0;
    for (var other = 0u; other < USED; other++) {
        sum += decay(logits[row * EXPERTS + chosen[other]] - top);
    }
    return Choice(chosen[slot], decay(logits[row * EXPERTS + chosen[slot]] - top) / sum);
}

fn shared_choice() -> Choice {
    var sums = vec2(0.0);
    for (var other = 0u; other < THREADS / 16u; other++) {
        sums += gathered[other];
    }
    let logit = sums.x * inverseSqrt(sums.y / {{width}}.0 + f32({{epsilon}}));
    return Choice(EXPERTS, sigmoid(vec4(logit)).x);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let row = group.x;
    for (var q = thread; q < EXPERT_QUADS; q += THREADS) {
        keys[q] = vec4({% for c in range(4) %}key_of(row, 4u * q + {{c}}u), {% endfor %});
    }
    var sums = vec2(0.0);
    for (var q = thread; q < QUADS; q += THREADS) {
        let raw = x[row * QUADS + q];
        sums += vec2(dot(raw * norm[q], shared_router[q]), dot(raw, raw));
    }
    partial[thread] = sums;
    workgroupBarrier();

    for (var expert = thread; expert < EXPERTS; expert += THREADS) {
        let rank = rank_of(row, expert);
        if rank < USED {
            chosen[rank] = expert;
        }
    }
    if thread < THREADS / 16u {
        sums = vec2(0.0);
        for (var other = thread; other < THREADS; other += THREADS / 16u) {
            sums += partial[other];
        }
        gathered[thread] = sums;
    }
    workgroupBarrier();

    if thread < USED {
        choices[row * SLOTS + thread] = routed_choice(row, thread);
    } else if thread == USED {
        choices[row * SLOTS + thread] = shared_choice();
    }
}
