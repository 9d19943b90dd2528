// A matrix times one token or a few, straight from memory.
//
// Eight lanes take the eight rows of a tile, so they read neighbouring weights and the same input.
// A thread sums its row of `tiles` tiles for `tokens` tokens, over one of `slices` slices of the
// columns. With one slice there is no barrier. Each part has a loop for its own types, and the
// barrier comes after them all.
#include "product.wgsl"

const SLICES = {{slices}}u;
#set ms = range(sides)

#if slices > 1
#set results = tiles * tokens
// Each matrix's sums, then each token's squares.
var<workgroup> partial: array<array<array<f32, 8>, {{results * ms | length + tokens}}>, SLICES>;

fn across_slices(value: u32, lane: u32) -> f32 {
    var sum = 0.0;
    for (var slice = 0u; slice < SLICES; slice++) {
        sum += partial[slice][value][lane];
    }
    return sum;
}
#endif

@compute @workgroup_size(8, SLICES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let lane = local.x;
    let token = group.y * {{tokens}}u;
    #for t in range(tokens)
    let start{{t}} = input_start(token + {{t}}u);
    var squares{{t}} = 0.0;
    #for r in range(tiles)
    var sums{{r}}_{{t}} = vec2(0.0);
    #endfor
    #endfor

    #if route in ["Pair", "Job"]
    let expert = {{"jobs" if route == "Job" else "choices"}}[group.y].expert;
    #endif
    var share = Share();

    #for part in parts
    #set first_matrix = loop.index0 * sides
    let own{{loop.index0}} = share{{loop.index0}}(group.x);
    #set holds = "expert - " ~ part.first_expert ~ "u < " ~ part.experts ~ "u"
    if own{{loop.index0}}.rows > 0u{{" && " ~ holds if route in ["Pair", "Job"] else ""}} {
        share = own{{loop.index0}};
        for (var at = {{"local.y" if slices > 1 else "0u"}}; at < {{part.slots * part.blocks}}u; at += SLICES) {
            #if route == "Row"
            // The row's experts lie end to end, as if they were one long matrix.
            let slot = {{used if part.first_expert == experts else 0}}u + at / {{part.blocks}}u;
            let choice = choices[token * SLOTS + slot];
            let expert = choice.expert;
            if !({{holds}}) {
                continue;
            }
            let index = at % {{part.blocks}}u;
            let first_column = (slot * BLOCKS + index) * 8u;
            #else
            let index = at;
            let first_column = index * 8u;
            #endif
            #if route
            let tile = (expert - {{part.first_expert}}u) * {{part.rows // 8}}u + share.first_tile;
            #else
            let tile = share.first_tile;
            #endif
            #for m in ms
            #for r in range(part.tiles)
            let block{{m}}_{{r}} = load_block{{first_matrix + m}}(tile + {{r}}u, lane, index);
            #for t in range(tokens)
            var dot{{m}}_{{r}}_{{t}} = 0.0;
            #endfor
            #endfor
            #endfor

            #for q in range(8)
            {
                let column = first_column + {{q}}u;
                #if normed
                let gain = norm[column];
                #endif
                #for t in range(tokens)
                #if normed
                let raw{{t}} = x[start{{t}} + column];
                {{add_dot("squares" ~ t, "raw" ~ t, "raw" ~ t)}}
                let x{{t}} = raw{{t}} * gain;
                #else
                let x{{t}} = x[start{{t}} + column]{{" * choice.weight" if route == "Row" else ""}};
                #endif
                #endfor
                #for m in ms
                #for r in range(part.tiles)
                #set row = m ~ "_" ~ r
                let w{{row}} = {{quad(matrices[first_matrix + m], "block" ~ row, q)}};
                #for t in range(tokens)
                {{add_dot("dot" ~ row ~ "_" ~ t, "w" ~ row, "x" ~ t)}}
                #endfor
                #endfor
                #endfor
            }
            #endfor

            #for m in ms
            #for r in range(part.tiles)
            #for t in range(tokens)
            sums{{r}}_{{t}}[{{m}}] += block{{m}}_{{r}}.scale * dot{{m}}_{{r}}_{{t}};
            #endfor
            #endfor
            #endfor
        }
    }
    #endfor
    if share.rows == 0u {
        return;
    }

    #if slices == 1
    #for t in range(tokens)
    #for r in range(tiles)
    store(token + {{t}}u, share, {{8 * r}}u + lane, sums{{r}}_{{t}}, squares{{t}});
    #endfor
    #endfor
    #else
    #for t in range(tokens)
    #for m in ms
    #for r in range(tiles)
    partial[local.y][{{m * results + t * tiles + r}}][lane] = sums{{r}}_{{t}}[{{m}}];
    #endfor
    #endfor
    #if normed
    partial[local.y][{{results * ms | length + t}}][lane] = squares{{t}};
    #endif
    #endfor
    workgroupBarrier();
    for (var result = local.y; result < {{results}}u; result += SLICES) {
        let t = result / {{tiles}}u;
        var sums = vec2(0.0);
        #for m in ms
        sums[{{m}}] = across_slices({{m * results}}u + result, lane);
        #endfor
        let squares = {{"across_slices(" ~ results * ms | length ~ "u + t, lane)" if normed else "0.0"}};
        store(token + t, share, result % {{tiles}}u * 8u + lane, sums, squares);
    }
    #endif
}
