// A matrix times many tokens, in tiles of 64 rows by 64 tokens.
//
// A few columns at a time go to workgroup memory, and each thread multiplies 8 rows by `tokens`
// tokens of them in registers, while the next columns are on their way. Gated, the rows are 32 of
// each matrix.
#include "product.wgsl"

const TOKEN_LANES = {{64 // tokens}}u;
#set ts = range(tokens)

// A workgroup's tile.
struct Tile {
    part: u32,
    share: Share,
    first_token: u32,
}

// A thread's results for one token: rows `lane + 8r`, and those 32 further on.
struct Sums {
    low: vec4<f32>,
    high: vec4<f32>,
    squares: f32,
}

#for matrix in matrices
var<private> fetched{{loop.index0}}: Block{{loop.index0}};
#endfor

// Whether the tile's rows `8 · slot` onwards are of matrix `m`.
#macro is_of(m)
tile.part == {{m // sides}}u && slot / {{8 // sides}}u == {{m % sides}}u
#endmacro

// Reads block `index` of the tile's row `8 · slot + lane`.
fn fetch(tile: Tile, slot: u32, lane: u32, index: u32) {
    let own = tile.share.first_tile + slot % {{8 // sides}}u;
    #for m in range(matrices | length)
    if {{is_of(m)}} {
        fetched{{m}} = load_block{{m}}(own, lane, min(index, BLOCKS - 1u));
    }
    #endfor
}

#include "matmul_bytes.wgsl" if rounded else "matmul_floats.wgsl"

@compute @workgroup_size(8, TOKEN_LANES)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_id) local: vec3<u32>,
) {
    let group = in_launch_order(id, grid);
    var tile = Tile(0u, share0(group.x), group.y * 64u);
    #for part in range(1, parts | length)
    if tile.share.rows == 0u {
        tile.part = {{part}}u;
        tile.share = share{{part}}(group.x);
    }
    #endfor
    let results = multiply(tile, local.x, local.y);

    #for t in ts
    for (var r = 0u; r < 4u; r++) {
        let sums = results[{{t}}];
        let token = tile.first_token + local.y + {{t}}u * TOKEN_LANES;
        let row = 8u * r + local.x;
        store(token, tile.share, row, vec2(sums.low[r], sums.high[r]), sums.squares);
        #if not gated
        store(token, tile.share, row + 32u, vec2(sums.high[r]), sums.squares);
        #endif
    }
    #endfor
}
