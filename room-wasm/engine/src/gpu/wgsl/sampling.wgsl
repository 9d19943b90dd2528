// What the sampling kernels share. They see the vocabulary as chunks of 32 tokens, and take
// a pick for each workgroup along y. It is passed around, since a private variable is never uniform.

struct Pick {
    random: vec2<u32>,
    // The head's rows. They are no constant, so that all models share one compiled kernel.
    tokens: u32,
    chunks: u32,
    vocabulary: u32,
    has_mask: u32,
    nudges: u32,
    // Never zero: a greedy pick has 1 here and no noise.
    temperature: f32,
    has_noise: u32,
    top_k: u32,
    top_p: f32,
    // How far below the largest logit min-p still allows.
    min_p_gap: f32,
    alternatives: u32,
    // Where its own start, in the buffers that all picks share.
    first_chunk: u32,
    first_nudge: u32,
    first_word: u32,
}

@group(0) @binding(1) var<uniform> picks: array<Pick, {{most_picks}}>;

const NO_TOKEN = {{no_token}}u;
const NOT_FINITE = {{not_finite}}u;

struct Entry {
    score: f32,
    token: u32,
}

// A chunk's largest logit, and its tokens' probabilities as multiples of that one's.
struct Peak {
    top: f32,
    mass: f32,
}

struct Chunk {
    peak: Peak,
    // Its best score with noise.
    draw: Entry,
}

fn better(a: Entry, b: Entry) -> Entry {
    let first = a.score > b.score || (a.score == b.score && a.token < b.token);
    return Entry(select(b.score, a.score, first), select(b.token, a.token, first));
}

// A logit's probability as a multiple of `top`'s.
fn share_of(logit: f32, top: f32, temperature: f32) -> f32 {
    return exp(max(logit - top, -80.0 * temperature) / temperature);
}

fn pcg(v: u32) -> u32 {
    let s = v * 747796405u + 2891336453u;
    let w = ((s >> ((s >> 28u) + 4u)) ^ s) * 277803737u;
    return (w >> 22u) ^ w;
}

// The largest of these scores is a sample from the softmax: the Gumbel-max trick.
fn with_noise(pick: Pick, logit: f32, token: u32) -> Entry {
    if pick.has_noise == 0u {
        return Entry(logit, token);
    }
    let hash = pcg(pcg(token ^ pick.random.x) ^ pick.random.y);
    let u = (f32(hash >> 9u) + 0.5) / 8388608.0;
    // The winners have `u` near 1, where WGSL's `log` may have no correct digit.
    let t = 1.0 - u;
    let series = t * (1.0 + t * (0.5 + t * (1.0 / 3.0 + t * (0.25 + t * 0.2))));
    return Entry(logit / pick.temperature - log(select(-log(u), series, t < 0.0625)), token);
}
