//! AVX-512 with VNNI, and AVX2. Both multiply unsigned bytes by signed ones.

use std::arch::x86_64::*;

use fearless_simd::prelude::*;
use fearless_simd::{Avx2, Avx512, f32x8, f32x16, i16x16, i16x32, i32x8, i32x16, kernel};

use super::{Floats, Ints, Isa};
use crate::weight_type::BLOCK;

impl Isa for Avx512 {
    type Simd = Self;
    type Weights = Ints<Self>;
    type Quads = [i32; 8];
    const TILE: [usize; 2] = [2, 6];

    #[inline(always)]
    fn simd(self) -> Self {
        self
    }

    #[inline(always)]
    fn quads(activations: [i8; BLOCK]) -> Self::Quads {
        bytemuck::cast(activations)
    }

    /// Adds 128 to each.
    #[inline(always)]
    fn bytes(self, packed: Ints<Self>) -> Self::Weights {
        packed ^ 0x8080_8080_u32.cast_signed()
    }

    #[inline(always)]
    fn unsigned(self, packed: Ints<Self>) -> Self::Weights {
        packed
    }

    #[inline(always)]
    fn start(self, _: usize, offset: i32) -> Ints<Self> {
        i32x16::splat(self, offset)
    }

    #[inline(always)]
    fn dot(
        self,
        _: usize,
        sum: Ints<Self>,
        weights: Self::Weights,
        quads: &Self::Quads,
        quad: usize,
    ) -> Ints<Self> {
        vnni_dot(self, sum, weights, quads[quad])
    }

    #[inline(always)]
    fn widen_f16(self, halves: i16x16<Self>) -> Floats<Self> {
        avx512_widen(self, halves)
    }
}

/// Sums of nibbles stay in 16-bit halves of a lane until their block ends.
impl Isa for Avx2 {
    type Simd = Self;
    type Weights = Ints<Self>;
    type Quads = [i32; 8];
    const TILE: [usize; 2] = [1, 4];

    #[inline(always)]
    fn simd(self) -> Self {
        self
    }

    #[inline(always)]
    fn quads(activations: [i8; BLOCK]) -> Self::Quads {
        bytemuck::cast(activations)
    }

    #[inline(always)]
    fn bytes(self, packed: Ints<Self>) -> Self::Weights {
        packed
    }

    #[inline(always)]
    fn unsigned(self, packed: Ints<Self>) -> Self::Weights {
        packed
    }

    /// A nibble's offset goes to the low half, whose sum ends within ±32 · 8 · 127 and may wrap.
    #[inline(always)]
    fn start(self, bits: usize, offset: i32) -> Ints<Self> {
        match bits {
            4 => i32x16::splat(self, offset) & 0xffff,
            8 => i32x16::splat(self, 0),
            _ => i32x16::splat(self, offset),
        }
    }

    #[inline(always)]
    fn dot(
        self,
        bits: usize,
        sum: Ints<Self>,
        weights: Self::Weights,
        quads: &Self::Quads,
        quad: usize,
    ) -> Ints<Self> {
        let (sum, weights) = (sum.split(), weights.split());
        let low = avx2_dot(self, bits, sum.0, weights.0, quads[quad]);
        low.combine(avx2_dot(self, bits, sum.1, weights.1, quads[quad]))
    }

    #[inline(always)]
    fn total(self, bits: usize, sum: Ints<Self>) -> Ints<Self> {
        if bits == 4 { sum.bitcast::<i16x32<Self>>().pairwise_widening_add() } else { sum }
    }

    #[inline(always)]
    fn widen_f16(self, halves: i16x16<Self>) -> Floats<Self> {
        avx2_widen(self, halves)
    }
}

kernel!(
    #[inline(always)]
    fn vnni_dot(
        simd: Avx512,
        sum: i32x16<Avx512>,
        weights: i32x16<Avx512>,
        quad: i32,
    ) -> i32x16<Avx512> {
        _mm512_dpbusd_epi32(sum.into(), weights.into(), _mm512_set1_epi32(quad)).simd_into(simd)
    }
);

kernel!(
    #[inline(always)]
    fn avx512_widen(simd: Avx512, halves: i16x16<Avx512>) -> f32x16<Avx512> {
        _mm512_cvtph_ps(halves.into()).simd_into(simd)
    }
);

kernel!(
    #[inline(always)]
    fn avx2_dot(
        simd: Avx2,
        bits: usize,
        sum: i32x8<Avx2>,
        weights: i32x8<Avx2>,
        quad: i32,
    ) -> i32x8<Avx2> {
        let (sum, weights, quad) = (sum.into(), weights.into(), _mm256_set1_epi32(quad));
        if bits == 4 {
            return _mm256_add_epi16(sum, _mm256_maddubs_epi16(weights, quad)).simd_into(simd);
        }
        let pairs = if bits == 8 {
            // With 128 added to the weights a pair could saturate, so their signs move across.
            _mm256_maddubs_epi16(_mm256_abs_epi8(weights), _mm256_sign_epi8(quad, weights))
        } else {
            _mm256_maddubs_epi16(weights, quad)
        };
        _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))).simd_into(simd)
    }
);

kernel!(
    #[inline(always)]
    fn avx2_widen(simd: Avx2, halves: i16x16<Avx2>) -> f32x16<Avx2> {
        let (low, high) = halves.split();
        let low: f32x8<Avx2> = _mm256_cvtph_ps(low.into()).simd_into(simd);
        let high: f32x8<Avx2> = _mm256_cvtph_ps(high.into()).simd_into(simd);
        low.combine(high)
    }
);
