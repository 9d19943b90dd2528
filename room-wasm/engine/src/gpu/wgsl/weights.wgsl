// Reads matrices in the layout of `repack.rs`, whatever their type.
//
// A kernel sees every row as `BLOCKS` blocks of 32 weights, even where the file's have 256. With
// `block = load_blockN(..)`, weights 4q to 4q + 3 are `block.scale * quad(matrices[N], "block", q)`.

const BLOCKS = {{columns // 32}}u;

#macro quad(matrix, block, q)
#set name = matrix.layout.name
#if name == "F32"
bitcast<vec4<f32>>({{block}}.piece{{q}})
#elif name == "F16"
unpack_halves({{block}}.piece{{q // 2}}.{{["xy", "zw"][q % 2]}})
#elif name == "BF16"
unpack_brain_floats({{block}}.piece{{q // 2}}.{{["xy", "zw"][q % 2]}})
#elif name == "Q8_0"
unpack_bytes({{block}}.piece{{q // 4}}[{{q % 4}}])
#elif name == "Q4_0"
unpack_nibbles({{block}}.piece0[{{q % 4}}], {{4 * (q // 4)}}u)
#else
#set format = matrix.layout.format
#set word, low_bit, group, high_bit = format.quads[q]
unpack_quants((({{block}}.piece0[{{word}}] >> {{low_bit}}u) & 0x0f0f0f0fu)
#if format.high_bits > 0
    | ((({{block}}.high{{group}} >> {{high_bit}}u) & {{format.high_mask}}u) << 4u)
#endif
    , {{block}}.line{{group}})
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

// The nibble at bit `offset` of each byte, less 8.
fn unpack_nibbles(word: u32, offset: u32) -> vec4<f32> {
    let nibbles = vec4(bitcast<i32>(word ^ 0x88888888u));
    return vec4<f32>((nibbles << (vec4(28u, 20u, 12u, 4u) - offset)) >> vec4(28u));
}

// `line` is a group's step, and the weight that a quant of 0 stands for.
fn unpack_quants(word: u32, line: vec2<f32>) -> vec4<f32> {
    return vec4<f32>((vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(255u)) * line.x + line.y;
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
#set groups = format.groups if format and (format.has_floor or format.high_bits > 0) else 0
@group(0) @binding({{1 + m}}) var<storage> weights{{m}}: array<vec4<u32>>;

struct Block{{m}} {
    scale: f32,
    #for p in range(layout.pieces)
    piece{{p}}: vec4<u32>,
    #endfor
    #for g in range(groups)
    line{{g}}: vec2<f32>,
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

    #if groups == 0
    block.scale = d;
    #elif format.has_floor
    block.line0 = vec2(unpack_scale(scales), unpack_scale(scales >> 16u));
    #if format.has_factors
    let byte = select(header.y, header.z, (index & 4u) != 0u) >> (8u * (index & 3u));
    let floor_factor = ((byte >> 2u) & 48u) | ((header.w >> (4u * (index & 7u))) & 15u);
    block.line0 *= vec2(f32(byte & 63u), -f32(floor_factor));
    #endif
    #elif format.has_factors
    let factors = unpack_bytes(weights{{m}}[{{factors}}][(index >> 1u) & 3u] >> (16u * (index & 1u)));
    #for g in range(groups)
    block.line{{g}} = d * factors[{{g}}] * vec2(1.0, -{{format.zero}}.0);
    #endfor
    #else
    block.line0 = d * vec2(1.0, -{{format.zero}}.0);
    #endif

    #for g in range(format.high_bits)
    let high{{g}} = start + {{layout.high_start + 2 * g}}u + index * {{2 * format.high_bits}}u;
    block.high{{g}} = weights{{m}}[high{{g}} + (lane >> 2u)][lane & 3u];
    #endfor
    #endif
    return block;
}
#endfor
