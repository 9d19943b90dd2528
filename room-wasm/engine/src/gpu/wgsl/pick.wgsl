// Chooses the token, without sorting. Top-k, top-p and min-p each keep the logits from some floor
// up, and the token is the best draw at or above the highest floor.
#include "tally.wgsl"

@group(0) @binding(3) var<storage> adjusted: array<vec4<f32>>;
@group(0) @binding(4) var<storage> chunks: array<Chunk>;

// Floors are ranks: integers in the order of their logits, so that `rank + 1` means "larger".
fn rank(logit: f32) -> u32 {
    let bits = bitcast<u32>(logit);
    return select(0x80000000u + bits, 0u - bits, bits >= 0x80000000u);
}

fn logit_of(pick: Pick, token: u32) -> f32 {
    return adjusted[pick.first_chunk * 8u + (token >> 2u)][token & 3u];
}

fn rank_of(pick: Pick, token: u32) -> u32 {
    return rank(logit_of(pick, token));
}

// The count and the probability of the tokens from `lowest` up.
fn census(pick: Pick, thread: u32, lowest: u32, top: f32) -> Tally {
    var own = empty_tally();
    for (var chunk = thread; chunk < pick.chunks; chunk += THREADS) {
        if rank(chunks[pick.first_chunk + chunk].peak.top) < lowest {
            continue;
        }
        for (var q = chunk * 8u; q < chunk * 8u + 8u; q++) {
            let quad = adjusted[pick.first_chunk * 8u + q];
            #for c in range(4)
            let keeps{{c}} = rank(quad[{{c}}]) >= lowest;
            own.count += u32(keeps{{c}});
            own.mass += select(0.0, share_of(quad[{{c}}], top, pick.temperature), keeps{{c}});
            #endfor
        }
    }
    return across_threads(thread, own);
}

// The token with the best draw from `lowest` up.
fn draw(pick: Pick, thread: u32, lowest: u32) -> u32 {
    var own = empty_tally();
    for (var index = thread; index < pick.chunks; index += THREADS) {
        let chunk = chunks[pick.first_chunk + index];
        if rank(chunk.peak.top) < lowest || chunk.draw.score < own.best.score {
            continue;
        }
        if rank_of(pick, chunk.draw.token) >= lowest {
            own.best = better(own.best, chunk.draw);
            continue;
        }
        for (var token = index * 32u; token < index * 32u + 32u; token++) {
            let logit = logit_of(pick, token);
            if rank(logit) >= lowest {
                own.best = better(own.best, with_noise(pick, logit, token));
            }
        }
    }
    return across_threads(thread, own).best.token;
}

struct Kept {
    lowest: u32,
    mass: f32,
}

// Bisects for a floor that keeps the k largest logits and their equals.
fn top_k(pick: Pick, thread: u32, own_top: f32, top: f32) -> Kept {
    var low = max(rank(reached_by(thread, own_top, pick.top_k)), rank(LOWEST) + 1u);
    var high = rank(top);
    var middle = low;
    var kept: Tally;
    loop {
        let above = census(pick, thread, middle, top);
        if above.count >= pick.top_k || middle == low {
            low = middle;
            kept = above;
        } else {
            high = middle - 1u;
        }
        if kept.count <= pick.top_k || low >= high {
            break;
        }
        middle = high - (high - low) / 2u;
    }
    return Kept(low, kept.mass);
}

fn whole_mass(pick: Pick, thread: u32, top: f32) -> f32 {
    var own = empty_tally();
    for (var chunk = thread; chunk < pick.chunks; chunk += THREADS) {
        let peak = chunks[pick.first_chunk + chunk].peak;
        own.mass += peak.mass * share_of(peak.top, top, pick.temperature);
    }
    return across_threads(thread, own).mass;
}

// The best draw among the kept tokens that top-p keeps too: those whose larger ones hold less than
// p. A draw that fails takes all below it along, so the next is among the larger ones. Most first
// draws pass.
fn best_kept(pick: Pick, thread: u32, best_of_all: u32, top: f32, kept: Kept) -> u32 {
    var token = best_of_all;
    var lowest = kept.lowest;
    loop {
        if rank_of(pick, token) < lowest {
            token = draw(pick, thread, lowest);
        }
        lowest = max(lowest, rank_of(pick, token)) + 1u;
        if pick.top_p >= 1.0 || lowest > rank(top) {
            break;
        }
        if census(pick, thread, lowest, top).mass < pick.top_p * kept.mass {
            break;
        }
    }
    return token;
}

fn choose(pick: Pick, thread: u32) -> u32 {
    var own = empty_tally();
    var own_top = LOWEST;
    for (var index = thread; index < pick.chunks; index += THREADS) {
        let chunk = chunks[pick.first_chunk + index];
        own.best = better(own.best, chunk.draw);
        own_top = max(own_top, chunk.peak.top);
    }
    let token = across_threads(thread, own).best.token;
    if pick.has_noise == 0u || token >= pick.tokens {
        return token;
    }

    let top = largest(thread, own_top);
    var kept: Kept;
    if pick.top_k > 0u {
        kept = top_k(pick, thread, own_top, top);
    } else {
        kept = Kept(0u, whole_mass(pick, thread, top));
    }
    kept.lowest = max(kept.lowest, rank(top - pick.min_p_gap));
    return best_kept(pick, thread, token, top, kept);
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let pick = picks[group.y];
    let token = choose(pick, thread);
    if thread == 0u {
        picked[pick.first_word] = token;
    }
}
