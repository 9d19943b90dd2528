// Multiplies and adds in registers as fast as the device can: the ceiling that prefill is held against.
#set float = "f16" if f16 else "f32"

@group(0) @binding(1) var<storage, read_write> out: array<u32>;

@compute @workgroup_size({{threads}})
fn main(@builtin(local_invocation_index) thread: u32) {
    // From the thread and from memory, so that the compiler can neither fold nor share any sum.
    let seed = vec4<{{float}}>((f32(thread + batch.pos) + vec4(1.0, 2.0, 3.0, 4.0)) / 128.0);
    #for c in range(chains)
    var sum{{c}} = seed + {{c}}.0;
    #endfor
    for (var turn = 0u; turn < {{rounds}}u; turn += 8u) {
        #for _ in range(8)
        #for c in range(chains)
        sum{{c}} = fma(sum{{c}}, seed, seed);
        #endfor
        #endfor
    }
    var total = seed;
    #for c in range(chains)
    total += sum{{c}};
    #endfor
    // Never true.
    if any(vec4<f32>(total) < vec4(0.0)) {
        out[0] = 1u;
    }
}
