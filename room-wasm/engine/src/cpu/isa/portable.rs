//! Products of 16-bit pairs, which every vector unit has.

use fearless_simd::prelude::*;
use fearless_simd::{Level, i16x16, i16x32, i32x16, u16x32};

#[cfg(target_arch = "aarch64")]
use fearless_simd::Neon as Baseline;
#[cfg(target_arch = "x86_64")]
use fearless_simd::Sse2 as Baseline;
#[cfg(target_arch = "wasm32")]
use fearless_simd::WasmSimd128 as Baseline;

use super::{Floats, Ints, Isa};
use crate::weight_type::BLOCK;

/// The sign, exponent and fraction of an f16, where an f32 has them.
const F16_FIELDS: i32 = 0x8fff_e000_u32.cast_signed();
const F16_BIAS: f32 = f32::from_bits((127 + 112) << 23);

#[derive(Debug, Clone, Copy)]
pub struct Portable {
    simd: Baseline,
    /// [`F16_FIELDS`] and [`F16_BIAS`], hidden from the compiler: V8 builds a constant vector anew
    /// in every turn of a loop.
    f16: (i32, f32),
}

impl Portable {
    pub fn baseline() -> Self {
        #[cfg(target_arch = "aarch64")]
        let simd = Level::baseline().as_neon();
        #[cfg(target_arch = "x86_64")]
        let simd = Level::baseline().as_sse2();
        #[cfg(target_arch = "wasm32")]
        let simd = Level::baseline().as_wasm_simd128();
        let simd = simd.expect("every processor of the target has it");
        Self { simd, f16: std::hint::black_box((F16_FIELDS, F16_BIAS)) }
    }
}

impl Isa for Portable {
    type Simd = Baseline;
    /// Weights 0 and 2 of each quad, then 1 and 3.
    type Weights = [i16x32<Baseline>; 2];
    /// Pairs of i16, in the order of the weights.
    type Quads = [[i32; 2]; 8];
    const TILE: [usize; 2] = [1, 2];

    #[inline(always)]
    fn simd(self) -> Baseline {
        self.simd
    }

    #[inline(always)]
    fn quads(activations: [i8; BLOCK]) -> Self::Quads {
        let quads: [[i8; 4]; 8] = bytemuck::cast(activations);
        bytemuck::cast(quads.map(|[a, b, c, d]| [a, c, b, d].map(i16::from)))
    }

    /// Leaves each weight in the high byte, where it has its sign for free: 256 times too large.
    #[inline(always)]
    fn bytes(self, packed: Ints<Self>) -> Self::Weights {
        let pairs: i16x32<Baseline> = packed.bitcast();
        [pairs << 8, pairs & !0xff]
    }

    #[inline(always)]
    fn unsigned(self, packed: Ints<Self>) -> Self::Weights {
        let pairs: i16x32<Baseline> = packed.bitcast();
        [pairs & 0xff, pairs >> 8]
    }

    #[inline(always)]
    fn nibbles(self, packed: Ints<Self>) -> [Self::Weights; 2] {
        let fours: u16x32<Baseline> = packed.bitcast();
        let low = [(fours & 15).bitcast(), ((fours >> 8) & 15).bitcast()];
        let high = [((fours >> 4) & 15).bitcast(), (fours >> 12).bitcast()];
        [low, high]
    }

    #[inline(always)]
    fn dot(
        self,
        _: usize,
        sum: Ints<Self>,
        [even, odd]: Self::Weights,
        quads: &Self::Quads,
        quad: usize,
    ) -> Ints<Self> {
        let with_even: i16x32<Baseline> = i32x16::splat(self.simd, quads[quad][0]).bitcast();
        let with_odd: i16x32<Baseline> = i32x16::splat(self.simd, quads[quad][1]).bitcast();
        sum + even.pairwise_dot_product(with_even) + odd.pairwise_dot_product(with_odd)
    }

    #[inline(always)]
    fn total(self, bits: usize, sum: Ints<Self>) -> Ints<Self> {
        if bits == 8 { sum >> 8 } else { sum }
    }

    /// Moves the fields into place and rebiases the exponent.
    #[inline(always)]
    fn widen_f16(self, halves: i16x16<Baseline>) -> Floats<Self> {
        let twice: Ints<Self> = halves.zip_low(halves).combine(halves.zip_high(halves)).bitcast();
        ((twice >> 3) & self.f16.0).bitcast::<Floats<Self>>() * self.f16.1
    }
}
