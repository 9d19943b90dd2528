//! How weights are stored: GGUF's blocks.

use bytemuck::cast;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// Weights that share a scale. Every row is a whole number of blocks.
pub const BLOCK: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum WeightType {
    F32,
    F16,
    BF16,
    /// An f16 scale `d` and 32 signed bytes `q`: `d · q`.
    Q8_0,
    /// An f16 scale `d` and 16 bytes, whose low nibbles come first: `d · (nibble − 8)`.
    Q4_0,
}

impl WeightType {
    pub const ALL: [Self; 5] = [Self::F32, Self::F16, Self::BF16, Self::Q8_0, Self::Q4_0];

    /// The size of `weights` weights, a multiple of 32.
    pub fn bytes(self, weights: usize) -> usize {
        let per_block = match self {
            Self::F32 => 128,
            Self::F16 | Self::BF16 => 64,
            Self::Q8_0 => 34,
            Self::Q4_0 => 18,
        };
        weights / BLOCK * per_block
    }

    pub fn is_quantized(self) -> bool {
        matches!(self, Self::Q8_0 | Self::Q4_0)
    }

    /// The type's number in a GGUF file.
    pub fn ggml_id(self) -> u32 {
        match self {
            Self::F32 => 0,
            Self::F16 => 1,
            Self::BF16 => 30,
            Self::Q8_0 => 8,
            Self::Q4_0 => 2,
        }
    }

    /// Whether every weight in `bytes` is finite: no float, and no scale, has an exponent of ones.
    pub fn all_finite(self, bytes: &[u8]) -> bool {
        match self {
            Self::F32 => none_has::<4>(bytes, 2, 0x7f80),
            Self::F16 => none_has::<2>(bytes, 0, 0x7c00),
            Self::BF16 => none_has::<2>(bytes, 0, 0x7f80),
            Self::Q8_0 => none_has::<34>(bytes, 0, 0x7c00),
            Self::Q4_0 => none_has::<18>(bytes, 0, 0x7c00),
        }
    }

    /// Appends `values`, whole blocks of them, in the very bytes that ggml gives them.
    pub fn quantize(self, values: &[f32], out: &mut Vec<u8>) {
        let blocks = values.as_chunks::<BLOCK>().0;
        out.reserve(self.bytes(values.len()));
        match self {
            Self::F32 => out.extend(values.iter().flat_map(|x| x.to_le_bytes())),
            Self::BF16 => out.extend(values.iter().flat_map(|&x| bf16::from_f32(x).to_le_bytes())),
            Self::F16 => blocks.iter().for_each(|block| append_f16(block, out)),
            Self::Q8_0 => dispatch!(Level::new(), simd => append_q8_0(simd, blocks, out)),
            Self::Q4_0 => dispatch!(Level::new(), simd => append_q4_0(simd, blocks, out)),
        }
    }

    /// Fills `out`, whole blocks of it, from `bytes`.
    pub fn dequantize(self, bytes: &[u8], out: &mut [f32]) {
        match self {
            Self::F32 => each_block(bytes, out, |block: &[u8; 128]| cast(*block)),
            Self::F16 => each_block(bytes, out, |block: &[u8; 64]| {
                let mut values = [0.0; BLOCK];
                cast::<_, [f16; BLOCK]>(*block).convert_to_f32_slice(&mut values);
                values
            }),
            Self::BF16 => each_block(bytes, out, |block: &[u8; 64]| {
                cast::<_, [u16; BLOCK]>(*block).map(|top| f32::from_bits(u32::from(top) << 16))
            }),
            Self::Q8_0 => each_block(bytes, out, |[low, high, quants @ ..]: &[u8; 34]| {
                let scale = f16::from_le_bytes([*low, *high]).to_f32();
                quants.map(|quant| scale * f32::from(quant.cast_signed()))
            }),
            Self::Q4_0 => each_block(bytes, out, |[low, high, pairs @ ..]: &[u8; 18]| {
                let scale = f16::from_le_bytes([*low, *high]).to_f32();
                let nibbles = [pairs.map(|pair| pair & 15), pairs.map(|pair| pair >> 4)];
                cast::<_, [u8; BLOCK]>(nibbles).map(|nibble| scale * (f32::from(nibble) - 8.0))
            }),
        }
    }
}

fn each_block<const N: usize>(
    bytes: &[u8],
    out: &mut [f32],
    decode: impl Fn(&[u8; N]) -> [f32; BLOCK],
) {
    for (block, values) in bytes.as_chunks().0.iter().zip(out.as_chunks_mut().0) {
        *values = decode(block);
    }
}

/// Whether no item of `N` bytes has all these `bits` in its two bytes from `at` on.
#[inline(always)]
fn none_has<const N: usize>(bytes: &[u8], at: usize, bits: u16) -> bool {
    let has = |item: &[u8; N]| u16::from_le_bytes([item[at], item[at + 1]]) & bits == bits;
    !bytes.as_chunks().0.iter().fold(false, |any, item| any | has(item))
}

fn append_f16(block: &[f32; BLOCK], out: &mut Vec<u8>) {
    let mut halves = [f16::ZERO; BLOCK];
    halves.convert_from_f32_slice(block);
    out.extend_from_slice(bytemuck::bytes_of(&halves));
}

#[inline(always)]
fn append_q8_0<S: Simd>(simd: S, blocks: &[[f32; BLOCK]], out: &mut Vec<u8>) {
    for block in blocks {
        let (scale, quants) = round_to_bytes(simd, block);
        out.extend_from_slice(&f16::from_f32(scale).to_le_bytes());
        out.extend_from_slice(bytemuck::bytes_of(&narrow(quants)));
    }
}

#[inline(always)]
fn append_q4_0<S: Simd>(simd: S, blocks: &[[f32; BLOCK]], out: &mut Vec<u8>) {
    for block in blocks {
        let [low, high] = halves(simd, block);
        // The first value of the largest magnitude becomes −8, whatever its sign.
        let largest = largest_magnitude([low, high]);
        let places = low.abs().simd_eq(largest).to_bitmask()
            | high.abs().simd_eq(largest).to_bitmask() << 16;
        let extreme = block.get(places.trailing_zeros() as usize).filter(|_| largest != 0.0);
        let scale = extreme.unwrap_or(&largest) / -8.0;
        let low: i32x16<S> = (low * inverse(scale) + 8.5).to_int();
        let high: i32x16<S> = (high * inverse(scale) + 8.5).to_int();
        let pairs = low.min(15) | (high.min(15) << 4);
        out.extend_from_slice(&f16::from_f32(scale).to_le_bytes());
        out.extend_from_slice(&bytemuck::bytes_of(&narrow([pairs; 2]))[..16]);
    }
}

/// A scale, and each value's nearest multiple of it in −127..=127, halves away from zero.
#[inline(always)]
pub(crate) fn round_to_bytes<S: Simd>(simd: S, block: &[f32; BLOCK]) -> (f32, [i32x16<S>; 2]) {
    let [low, high] = halves(simd, block);
    let scale = largest_magnitude([low, high]) / 127.0;
    let almost_half = f32x16::splat(simd, 0.5f32.next_down());
    let low = low * inverse(scale) + almost_half.copysign(low);
    let high = high * inverse(scale) + almost_half.copysign(high);
    (scale, [low.to_int(), high.to_int()])
}

/// Each lane's low byte.
#[inline(always)]
pub(crate) fn narrow<S: Simd>([low, high]: [i32x16<S>; 2]) -> [i8; BLOCK] {
    let (low, high) = low.narrow(high).split();
    low.narrow(high).to_array()
}

#[inline(always)]
fn halves<S: Simd>(simd: S, block: &[f32; BLOCK]) -> [f32x16<S>; 2] {
    [f32x16::from_slice(simd, &block[..16]), f32x16::from_slice(simd, &block[16..])]
}

/// Compares bit patterns, so that a NaN wins and is not lost.
#[inline(always)]
fn largest_magnitude<S: Simd>([low, high]: [f32x16<S>; 2]) -> f32 {
    let bits = low.abs().bitcast::<i32x16<S>>().max(high.abs().bitcast::<i32x16<S>>());
    f32::from_bits(bits.reduce_max().cast_unsigned())
}

#[inline(always)]
fn inverse(scale: f32) -> f32 {
    if scale == 0.0 { 0.0 } else { 1.0 / scale }
}
