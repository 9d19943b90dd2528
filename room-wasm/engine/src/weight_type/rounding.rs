//! Floats to Q8_0 and Q4_0, fast and to ggml's very bytes: what loading quantizes to.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};
use half::f16;

use super::BLOCK;

#[inline(always)]
pub fn append_q8_0<S: Simd>(simd: S, blocks: &[[f32; BLOCK]], out: &mut Vec<u8>) {
    for block in blocks {
        let (scale, quants) = round_to_bytes(simd, block);
        out.extend_from_slice(&f16::from_f32(scale).to_le_bytes());
        out.extend_from_slice(bytemuck::bytes_of(&narrow(quants)));
    }
}

#[inline(always)]
pub fn append_q4_0<S: Simd>(simd: S, blocks: &[[f32; BLOCK]], out: &mut Vec<u8>) {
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
pub fn round_to_bytes<S: Simd>(simd: S, block: &[f32; BLOCK]) -> (f32, [i32x16<S>; 2]) {
    let [low, high] = halves(simd, block);
    let scale = largest_magnitude([low, high]) / 127.0;
    let almost_half = f32x16::splat(simd, 0.5f32.next_down());
    let low = low * inverse(scale) + almost_half.copysign(low);
    let high = high * inverse(scale) + almost_half.copysign(high);
    (scale, [low.to_int(), high.to_int()])
}

/// Each lane's low byte.
#[inline(always)]
pub fn narrow<S: Simd>([low, high]: [i32x16<S>; 2]) -> [i8; BLOCK] {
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
