// Blocks of 32 signed bytes, which `dot4I8Packed` multiplies four at a time.

struct Bytes {
    low: vec4<u32>,
    high: vec4<u32>,
    // What a byte of each half stands for. Then the floor of weights, or the sum of an input.
    scales: vec4<f32>,
}

fn dot_halves(a: vec4<u32>, b: vec4<u32>, onto: i32) -> i32 {
    return onto + dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z)
        + dot4I8Packed(a.w, b.w);
}

#if matrices is defined
#set formats = matrices | map(attribute="layout.format") | list
// Adds the product of a block of weights and one of input.
fn add_bytes(sum: f32, w: Bytes, x: Bytes) -> f32 {
    let low = dot_halves(w.low, x.low, 0);
    #if formats | selectattr("groups", "eq", 2) | list
    let steps = f32(low) * w.scales.x + f32(dot_halves(w.high, x.high, 0)) * w.scales.y;
    #else
    let steps = f32(dot_halves(w.high, x.high, low)) * w.scales.x;
    #endif
    #if formats | selectattr("has_floor") | list
    return sum + steps * x.scales.x + w.scales.z * x.scales.z;
    #else
    return sum + steps * x.scales.x;
    #endif
}

#for matrix in matrices
#set format = matrix.layout.format
fn to_bytes{{loop.index0}}(block: Block{{loop.index0}}) -> Bytes {
    #for q in range(8)
    let quad{{q}} = {{quants(matrix, "block", q)}};
    #endfor
    // Takes the zero from each byte with no borrow from its neighbour.
    let lift = vec4({{(128 - format.zero) * 16843009}}u);
    return Bytes(
        (vec4(quad0, quad1, quad2, quad3) + lift) ^ vec4(0x80808080u),
        (vec4(quad4, quad5, quad6, quad7) + lift) ^ vec4(0x80808080u),
        #if format.has_floor or format.groups > 1
        vec4(block.step0, block.step{{format.groups - 1}}, block.floor, 0.0),
        #else
        vec4(block.scale, block.scale, 0.0, 0.0),
        #endif
    );
}
#endfor
#endif
