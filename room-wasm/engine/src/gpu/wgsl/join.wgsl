// The draft layer's input, a workgroup to a row: the token's embedding beside the `h` before it,
// each under its norm. An `h` arrives without its own norm, which is applied here too.

const QUADS = {{width // 4}}u;
const TEAM = 128u;

// [width], for the first row
@group(0) @binding(1) var<storage> previous: array<vec4<f32>>;
// [rows, width], for the row after each
@group(0) @binding(2) var<storage> output: array<vec4<f32>>;
@group(0) @binding(3) var<storage> token_norm: array<vec4<f32>>;
@group(0) @binding(4) var<storage> own_norm: array<vec4<f32>>;
@group(0) @binding(5) var<storage> hidden_norm: array<vec4<f32>>;
// [rows, width]: the embeddings, and afterwards zeros
@group(0) @binding(6) var<storage, read_write> x: array<vec4<f32>>;
// [rows, 2, width]
@group(0) @binding(7) var<storage, read_write> joined: array<vec4<f32>>;

// The squares of what each of the three norms is given, but for the divisor of the second.
var<workgroup> partial: array<vec3<f32>, TEAM>;

fn before(row: u32, q: u32) -> vec4<f32> {
    if row > 0u {
        return output[(row - 1u) * QUADS + q];
    }
    return select(vec4(0.0), previous[q], batch.pos > 0u);
}

@compute @workgroup_size(TEAM)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let row = group.x;
    var squares = vec3(0.0);
    for (var q = thread; q < QUADS; q += TEAM) {
        let embedded = x[row * QUADS + q];
        let raw = before(row, q);
        let gained = raw * own_norm[q];
        squares += vec3(dot(embedded, embedded), dot(raw, raw), dot(gained, gained));
    }
    partial[thread] = squares;
    workgroupBarrier();

    var means = vec3(0.0);
    for (var other = 0u; other < TEAM; other++) {
        means += partial[other];
    }
    means /= {{width}}.0;
    let token_scale = inverseSqrt(means.x + f32({{epsilons[0]}}));
    let own_scale = inverseSqrt(means.y + f32({{epsilons[1]}}));
    let scale = own_scale * inverseSqrt(means.z * own_scale * own_scale + f32({{epsilons[2]}}));
    for (var q = thread; q < QUADS; q += TEAM) {
        joined[2u * row * QUADS + q] = x[row * QUADS + q] * token_scale * token_norm[q];
        joined[(2u * row + 1u) * QUADS + q] = before(row, q) * own_norm[q] * scale * hidden_norm[q];
        x[row * QUADS + q] = vec4(0.0);
    }
}
