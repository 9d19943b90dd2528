// Reads matrices in the layout of `repack.rs`. Each weight type's block is described here only.

const BLOCKS = {{columns // 32}}u;
const ROWS = {{rows}}u;
const LAST_TILE = (ROWS - 1u) / 8u;

// Weights 4q to 4q + 3 of a block, before its scale.
#macro quad(matrix, block, q)
#if matrix.format == "F32"
bitcast<vec4<f32>>({{block}}.piece{{q}})
#elif matrix.format == "F16"
unpack_halves({{block}}.piece{{q // 2}}.{{["xy", "zw"][q % 2]}})
#elif matrix.format == "BF16"
unpack_brain_floats({{block}}.piece{{q // 2}}.{{["xy", "zw"][q % 2]}})
#elif matrix.format == "Q8_0"
unpack_bytes({{block}}.piece{{q // 4}}[{{q % 4}}])
#elif matrix.format == "Q4_0"
unpack_nibbles({{block}}.piece0[{{q % 4}}], {{4 * (q // 4)}}u)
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

#for matrix in matrices
#set m = loop.index0
@group(0) @binding({{1 + m}}) var<storage> weights{{m}}: array<vec4<u32>>;

struct Block{{m}} {
    scale: f32,
    #for p in range(matrix.pieces)
    piece{{p}}: vec4<u32>,
    #endfor
}

// Block `index` of row `8 · tile + lane`. Tiles past the end repeat the last.
fn load_block{{m}}(tile: u32, lane: u32, index: u32) -> Block{{m}} {
    let start = ({{matrix.first_tile}}u + min(tile, LAST_TILE)) * {{matrix.tile_pieces}}u;
    let first = start + index * {{8 * matrix.pieces}}u + lane;
    #if matrix.scaled
    let scales = weights{{m}}[start + BLOCKS * {{8 * matrix.pieces}}u + index][lane >> 1u];
    let pair = unpack2x16float(scales);
    let scale = select(pair.x, pair.y, (lane & 1u) == 1u);
    #else
    let scale = 1.0;
    #endif
    return Block{{m}}(
        scale,
        #for p in range(matrix.pieces)
        weights{{m}}[first + {{8 * p}}u],
        #endfor
    );
}
#endfor
