// Joins the splits of one head's attention, in a fixed order. A thread takes one quad of the head
// over one of `slices` slices of the splits, and a workgroup `lanes` quads. With one slice there is
// no barrier.
#include "heads.wgsl"

const QUADS = {{head_size // 4}}u;
const LANES = {{lanes}}u;
const SLICES = {{slices}}u;

@group(0) @binding(2) var<storage> split_outs: array<vec4<f32>>;
@group(0) @binding(3) var<storage> split_sums: array<vec2<f32>>;
@group(0) @binding(4) var<storage, read_write> out: array<vec4<f32>>;

struct Softmax {
    weighted: vec4<f32>,
    top: f32,
    sum: f32,
}

#if slices > 1
var<workgroup> partial: array<array<Softmax, LANES>, SLICES>;
#endif

fn join(a: Softmax, b: Softmax) -> Softmax {
    let top = max(a.top, b.top);
    let fade_a = decay(a.top - top);
    let fade_b = decay(b.top - top);
    return Softmax(a.weighted * fade_a + b.weighted * fade_b, top, a.sum * fade_a + b.sum * fade_b);
}

@compute @workgroup_size(LANES, SLICES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let head = group.y * HEADS + group.x / (QUADS / LANES);
    let quad = group.x % (QUADS / LANES) * LANES + local.x;
    var whole = Softmax(vec4(0.0), LOWEST, 0.0);
    for (var split = local.y; split < batch.splits; split += SLICES) {
        let slot = head * batch.splits + split;
        let sums = split_sums[slot];
        whole = join(whole, Softmax(split_outs[slot * QUADS + quad], sums.x, sums.y));
    }
    #if slices > 1
    partial[local.y][local.x] = whole;
    workgroupBarrier();
    if local.y > 0u {
        return;
    }
    for (var slice = 1u; slice < min(SLICES, batch.splits); slice++) {
        whole = join(whole, partial[slice][local.x]);
    }
    #endif
    out[head * QUADS + quad] = whole.weighted / whole.sum * gate(head, quad);
}
