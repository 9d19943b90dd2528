// The gated delta rule for all of a step's rows, a workgroup to a value head.
//
// The head's S stays in registers throughout. A thread has four of its columns, over one of eight
// slices of the keys. Slices 0, 1 and 2 also convolve four channels of q, k and v.
//
// The state is stored as it is before the drafts. What each draft does to it goes to a journal, and
// the next dispatch replays the accepted ones. With no rows, a dispatch does only that.

const KEY_HEADS = {{key_heads}}u;
const VALUE_HEADS = {{value_heads}}u;
const SIZE = {{head_size}}u;
const LANES = SIZE / 4u;
const SLICES = 8u;
const TAPS = {{taps}}u;
const EPSILON = f32({{epsilon}});
// Where the parts of a row of `projected` start, after p.
const Z = (2u * KEY_HEADS + VALUE_HEADS) * SIZE;
const BETA = Z + VALUE_HEADS * SIZE;
const ALPHA = BETA + VALUE_HEADS;
const WIDTH = ALPHA + VALUE_HEADS;
#set keys = head_size // 8

// Heads that share a q and a k each keep their history, so that none waits for another.
struct Head {
    // [key, value]
    matrix: array<array<vec4<f32>, LANES>, SIZE>,
    // [q | k | v, row, channel], the oldest row first
    history: array<array<array<vec4<f32>, LANES>, TAPS - 1u>, 3>,
}

// A draft makes S into `gamma · S + key · changeᵀ`, and adds its `inputs` to the history.
struct Entry {
    inputs: array<array<vec4<f32>, LANES>, 3>,
    key: array<vec4<f32>, LANES>,
    change: array<vec4<f32>, LANES>,
    gamma: f32,
}

// [rows, WIDTH]
@group(0) @binding(1) var<storage> projected: array<f32>;
// [channels, TAPS]
@group(0) @binding(2) var<storage> conv: array<f32>;
@group(0) @binding(3) var<storage> a: array<f32>;
@group(0) @binding(4) var<storage> dt_bias: array<f32>;
@group(0) @binding(5) var<storage> norm: array<vec4<f32>>;
@group(0) @binding(6) var<storage, read_write> state: array<Head>;
// [rows, VALUE_HEADS, SIZE]
@group(0) @binding(7) var<storage, read_write> out: array<vec4<f32>>;
// [draft, VALUE_HEADS]
@group(0) @binding(8) var<storage, read_write> journal: array<Entry>;

// A row's q, k and v. The first two are not yet of unit length.
var<workgroup> mixed: array<array<vec4<f32>, LANES>, 3>;
// Each slice's share of Sᵀq and Sᵀk, and of q·q, k·k and q·k.
var<workgroup> partial: array<array<array<vec4<f32>, LANES>, 2>, SLICES>;
var<workgroup> partial_dots: array<vec3<f32>, SLICES>;
var<workgroup> out_squares: array<f32, LANES>;

fn projected_quad(at: u32) -> vec4<f32> {
    return vec4(projected[at], projected[at + 1u], projected[at + 2u], projected[at + 3u]);
}

fn softplus(x: f32) -> f32 {
    // Near 1, WGSL's `log` may have no correct digit, and a head with a long memory would drift.
    let t = decay(-abs(x));
    let series = t * (1.0 - t * (0.5 - t * (1.0 / 3.0 - t * (0.25 - t * 0.2))));
    return max(x, 0.0) + select(log(1.0 + t), series, t < 0.0625);
}

#macro remember(inputs)
#for i in range(1, taps)
p{{i - 1}} = p{{i}};
#endfor
p{{taps - 1}} = {{inputs}};
#endmacro

#macro update_matrix()
#for key in range(keys)
s{{key}} = gamma * s{{key}} + k{{key // 4}}[{{key % 4}}] * change;
#endfor
#endmacro

@compute @workgroup_size(LANES, SLICES)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_id) local: vec3<u32>) {
    let head = group.x;
    let lane = local.x;
    let slice = local.y;
    let convolves = slice < 3u;
    let part = min(slice, 2u);
    let channel = (part * KEY_HEADS + select(head % KEY_HEADS, head, part == 2u)) * SIZE + 4u * lane;
    #for i in range(taps)
    let tap{{i}} = vec4({% for c in range(4) %}conv[(channel + {{c}}u) * TAPS + {{i}}u], {% endfor %});
    var p{{i}} = vec4(0.0);
    #endfor
    #for key in range(keys)
    var s{{key}} = vec4(0.0);
    #endfor
    if batch.pos > 0u {
        #for key in range(keys)
        s{{key}} = state[head].matrix[slice * {{keys}}u + {{key}}u][lane];
        #endfor
        if convolves {
            #for i in range(1, taps)
            p{{i}} = state[head].history[part][{{i - 1}}][lane];
            #endfor
        }
        for (var row = 0u; row < batch.replayed; row++) {
            let entry = row * VALUE_HEADS + head;
            let gamma = journal[entry].gamma;
            let change = journal[entry].change[lane];
            #for i in range(keys // 4)
            let k{{i}} = journal[entry].key[slice * {{keys // 4}}u + {{i}}u];
            #endfor
            {{update_matrix()}}
            {{remember("journal[entry].inputs[part][lane]")}}
        }
    }
    // All have read the journal before any writes it.
    storageBarrier();

    let first_draft = batch.rows - batch.drafts;
    for (var row = 0u; ; row++) {
        if row == first_draft {
            #for key in range(keys)
            state[head].matrix[slice * {{keys}}u + {{key}}u][lane] = s{{key}};
            #endfor
            if convolves {
                #for i in range(1, taps)
                state[head].history[part][{{i - 1}}][lane] = p{{i}};
                #endfor
            }
        }
        if row == batch.rows {
            break;
        }
        let is_draft = row >= first_draft;
        let entry = (row - first_draft) * VALUE_HEADS + head;
        let start = row * WIDTH;
        let beta = sigmoid(vec4(projected[start + BETA + head])).x;
        let gamma = decay(a[head] * softplus(projected[start + ALPHA + head] + dt_bias[head]));
        let z = projected_quad(start + Z + head * SIZE + 4u * lane);
        if convolves {
            {{remember("projected_quad(start + channel)")}}
            let own = silu(tap0 * p0{% for i in range(1, taps) %} + tap{{i}} * p{{i}}{% endfor %});
            mixed[part][lane] = own;
            if is_draft {
                journal[entry].inputs[part][lane] = p{{taps - 1}};
                if part == 1u {
                    journal[entry].key[lane] = own;
                }
            }
        }
        workgroupBarrier();

        let v = mixed[2][lane];
        var by_query = vec4(0.0);
        var by_key = vec4(0.0);
        var dots = vec3(0.0);
        #for i in range(keys // 4)
        let q{{i}} = mixed[0][slice * {{keys // 4}}u + {{i}}u];
        let k{{i}} = mixed[1][slice * {{keys // 4}}u + {{i}}u];
        dots += vec3(dot(q{{i}}, q{{i}}), dot(k{{i}}, k{{i}}), dot(q{{i}}, k{{i}}));
        #for c in range(4)
        by_query += s{{4 * i + c}} * q{{i}}[{{c}}];
        by_key += s{{4 * i + c}} * k{{i}}[{{c}}];
        #endfor
        #endfor
        partial[slice][0][lane] = by_query;
        partial[slice][1][lane] = by_key;
        if lane == 0u {
            partial_dots[slice] = dots;
        }
        workgroupBarrier();

        by_query = vec4(0.0);
        by_key = vec4(0.0);
        dots = vec3(0.0);
        for (var other = 0u; other < SLICES; other++) {
            by_query += partial[other][0][lane];
            by_key += partial[other][1][lane];
            dots += partial_dots[other];
        }
        let query_scale = inverseSqrt((dots.x + EPSILON) * f32(SIZE));
        let key_scale = inverseSqrt(dots.y + EPSILON);
        let change = key_scale * beta * (v - gamma * key_scale * by_key);
        {{update_matrix()}}
        if is_draft && slice == 0u {
            journal[entry].change[lane] = change;
            if lane == 0u {
                journal[entry].gamma = gamma;
            }
        }
        // The new Sᵀq follows from the old, which saves a second sum across the slices.
        let result = query_scale * (gamma * by_query + dots.z * change);
        if slice == 0u {
            out_squares[lane] = dot(result, result);
        }
        workgroupBarrier();

        if slice == SLICES - 1u {
            var squares = 0.0;
            for (var other = 0u; other < LANES; other++) {
                squares += out_squares[other];
            }
            let normed = result * inverseSqrt(squares / f32(SIZE) + EPSILON) * norm[lane];
            out[(row * VALUE_HEADS + head) * LANES + lane] = normed * silu(z);
        }
    }
}
