// Adds the weighted results of a row's experts onto it, in the order of its slots.
#include "routing.wgsl"

const QUADS = {{width // 4}}u;

@group(0) @binding(1) var<storage> choices: array<Choice>;
// [pairs, width]
@group(0) @binding(2) var<storage> results: array<vec4<f32>>;
// [rows, width]
@group(0) @binding(3) var<storage, read_write> x: array<vec4<f32>>;

@compute @workgroup_size({{threads}})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= QUADS {
        return;
    }
    var sum = vec4(0.0);
    for (var pair = id.y * SLOTS; pair < (id.y + 1u) * SLOTS; pair++) {
        sum += choices[pair].weight * results[pair * QUADS + id.x];
    }
    x[id.y * QUADS + id.x] += sum;
}
