// Flash attention: a workgroup to a task of many queries, which share each tile of the cache in
// workgroup memory.
//
// A team of `PIECES` lanes has `team_queries` of the queries. For each tile, a lane scores four
// keys against them, and then weighs one piece of every value. Tiles pass through the 16 KiB that
// WebGPU promises in slabs: keys four pieces at a time, and values `SLAB` positions at a time.
#include "attend.wgsl"

#set pieces = head_size // 8
#set teams = queries // team_queries
const TEAMS = {{teams}}u;
const THREADS = PIECES * TEAMS;
const TILE = 4u * PIECES;
#set slab = pieces if pieces <= 24 else pieces // 2
const SLAB = {{slab}}u;
#set qs = range(team_queries)
// A team's queries go in fours, one to each element of a vector.
#set fours = range(team_queries // 4)

// While scoring: keys as [piece, position], then queries as [quad, query], padded against bank
// conflicts. While weighing: tops or shares as [four, lane, team], then values as [position, piece].
var<workgroup> slab: array<vec4<u32>, 1024>;
const FIRST_QUERY = 4u * TILE;
const FIRST_SLAB_VALUE = {{fours | length}}u * THREADS;

// Shares `count` copies among the threads, unrolled so that their loads are under way at once.
#macro spread(count)
#for first in range(0, count, pieces * teams)
{{"if thread < " ~ (count - first) ~ "u" if count - first < pieces * teams else ""}} {
    let at = {{first}}u + thread;
    {{caller()}}
}
#endfor
#endmacro

fn floats_at(index: u32) -> vec4<f32> {
    return bitcast<vec4<f32>>(slab[index]);
}

fn decay_each(x: vec4<f32>) -> vec4<f32> {
    return vec4(decay(x.x), decay(x.y), decay(x.z), decay(x.w));
}

fn share_index(four: u32, lane: u32, team: u32) -> u32 {
    return (four * PIECES + lane) * TEAMS + team;
}

@compute @workgroup_size(PIECES, TEAMS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let lane = local.x;
    let team = local.y;
    let thread = team * PIECES + lane;
    let task = task_at(batch.first_group + group.x, group.y);
    // Later positions are stale, and even a share of zero would let a NaN through.
    let end = query_of(task, QUERIES - 1u).end;
    #for f in fours
    let ends{{f}} = vec4({% for i in range(4) %}query_of(task, {{(4 * f + i) * teams}}u + team).end, {% endfor %});
    var top{{f}} = vec4(LOWEST);
    var sum{{f}} = vec4(0.0);
    #endfor
    #for i in qs
    var low{{i}} = vec4(0.0);
    var high{{i}} = vec4(0.0);
    #endfor

    for (var first = task.start; first < end; first += TILE) {
        #for f in fours
        #for k in range(4)
        var scores{{f}}_{{k}} = vec4(0.0);
        #endfor
        #endfor
        for (var piece = 0u; piece < PIECES; piece += 4u) {
            {% call spread(16 * pieces) %}
            let position = min(first + at % TILE, end - 1u);
            slab[at] = keys[key_index(position, task.kv_head, piece + at / TILE)];
            {% endcall %}
            {% call spread(8 * queries) %}
            let quad = queries[(query_of(task, at / 8u).head * PIECES + piece) * 2u + at % 8u];
            slab[FIRST_QUERY + at % 8u * (QUERIES + 1u) + at / 8u] = bitcast<vec4<u32>>(quad);
            {% endcall %}
            workgroupBarrier();

            for (var p = 0u; p < 4u; p++) {
                #for k in range(4)
                let halves{{k}} = slab[p * TILE + {{k}}u * PIECES + lane];
                let k_low{{k}} = unpack_halves(halves{{k}}.xy);
                let k_high{{k}} = unpack_halves(halves{{k}}.zw);
                #endfor
                let at = FIRST_QUERY + 2u * p * (QUERIES + 1u) + team;
                #for i in qs
                let q_low{{i}} = floats_at(at + {{i * teams}}u);
                let q_high{{i}} = floats_at(at + {{i * teams}}u + QUERIES + 1u);
                #for k in range(4)
                #set score = "scores" ~ (i // 4) ~ "_" ~ k ~ "." ~ "xyzw"[i % 4]
                {{add_dot(score, "q_low" ~ i, "k_low" ~ k)}}
                {{add_dot(score, "q_high" ~ i, "k_high" ~ k)}}
                #endfor
                #endfor
            }
            workgroupBarrier();
        }

        #for f in fours
        var new_top{{f}} = top{{f}};
        #for k in range(4)
        let sees{{f}}_{{k}} = vec4(first + {{k}}u * PIECES + lane) < ends{{f}};
        new_top{{f}} = max(new_top{{f}}, select(vec4(LOWEST), scores{{f}}_{{k}}, sees{{f}}_{{k}}));
        #endfor
        slab[share_index({{f}}u, lane, team)] = bitcast<vec4<u32>>(new_top{{f}});
        #endfor
        workgroupBarrier();
        for (var other = 0u; other < PIECES; other++) {
            #for f in fours
            new_top{{f}} = max(new_top{{f}}, floats_at(share_index({{f}}u, other, team)));
            #endfor
        }
        #for f in fours
        let fade{{f}} = decay_each(top{{f}} - new_top{{f}});
        top{{f}} = new_top{{f}};
        sum{{f}} *= fade{{f}};
        #for k in range(4)
        var shares{{f}}_{{k}} = select(vec4(0.0), decay_each(scores{{f}}_{{k}} - top{{f}}), sees{{f}}_{{k}});
        #endfor
        #endfor
        #for i in qs
        low{{i}} *= fade{{i // 4}}[{{i % 4}}];
        high{{i}} *= fade{{i // 4}}[{{i % 4}}];
        #endfor
        workgroupBarrier();

        for (var offset = 0u; offset < min(TILE, end - first); offset += SLAB) {
            if offset % PIECES == 0u {
                // The next key's shares move up, since registers cannot be indexed.
                #for f in fours
                slab[share_index({{f}}u, lane, team)] = bitcast<vec4<u32>>(shares{{f}}_0);
                #for k in range(3)
                shares{{f}}_{{k}} = shares{{f}}_{{k + 1}};
                #endfor
                #endfor
            }
            {% call spread(slab * pieces) %}
            let position = min(first + offset + at / PIECES, end - 1u);
            slab[FIRST_SLAB_VALUE + at] = values[value_index(position, task.kv_head, lane)];
            {% endcall %}
            workgroupBarrier();

            for (var slot = 0u; slot < SLAB; slot++) {
                let halves = slab[FIRST_SLAB_VALUE + slot * PIECES + lane];
                let v_low = unpack_halves(halves.xy);
                let v_high = unpack_halves(halves.zw);
                #for f in fours
                let share{{f}} = floats_at(share_index({{f}}u, offset % PIECES + slot, team));
                sum{{f}} += share{{f}};
                #endfor
                #for i in qs
                low{{i}} += share{{i // 4}}[{{i % 4}}] * v_low;
                high{{i}} += share{{i // 4}}[{{i % 4}}] * v_high;
                #endfor
            }
            workgroupBarrier();
        }
    }

    #for i in qs
    let query{{i}} = query_of(task, {{i * teams}}u + team);
    #set softmax = "top" ~ (i // 4) ~ "[" ~ (i % 4) ~ "], sum" ~ (i // 4) ~ "[" ~ (i % 4) ~ "]"
    store(task, query{{i}}, 2u * lane, low{{i}}, {{softmax}});
    store(task, query{{i}}, 2u * lane + 1u, high{{i}}, {{softmax}});
    #endfor
}
