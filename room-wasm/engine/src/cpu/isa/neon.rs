//! NEON with `sdot`, which multiplies signed bytes.

use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

use bytemuck::cast;
use fearless_simd::prelude::*;
use fearless_simd::{Level, Neon, f32x16, i16x16, i32x4, i32x16};

use super::{Floats, Ints, Isa};
use crate::weight_type::BLOCK;

/// Proof that the processor has the dot product extension.
#[derive(Debug, Clone, Copy)]
pub struct NeonDot(Neon);

impl NeonDot {
    pub fn detect() -> Option<Self> {
        Level::new().as_neon().filter(|_| is_aarch64_feature_detected!("dotprod")).map(Self)
    }

    /// Stable Rust has no intrinsic for it.
    #[inline(always)]
    fn sdot(self, mut sum: int32x4_t, weights: int32x4_t, quad: int32x4_t) -> int32x4_t {
        // SAFETY: `self` proves that the instruction exists, and it touches only its operands.
        unsafe {
            asm!(
                ".arch_extension dotprod",
                "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                inout(vreg) sum, in(vreg) weights, in(vreg) quad,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        sum
    }
}

impl Isa for NeonDot {
    type Simd = Neon;
    type Weights = Ints<Self>;
    type Quads = [i32; 8];
    const TILE: [usize; 2] = [1, 4];

    #[inline(always)]
    fn simd(self) -> Neon {
        self.0
    }

    #[inline(always)]
    fn quads(activations: [i8; BLOCK]) -> Self::Quads {
        cast(activations)
    }

    #[inline(always)]
    fn bytes(self, packed: Ints<Self>) -> Self::Weights {
        packed
    }

    #[inline(always)]
    fn unsigned(self, packed: Ints<Self>) -> Self::Weights {
        packed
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
        let quad = i32x4::splat(self.0, quads[quad]).into();
        let mut sums: [int32x4_t; 4] = cast(sum.to_array());
        for (sum, weights) in sums.iter_mut().zip(cast::<_, [int32x4_t; 4]>(weights.to_array())) {
            *sum = self.sdot(*sum, weights, quad);
        }
        i32x16::load_array(self.0, cast(sums))
    }

    #[inline(always)]
    fn widen_f16(self, halves: i16x16<Neon>) -> Floats<Self> {
        let floats = cast::<_, [int16x4_t; 4]>(halves.to_array()).map(|four| {
            let wide: float32x4_t;
            // SAFETY: every AArch64 processor has the instruction, and it touches only its operands.
            unsafe {
                asm!(
                    "fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) wide, in(vreg) four,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            wide
        });
        f32x16::load_array(self.0, cast(floats))
    }
}
