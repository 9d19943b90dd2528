// A matrix times one token or a few, straight from memory.
//
// Eight lanes take the eight rows of a tile, so they read neighbouring weights and the same input.
// A thread sums its row of `tiles` tiles for `tokens` tokens, over one of `slices` slices of the
// columns. With one slice there is no barrier. Each part has a loop for its own types, and the
// barriers come after them all. A token's sums depend on `slices` alone, not on the other two.
// With `subgroups`, which have at least four lanes, each of four loads every fourth quad of input.
#include "product.wgsl"

const SLICES = {{slices}}u;
#set ms = range(sides)

#if slices > 1
// The slices meet for `meeting` tokens at a time: as many as fit workgroup memory.
#set results = tiles * meeting
// Each matrix's sums, then each token's squares.
var<workgroup> partial: array<array<array<f32, 8>, {{results * sides + meeting}}>, SLICES>;

fn across_slices(value: u32, lane: u32) -> f32 {
    var sum = 0.0;
    for (var slice = 0u; slice < SLICES; slice++) {
        sum += partial[slice][value][lane];
    }
    return sum;
}
#endif

@compute @workgroup_size(8, SLICES)
fn main(
    @builtin(workgroup_id) id: vec3<u32>,
    @builtin(num_workgroups) grid: vec3<u32>,
    @builtin(local_invocation_id) local: vec3<u32>,
    #if subgroups
    @builtin(subgroup_invocation_id) subgroup_lane: u32,
    #endif
) {
    let group = in_launch_order(id, grid);
    let lane = local.x;
    let token = group.y * {{tokens}}u;
    #for t in range(tokens)
    let start{{t}} = input_start(token + {{t}}u);
    let is_real{{t}} = token_at(token + {{t}}u) < token_count();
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
            let input = slot * BLOCKS + index;
            #else
            let index = at;
            let input = index;
            #endif
            #if route
            let tile = (expert - {{part.first_expert}}u) * {{part.rows // 8}}u + share.first_tile;
            #else
            let tile = share.first_tile;
            #endif
            #if rounded
            #for m in ms
            #for r in range(part.tiles)
            let w{{m}}_{{r}} = to_bytes{{first_matrix + m}}(load_block{{first_matrix + m}}(tile + {{r}}u, lane, index));
            #endfor
            #endfor
            #for t in range(tokens)
            // Most jobs are not full.
            if is_real{{t}} {
                let bytes = x[start{{t}} + input];
                #for m in ms
                #for r in range(part.tiles)
                sums{{r}}_{{t}}[{{m}}] = add_bytes(sums{{r}}_{{t}}[{{m}}], w{{m}}_{{r}}, bytes);
                #endfor
                #endfor
            }
            #endfor
            #else
            #for m in ms
            #for r in range(part.tiles)
            let block{{m}}_{{r}} = load_block{{first_matrix + m}}(tile + {{r}}u, lane, index);
            #for t in range(tokens)
            var dot{{m}}_{{r}}_{{t}} = 0.0;
            #endfor
            #endfor
            #endfor

            #for q in range(8)
            #set loaded = q - q % 4 if subgroups else q
            #if loaded == q
            let column{{q}} = input * 8u + {{q}}u{{" + subgroup_lane % 4u" if subgroups else ""}};
            #if normed
            let gain{{q}} = norm[column{{q}}];
            #endif
            #for t in range(tokens)
            #set own = q ~ "_" ~ t
            var input{{own}} = x[start{{t}} * 8u + column{{q}}]{{" * choice.weight" if route == "Row" else ""}};
            #if normed
            {{add_dot("squares" ~ t, "input" ~ own, "input" ~ own)}}
            input{{own}} *= gain{{q}};
            #endif
            #endfor
            #endif
            {
                #for t in range(tokens)
                #if subgroups
                let x{{t}} = subgroupBroadcast(input{{loaded}}_{{t}}, {{q % 4}}u);
                #else
                let x{{t}} = input{{q}}_{{t}};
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
            #endif
        }
    }
    #endfor
    if share.rows == 0u {
        return;
    }

    #if slices == 1
    #for t in range(tokens)
    #if subgroups and normed
    squares{{t}} = 0.0{% for other in range(4) %} + subgroupBroadcast(squares{{t}}, {{other}}u){% endfor %};
    #endif
    #for r in range(tiles)
    store(token + {{t}}u, share, {{8 * r}}u + lane, sums{{r}}_{{t}}, squares{{t}});
    #endfor
    #endfor
    #else
    #for first in range(0, tokens, meeting)
    #if first > 0
    if token_at(token + {{first}}u) >= token_count() {
        return;
    }
    workgroupBarrier();
    #endif
    #for t in range(meeting)
    #for m in ms
    #for r in range(tiles)
    partial[local.y][{{m * results + t * tiles + r}}][lane] = sums{{r}}_{{first + t}}[{{m}}];
    #endfor
    #endfor
    #if normed
    partial[local.y][{{results * sides + t}}][lane] = squares{{first + t}};
    #endif
    #endfor
    workgroupBarrier();
    for (var result = local.y; result < {{results}}u; result += SLICES) {
        let t = result / {{tiles}}u;
        var sums = vec2(0.0);
        #for m in ms
        sums[{{m}}] = across_slices({{m * results}}u + result, lane);
        #endfor
        let squares = {{"across_slices(" ~ (results * sides) ~ "u + t, lane)" if normed else "0.0"}};
        store(token + {{first}}u + t, share, result % {{tiles}}u * 8u + lane, sums, squares);
    }
    #endfor
    #endif
}
