// Attention with an online softmax and no barrier: a thread to a task, with whole heads in hand.
#include "attend.wgsl"

#set qs = range(queries)
#set quads = range(head_size // 4)

@compute @workgroup_size({{tasks}})
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let task = task_at(batch.first_group * {{tasks}}u + id.x, id.y);
    if task.split >= batch.splits {
        return;
    }
    #for i in qs
    let query{{i}} = query_of(task, {{i}}u);
    var top{{i}} = LOWEST;
    var sum{{i}} = 0.0;
    #for q in quads
    let q{{i}}_{{q}} = queries[query{{i}}.head * 2u * PIECES + {{q}}u];
    var out{{i}}_{{q}} = vec4(0.0);
    #endfor
    #endfor

    for (var position = task.start; position < query{{queries - 1}}.end; position++) {
        let key = key_index(position, task.kv_head, 0u);
        #for i in qs
        var products{{i}} = vec4(0.0);
        #endfor
        #for p in range(head_size // 8)
        {
            let halves = keys[key + {{8 * p}}u];
            let low = unpack_halves(halves.xy);
            let high = unpack_halves(halves.zw);
            #for i in qs
            products{{i}} += q{{i}}_{{2 * p}} * low + q{{i}}_{{2 * p + 1}} * high;
            #endfor
        }
        #endfor

        #for i in qs
        let sees{{i}} = position < query{{i}}.end;
        let score{{i}} = select(LOWEST, dot(products{{i}}, vec4(1.0)), sees{{i}});
        let fade{{i}} = decay(top{{i}} - max(top{{i}}, score{{i}}));
        top{{i}} = max(top{{i}}, score{{i}});
        let share{{i}} = select(0.0, decay(score{{i}} - top{{i}}), sees{{i}});
        sum{{i}} = sum{{i}} * fade{{i}} + share{{i}};
        #endfor

        let value = value_index(position, task.kv_head, 0u);
        #for p in range(head_size // 8)
        {
            let halves = values[value + {{p}}u];
            let low = unpack_halves(halves.xy);
            let high = unpack_halves(halves.zw);
            #for i in qs
            out{{i}}_{{2 * p}} = out{{i}}_{{2 * p}} * fade{{i}} + share{{i}} * low;
            out{{i}}_{{2 * p + 1}} = out{{i}}_{{2 * p + 1}} * fade{{i}} + share{{i}} * high;
            #endfor
        }
        #endfor
    }

    #for i in qs
    {
        // A loop, since unrolled stores take a software adapter long to compile.
        var quads = array({% for q in quads %}out{{i}}_{{q}}, {% endfor %});
        for (var q = 0u; q < 2u * PIECES; q++) {
            store(task, query{{i}}, q, quads[q], top{{i}}, sum{{i}});
        }
    }
    #endfor
}
