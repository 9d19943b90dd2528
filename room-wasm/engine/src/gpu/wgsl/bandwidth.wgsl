// Reads a buffer as fast as the device can: the ceiling that decoding is held against.

@group(0) @binding(1) var<storage> words: array<vec4<u32>>;
@group(0) @binding(2) var<storage, read_write> out: array<u32>;

@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
    let first = group.x * {{threads * loads}}u + thread;
    var bits = vec4(0u);
    for (var i = 0u; i < {{loads}}u; i += 8u) {
        #for j in range(8)
        bits |= words[first + (i + {{j}}u) * {{threads}}u];
        #endfor
    }
    // Never true, but the compiler cannot know.
    if any(bits != vec4(0u)) {
        out[0] = 1u;
    }
}
