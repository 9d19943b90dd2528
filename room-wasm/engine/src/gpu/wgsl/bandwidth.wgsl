// Reads buffers as fast as the device can: the ceiling that decoding is held against.

@group(0) @binding(1) var<storage, read_write> out: array<u32>;
#for b in range(buffers)
@group(0) @binding({{2 + b}}) var<storage> words{{b}}: array<vec4<u32>>;
#endfor

@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let first = group.x * {{threads * loads}}u + thread;
    var bits = vec4(0u);
    #for b in range(buffers)
    #for i in range(loads)
    bits |= words{{b}}[first + {{i * threads}}u];
    #endfor
    #endfor
    // Never true, but the compiler cannot know.
    if any(bits != vec4(0u)) {
        out[0] = 1u;
    }
}
