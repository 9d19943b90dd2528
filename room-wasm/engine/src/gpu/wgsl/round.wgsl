// Rounds a product's input to bytes, after its norm. A workgroup takes a token, a thread a block.
#include "bytes.wgsl"

const BLOCKS = {{columns // 32}}u;
const THREADS = {{team}}u;

// [tokens, columns]
@group(0) @binding(1) var<storage> x: array<vec4<f32>>;
// [tokens, BLOCKS]
@group(0) @binding(2) var<storage, read_write> rounded: array<Bytes>;
#if normed
@group(0) @binding(3) var<storage> norm: array<vec4<f32>>;

var<workgroup> partial: array<f32, THREADS>;
#endif

fn inverse_rms(token: u32, thread: u32) -> f32 {
    #if normed
    var own = 0.0;
    for (var column = thread; column < BLOCKS * 8u; column += THREADS) {
        let quad = x[token * BLOCKS * 8u + column];
        {{add_dot("own", "quad", "quad")}}
    }
    partial[thread] = own;
    workgroupBarrier();
    var squares = 0.0;
    for (var other = 0u; other < THREADS; other++) {
        squares += partial[other];
    }
    return inverseSqrt(squares / {{columns}}.0 + f32({{epsilon}}));
    #else
    return 1.0;
    #endif
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let factor = inverse_rms(group.x, thread);
    for (var index = thread; index < BLOCKS; index += THREADS) {
        let at = group.x * BLOCKS + index;
        // A block of zeros must not divide by zero.
        var tops = vec4(1e-30);
        #for q in range(8)
        let quad{{q}} = x[at * 8u + {{q}}u]{{" * norm[index * 8u + " ~ q ~ "u]" if normed else ""}};
        tops = max(tops, abs(quad{{q}}));
        #endfor
        let top = max(max(tops.x, tops.y), max(tops.z, tops.w));
        #for q in range(8)
        let word{{q}} = pack4xI8(vec4<i32>(round(quad{{q}} * (127.0 / top))));
        #endfor
        let low = vec4(word0, word1, word2, word3);
        let high = vec4(word4, word5, word6, word7);
        let sum = dot_halves(high, vec4(0x01010101u), dot_halves(low, vec4(0x01010101u), 0));
        rounded[at] = Bytes(low, high, top / 127.0 * factor * vec4(1.0, 1.0, f32(sum), 0.0));
    }
}
