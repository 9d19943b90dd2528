// The model's own log-probabilities of the picked token and of the likeliest ones.
#include "tally.wgsl"

@group(0) @binding(3) var<storage> logits: array<f32>;
@group(0) @binding(4) var<storage> peaks: array<Peak>;

// This thread's likeliest token after `previous`, looking only at chunks that reach `lowest`.
fn own_next(pick: Pick, thread: u32, previous: Entry, lowest: f32) -> Entry {
    var best = Entry(LOWEST, NO_TOKEN);
    for (var chunk = thread; chunk < pick.chunks; chunk += THREADS) {
        let top = peaks[pick.first_chunk + chunk].top;
        if top < lowest || top <= best.score {
            continue;
        }
        for (var token = chunk * 32u; token < min(chunk * 32u + 32u, pick.tokens); token++) {
            let entry = Entry(logits[pick.first_chunk * 32u + token], token);
            if better(previous, entry).token != token {
                best = better(best, entry);
            }
        }
    }
    return best;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let pick = picks[group.y];
    var own_top = LOWEST;
    for (var chunk = thread; chunk < pick.chunks; chunk += THREADS) {
        own_top = max(own_top, peaks[pick.first_chunk + chunk].top);
    }
    let top = largest(thread, own_top);
    var own = empty_tally();
    for (var chunk = thread; chunk < pick.chunks; chunk += THREADS) {
        let peak = peaks[pick.first_chunk + chunk];
        own.mass += peak.mass * share_of(peak.top, top, 1.0);
    }
    let log_mass = log(across_threads(thread, own).mass);
    if thread == 0u {
        let logit = logits[pick.first_chunk * 32u + min(picked[pick.first_word], pick.tokens - 1u)];
        picked[pick.first_word + 1u] = bitcast<u32>(logit - top - log_mass);
    }

    let lowest = reached_by(thread, own_top, pick.alternatives);
    var previous = Entry(-LOWEST, NO_TOKEN);
    for (var place = 0u; place < pick.alternatives; place++) {
        // Only the thread that won the last place needs a new candidate.
        if own.best.token == previous.token {
            own.best = own_next(pick, thread, previous, lowest);
        }
        previous = across_threads(thread, own).best;
        if thread == 0u {
            let at = pick.first_word + 2u + 2u * place;
            picked[at] = previous.token;
            picked[at + 1u] = bitcast<u32>(previous.score - top - log_mass);
        }
    }
}
