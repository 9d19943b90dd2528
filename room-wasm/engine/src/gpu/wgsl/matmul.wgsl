// A matrix times many tokens, in tiles of 64 rows by 64 tokens.
//
// One block of columns at a time is unpacked into workgroup memory, and each thread multiplies
// 8 rows by `tokens` tokens of it in registers. Gated, the rows are 32 of each matrix.
#include "product.wgsl"

const TOKEN_LANES = {{64 // tokens}}u;

// [quad, row] and [token, quad], so that neighbouring lanes touch neighbouring words.
var<workgroup> w_tile: array<array<vec4<f32>, 64>, 8>;
var<workgroup> x_tile: array<array<vec4<f32>, 8>, 64>;

// Unpacks block `index` of the tile's row `8 · slot + lane`.
fn stage_weights(part: u32, first_tile: u32, slot: u32, lane: u32, index: u32) {
    #for matrix in matrices
    #set slots = 8 // sides
    if part == {{loop.index0 // sides}}u && slot / {{slots}}u == {{loop.index0 % sides}}u {
        let block = load_block{{loop.index0}}(first_tile + slot % {{slots}}u, lane, index);
        #for q in range(8)
        w_tile[{{q}}][slot * 8u + lane] = block.scale * {{quad(matrix, "block", q)}};
        #endfor
    }
    #endfor
}

// Four rows, eight apart, by four columns.
fn weights_at(q: u32, row: u32) -> mat4x4<f32> {
    let rows = mat4x4(w_tile[q][row], w_tile[q][row + 8u], w_tile[q][row + 16u], w_tile[q][row + 24u]);
    return transpose(rows);
}

@compute @workgroup_size(8, TOKEN_LANES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let lane = local.x;
    var part = 0u;
    var share = share0(group.x);
    #for part in range(1, parts | length)
    if share.rows == 0u {
        part = {{part}}u;
        share = share{{part}}(group.x);
    }
    #endfor
    #for t in range(tokens)
    let slot{{t}} = local.y + {{t}}u * TOKEN_LANES;
    let start{{t}} = input_start(group.y * 64u + slot{{t}});
    var squares{{t}} = 0.0;
    var low{{t}} = vec4(0.0);
    var high{{t}} = vec4(0.0);
    #endfor

    for (var index = 0u; index < BLOCKS; index++) {
        stage_weights(part, share.first_tile, local.y, lane, index);
        let column = index * 8u + lane;
        #for t in range(tokens)
        let raw{{t}} = x[start{{t}} + column];
        #if normed
        {{add_dot("squares" ~ t, "raw" ~ t, "raw" ~ t)}}
        #endif
        x_tile[slot{{t}}][lane] = raw{{t}}{{" * norm[column]" if normed else ""}};
        #endfor
        workgroupBarrier();

        for (var q = 0u; q < 8u; q++) {
            let w_low = weights_at(q, lane);
            let w_high = weights_at(q, lane + 32u);
            #for t in range(tokens)
            let x{{t}} = x_tile[slot{{t}}][q];
            #for c in range(4)
            low{{t}} += w_low[{{c}}] * x{{t}}[{{c}}];
            high{{t}} += w_high[{{c}}] * x{{t}}[{{c}}];
            #endfor
            #endfor
        }
        workgroupBarrier();
    }

    #if normed
    // Each lane has an eighth of a token's squares.
    #for t in range(tokens)
    x_tile[slot{{t}}][lane] = vec4(squares{{t}});
    #endfor
    workgroupBarrier();
    #for t in range(tokens)
    squares{{t}} = 0.0;
    for (var other = 0u; other < 8u; other++) {
        squares{{t}} += x_tile[slot{{t}}][other].x;
    }
    #endfor
    #endif

    #for t in range(tokens)
    #for r in range(4)
    {
        let token = group.y * 64u + slot{{t}};
        let row = {{8 * r}}u + lane;
        store(token, share, row, vec2(low{{t}}[{{r}}], high{{t}}[{{r}}]), squares{{t}});
        #if not gated
        store(token, share, row + 32u, vec2(high{{t}}[{{r}}]), squares{{t}});
        #endif
    }
    #endfor
    #endfor
}
