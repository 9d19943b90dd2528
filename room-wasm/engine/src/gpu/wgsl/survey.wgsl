// Applies the nudges and the mask, and sums up each chunk so that later kernels can skip most.
// A thread takes a chunk.
#include "sampling.wgsl"

struct Nudge {
    token: u32,
    bias: f32,
    repeat: f32,
    penalty: f32,
}

@group(0) @binding(2) var<storage> logits: array<vec4<f32>>;
// Each pick's are sorted by token.
@group(0) @binding(3) var<storage> nudges: array<Nudge>;
@group(0) @binding(4) var<storage> mask: array<u32>;
// `LOWEST` for a token that is not allowed.
@group(0) @binding(5) var<storage, read_write> adjusted: array<vec4<f32>>;
@group(0) @binding(6) var<storage, read_write> chunks: array<Chunk>;
// Of the model's own logits.
@group(0) @binding(7) var<storage, read_write> peaks: array<Peak>;

// Keeps a logit finite when it is divided by the smallest temperature.
const LARGEST_LOGIT = 1.0e29f;

fn first_nudge_from(pick: Pick, token: u32) -> u32 {
    var low = pick.first_nudge;
    var high = low + pick.nudges;
    while low < high {
        let middle = (low + high) / 2u;
        if nudges[middle].token < token {
            low = middle + 1u;
        } else {
            high = middle;
        }
    }
    return low;
}

fn nudged(logit: f32, nudge: Nudge) -> f32 {
    let biased = logit + nudge.bias;
    return select(biased * nudge.repeat, biased / nudge.repeat, biased > 0.0) - nudge.penalty;
}

fn with_quad(peak: Peak, quad: vec4<f32>, temperature: f32) -> Peak {
    let top = max(peak.top, max(max(quad.x, quad.y), max(quad.z, quad.w)));
    var mass = peak.mass * share_of(peak.top, top, temperature);
    #for c in range(4)
    mass += share_of(quad[{{c}}], top, temperature);
    #endfor
    return Peak(top, mass);
}

@compute @workgroup_size({{threads}})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let pick = picks[id.y];
    if id.x >= pick.chunks {
        return;
    }
    let at = pick.first_chunk + id.x;
    let allowed_bits = select(0xffffffffu, mask[at], pick.has_mask == 1u);
    var next = first_nudge_from(pick, id.x * 32u);
    var own = Peak(LOWEST, 0.0);
    var chunk = Chunk(own, Entry(LOWEST, NO_TOKEN));
    var finite = true;
    for (var q = at * 8u; q < at * 8u + 8u; q++) {
        let tokens = 4u * q - 32u * pick.first_chunk + vec4(0u, 1u, 2u, 3u);
        let raw = select(vec4(LOWEST), logits[q], tokens < vec4(pick.tokens));
        // By its bits, since a compiler may assume that there is no NaN.
        let exponents = bitcast<vec4<u32>>(raw) & vec4(0x7f800000u);
        finite = finite && all(exponents != vec4(0x7f800000u));
        own = with_quad(own, raw, 1.0);

        var quad = raw;
        for (; next < pick.first_nudge + pick.nudges && nudges[next].token <= tokens.w; next++) {
            let nudge = nudges[next];
            let changed = nudged(raw[nudge.token & 3u], nudge);
            quad = select(quad, vec4(changed), tokens == vec4(nudge.token));
        }
        let bits = (vec4(allowed_bits) >> (tokens & vec4(31u))) & vec4(1u);
        let allowed = (tokens < vec4(pick.vocabulary)) & (bits == vec4(1u));
        quad = select(vec4(LOWEST), clamp(quad, vec4(-LARGEST_LOGIT), vec4(LARGEST_LOGIT)), allowed);
        adjusted[q] = quad;
        chunk.peak = with_quad(chunk.peak, quad, pick.temperature);
        #for c in range(4)
        if allowed[{{c}}] {
            chunk.draw = better(chunk.draw, with_noise(pick, quad[{{c}}], tokens[{{c}}]));
        }
        #endfor
    }
    if !finite {
        // It beats every other draw, and so reaches the CPU.
        chunk.draw = Entry(-LOWEST, NOT_FINITE);
    }
    chunks[at] = chunk;
    peaks[at] = own;
}
