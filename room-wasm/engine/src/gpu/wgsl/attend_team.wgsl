// Attention with an online softmax, a team of `PIECES` lanes to a task.
//
// For each tile of positions a lane scores `lane_keys` keys against all the task's queries, and
// then weighs one piece of every value. So a cached row is read once for all of them, straight into
// registers. The queries are a group's heads, and the teams take different splits.
#include "attend.wgsl"

const TEAMS = {{tasks}}u;
const TILE = PIECES * {{lane_keys}}u;
#set qs = range(queries)
#set ks = range(lane_keys)

var<workgroup> tops: array<array<array<f32, QUERIES>, PIECES>, TEAMS>;
var<workgroup> shares: array<array<array<f32, QUERIES>, TILE>, TEAMS>;

@compute @workgroup_size(PIECES, TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let lane = local.x;
    let team = local.y;
    let task = task_at((batch.first_group + group.x) * TEAMS + team, group.y);
    #for i in qs
    let query{{i}} = query_of(task, {{i}}u);
    var top{{i}} = LOWEST;
    var sum{{i}} = 0.0;
    var low{{i}} = vec4(0.0);
    var high{{i}} = vec4(0.0);
    #endfor
    // Later positions are stale, and even a share of zero would let a NaN through.
    let newest = query{{queries - 1}}.end - 1u;
    // Barriers need the same count of tiles in every team.
    let reach = min(batch.span, batch.pos + batch.rows);

    for (var offset = 0u; offset < reach; offset += TILE) {
        let first = task.start + offset;
        #for k in ks
        let position{{k}} = first + {{k}}u * PIECES + lane;
        let key{{k}} = key_index(min(position{{k}}, newest), task.kv_head, 0u);
        #for i in qs
        var score{{i}}_{{k}} = 0.0;
        #endfor
        #endfor
        // Four loads of each key are under way at once, and as many of values.
        for (var piece = 0u; piece < PIECES; piece += 4u) {
            #for p in range(4)
            {
                #for k in ks
                let halves{{k}} = keys[key{{k}} + (piece + {{p}}u) * 8u];
                let k_low{{k}} = unpack_halves(halves{{k}}.xy);
                let k_high{{k}} = unpack_halves(halves{{k}}.zw);
                #endfor
                #for i in qs
                let at{{i}} = (query{{i}}.head * PIECES + piece + {{p}}u) * 2u;
                let q_low{{i}} = queries[at{{i}}];
                let q_high{{i}} = queries[at{{i}} + 1u];
                #for k in ks
                {{add_dot("score" ~ i ~ "_" ~ k, "q_low" ~ i, "k_low" ~ k)}}
                {{add_dot("score" ~ i ~ "_" ~ k, "q_high" ~ i, "k_high" ~ k)}}
                #endfor
                #endfor
            }
            #endfor
        }

        #for i in qs
        var new_top{{i}} = top{{i}};
        #for k in ks
        let sees{{i}}_{{k}} = position{{k}} < query{{i}}.end;
        new_top{{i}} = max(new_top{{i}}, select(LOWEST, score{{i}}_{{k}}, sees{{i}}_{{k}}));
        #endfor
        tops[team][lane][{{i}}] = new_top{{i}};
        #endfor
        workgroupBarrier();

        for (var other = 0u; other < PIECES; other++) {
            #for i in qs
            new_top{{i}} = max(new_top{{i}}, tops[team][other][{{i}}]);
            #endfor
        }
        #for i in qs
        let fade{{i}} = decay(top{{i}} - new_top{{i}});
        top{{i}} = new_top{{i}};
        sum{{i}} *= fade{{i}};
        low{{i}} *= fade{{i}};
        high{{i}} *= fade{{i}};
        #for k in ks
        shares[team][{{k}}u * PIECES + lane][{{i}}] =
            select(0.0, decay(score{{i}}_{{k}} - top{{i}}), sees{{i}}_{{k}});
        #endfor
        #endfor
        workgroupBarrier();

        for (var slot = 0u; slot < TILE && first + slot <= newest; slot += {{4 * lane_keys}}u) {
            #for s in range(4 * lane_keys)
            {
                let halves = values[value_index(min(first + slot + {{s}}u, newest), task.kv_head, lane)];
                let v_low = unpack_halves(halves.xy);
                let v_high = unpack_halves(halves.zw);
                #for i in qs
                let share{{i}} = shares[team][slot + {{s}}u][{{i}}];
                sum{{i}} += share{{i}};
                low{{i}} += share{{i}} * v_low;
                high{{i}} += share{{i}} * v_high;
                #endfor
            }
            #endfor
        }
    }

    #for i in qs
    store(task, query{{i}}, 2u * lane, low{{i}}, top{{i}}, sum{{i}});
    store(task, query{{i}}, 2u * lane + 1u, high{{i}}, top{{i}}, sum{{i}});
    #endfor
}
