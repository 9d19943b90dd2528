// Looks up the tokens whose rows lie in one part of the embedding. A thread unpacks a block.
#include "weights.wgsl"

@group(0) @binding(2) var<storage> tokens: array<u32>;
@group(0) @binding(3) var<storage, read_write> out: array<vec4<f32>>;

@compute @workgroup_size({{threads}})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    // Wraps around for the tokens of earlier parts. The sampler's error markers are past every part.
    let row = tokens[id.y] - {{first_row}}u;
    if id.x >= BLOCKS || row >= {{rows}}u {
        return;
    }
    let block = load_block0(row / 8u, row % 8u, id.x);
    #for q in range(8)
    out[(id.y * BLOCKS + id.x) * 8u + {{q}}u] = block.scale * {{quad(matrices[0], "block", q)}};
    #endfor
}
