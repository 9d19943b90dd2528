// `matmul.wgsl`'s sums in floats, a block at a time.

// [quad, row] and [token, quad], so that neighbouring lanes touch neighbouring words. Tokens
// shuffle their quads, or those that are read together would lie in the same banks.
var<workgroup> w_tile: array<array<vec4<f32>, 64>, 8>;
var<workgroup> x_tile: array<array<vec4<f32>, 8>, 64>;

// Four rows, eight apart, by four columns.
fn weights_at(q: u32, row: u32) -> mat4x4<f32> {
    let rows = mat4x4(w_tile[q][row], w_tile[q][row + 8u], w_tile[q][row + 16u], w_tile[q][row + 24u]);
    return transpose(rows);
}

fn multiply(tile: Tile, lane: u32, slot: u32) -> array<Sums, {{tokens}}> {
    #for t in ts
    let token{{t}} = slot + {{t}}u * TOKEN_LANES;
    let start{{t}} = input_start(tile.first_token + token{{t}}) * 8u + lane;
    var raw{{t}} = x[start{{t}}];
    var sums{{t}} = Sums();
    #endfor
    fetch(tile, slot, lane, 0u);

    for (var index = 0u; index < BLOCKS; index++) {
        #for matrix in matrices
        #set block = "fetched" ~ loop.index0
        if {{is_of(loop.index0)}} {
            #for q in range(8)
            w_tile[{{q}}][slot * 8u + lane] = {{block}}.scale * {{quad(matrix, block, q)}};
            #endfor
        }
        #endfor
        #for t in ts
        #if normed
        {{add_dot("sums" ~ t ~ ".squares", "raw" ~ t, "raw" ~ t)}}
        #endif
        x_tile[token{{t}}][lane ^ (slot & 7u)] = raw{{t}}{{" * norm[index * 8u + lane]" if normed else ""}};
        #endfor
        workgroupBarrier();

        fetch(tile, slot, lane, index + 1u);
        #for t in ts
        raw{{t}} = x[start{{t}} + min(index + 1u, BLOCKS - 1u) * 8u];
        #endfor
        for (var q = 0u; q < 8u; q++) {
            let w_low = weights_at(q, lane);
            let w_high = weights_at(q, lane + 32u);
            #for t in ts
            let x{{t}} = x_tile[token{{t}}][q ^ (slot & 7u)];
            #for c in range(4)
            sums{{t}}.low += w_low[{{c}}] * x{{t}}[{{c}}];
            sums{{t}}.high += w_high[{{c}}] * x{{t}}[{{c}}];
            #endfor
            #endfor
        }
        workgroupBarrier();
    }

    #if normed
    // Each lane has an eighth of a token's squares.
    #for t in ts
    x_tile[token{{t}}][lane] = vec4(sums{{t}}.squares);
    #endfor
    workgroupBarrier();
    #for t in ts
    sums{{t}}.squares = 0.0;
    for (var other = 0u; other < 8u; other++) {
        sums{{t}}.squares += x_tile[token{{t}}][other].x;
    }
    #endfor
    #endif
    return array({% for t in ts %}sums{{t}}, {% endfor %});
}
