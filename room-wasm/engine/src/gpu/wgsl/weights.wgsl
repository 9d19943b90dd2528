// Reads matrices in the layout of `repack.rs`, whatever their type.
//
// A kernel sees every row as `BLOCKS` blocks of 32 weights, even where the file's have 256. With
// `block = load_blockN(..)`, weights 4q to 4q + 3 are `block.scale * quad(matrices[N], "block", q)`.

const BLOCKS = {{columns // 32}}u;

// Quad `q` of a quantized block: four quants, a byte each, before their zero is taken away.
#macro quants(matrix, block, q)
#set format = matrix.layout.format
#if format.bits == 8
({{block}}.piece{{q // 4}}[{{q % 4}}] ^ 0x80808080u)
#else
#set word, low_bit, group, high_bit = format.quads[q]
((({{block}}.piece0[{{word}}] >> {{low_bit}}u) & 0x0f0f0f0fu)
#if format.high_bits > 0
    | ((({{block}}.high{{group}} >> {{high_bit}}u) & {{format.high_mask}}u) << 4u)
#endif
)
#endif
#endmacro

#macro quad(matrix, block, q)
#set name, format = matrix.layout.name, matrix.layout.format
#if name == "F32"
bitcast<vec4<f32>>({{block}}.piece{{q}})
#elif name == "F16"
unpack_halves({{block}}.piece{{q // 2}}.{{["xy", "zw"][q % 2]}})
#elif name == "BF16"
unpack_brain_floats({{block}}.piece{{q // 2}}.{{["xy", "zw"][q % 2]}})
#elif format.has_floor
(unpack_quants({{quants(matrix, block, q)}}, 0.0) * {{block}}.step0 + {{block}}.floor)
#elif format.groups > 1
(unpack_quants({{quants(matrix, block, q)}}, {{format.zero}}.0) * {{block}}.step{{format.quads[q][2]}})
#else
unpack_quants({{quants(matrix, block, q)}}, {{format.zero}}.0)
#endif
#endmacro

fn unpack_brain_floats(words: vec2<u32>) -> vec4<f32> {
    let low = words << vec2(16u);
    let high = words & vec2(0xffff0000u);
    return bitcast<vec4<f32>>(vec4(low.x, high.x, low.y, high.y));
}

fn unpack_bytes(word: u32) -> vec4<f32> {
    return vec4<f32>((vec4(bitcast<i32>(word)) << vec4(24u, 16u, 8u, 0u)) >> vec4(24u));
}

// Each byte less `zero`. It is set under an exponent that makes its lowest bit worth 1, since many
// GPUs convert integers at a quarter of their speed or less.
fn unpack_quants(word: u32, zero: f32) -> vec4<f32> {
    let bytes = vec2(word, word >> 16u).xxyy & vec2(0xffu, 0xff00u).xyxy;
    let biases = vec2(0x1p23f, 0x1p15f).xyxy;
    return bitcast<vec4<f32>>(bytes | bitcast<vec4<u32>>(biases)) - (biases + zero);
}

// The f16 in the low bits. `unpack2x16float` may flush a subnormal to zero, and real scales often
// are subnormal: below 6e-5.
fn unpack_scale(bits: u32) -> f32 {
    let size = bits & 0x7fffu;
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    let magnitude = select((size << 13u) + 0x38000000u, subnormal, size < 0x400u);
    return bitcast<f32>(magnitude | ((bits & 0x8000u) << 16u));
}

#for matrix in matrices
#set m = loop.index0
#set layout = matrix.layout
#set format = layout.format
// These types' quads are whole weights, so their `scale` is 1.
#set steps = format.groups if format and (format.has_floor or format.groups > 1) else 0
@group(0) @binding({{1 + m}}) var<storage> weights{{m}}: array<vec4<u32>>;

struct Block{{m}} {
    scale: f32,
    #for p in range(layout.pieces)
    piece{{p}}: vec4<u32>,
    #endfor
    #for g in range(steps)
    step{{g}}: f32,
    #endfor
    floor: f32,
    #for g in range(format.high_bits if format else 0)
    high{{g}}: u32,
    #endfor
}

// Block `index` of row `8 · tile + lane`. Tiles past the end repeat the last.
fn load_block{{m}}(tile: u32, lane: u32, index: u32) -> Block{{m}} {
    let start = ({{matrix.first_tile}}u + min(tile, {{matrix.last_tile}}u)) * {{matrix.tile_pieces}}u;
    var block: Block{{m}};
    #for p in range(layout.pieces)
    block.piece{{p}} = weights{{m}}[start + index * {{8 * layout.pieces}}u + {{8 * p}}u + lane];
    #endfor
    block.scale = 1.0;

    #if format
    #set whole = "(index >> 3u)" if format.has_factors else "index"
    #set scales = "start + " ~ layout.scales_start ~ "u"
    #set factors = "start + " ~ layout.factors_start ~ "u + " ~ whole ~ " * 8u + lane"
    #if not format.has_floor
    let d = unpack_scale(weights{{m}}[{{scales}} + {{whole}}][lane >> 1u] >> (16u * (lane & 1u)));
    #elif format.has_factors
    let header = weights{{m}}[{{factors}}];
    let scales = header.x;
    #else
    let scales = weights{{m}}[{{scales}} + 2u * index + (lane >> 2u)][lane & 3u];
    #endif

    #if steps == 0
    block.scale = d;
    #elif format.has_floor
    block.step0 = unpack_scale(scales);
    block.floor = unpack_scale(scales >> 16u);
    #if format.has_factors
    let byte = select(header.y, header.z, (index & 4u) != 0u) >> (8u * (index & 3u));
    block.step0 *= f32(byte & 63u);
    block.floor *= -f32(((byte >> 2u) & 48u) | ((header.w >> (4u * (index & 7u))) & 15u));
    #endif
    #else
    let factors = unpack_bytes(weights{{m}}[{{factors}}][(index >> 1u) & 3u] >> (16u * (index & 1u)));
    #for g in range(steps)
    block.step{{g}} = d * factors[{{g}}];
    #endfor
    #endif

    #for g in range(format.high_bits)
    let high{{g}} = start + {{layout.high_start + 2 * g}}u + index * {{2 * format.high_bits}}u;
    block.high{{g}} = weights{{m}}[high{{g}} + (lane >> 2u)][lane & 3u];
    #endfor
    #endif
    return block;
}
#endfor
