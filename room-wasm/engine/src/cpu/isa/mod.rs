//! What differs between instruction sets, beyond the portable vectors of `fearless_simd`: products
//! of bytes, and widening f16.

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "wasm32")]
mod relaxed;
#[cfg(target_arch = "x86_64")]
mod x86;

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x16, i32x16};

use crate::weight_type::BLOCK;

/// Every vector has this many 32-bit lanes, in as many registers as that takes.
pub const LANES: usize = 16;

pub type Floats<I> = f32x16<<I as Isa>::Simd>;
pub type Ints<I> = i32x16<<I as Isa>::Simd>;

/// A lane is a row of a matrix. A quad is four neighbouring weights of a row, or four activations.
/// `bits` is the width of the weights, and constant once inlined: 8, signed, or 4 to 6, unsigned.
pub trait Isa: Copy + Send + Sync {
    type Simd: Simd;
    /// A quad of weights in each lane.
    type Weights: Copy;
    /// A block's eight quads of activations.
    type Quads: Pod + Send + Sync;
    /// The `[vectors, tokens]` whose sums fit in the registers.
    const TILE: [usize; 2];
    /// They fit only for half a vector, so a tile of three or more tokens takes two sweeps.
    const BY_HALVES: bool = false;

    fn simd(self) -> Self::Simd;

    /// Runs a kernel, which must be inlined, where all these instructions may be used.
    #[inline(always)]
    fn enabled(self, kernel: impl FnOnce()) {
        self.simd().vectorize(kernel);
    }

    /// False for any quad but 0, though the compiler may be unable to tell. A way out of a sum
    /// keeps it from putting all loads first, which in a browser spills them.
    #[inline(always)]
    fn stops_at(self, _quad: usize) -> bool {
        false
    }

    fn quads(activations: [i8; BLOCK]) -> Self::Quads;

    fn bytes(self, packed: Ints<Self>) -> Self::Weights;

    /// Bytes below 64.
    fn unsigned(self, packed: Ints<Self>) -> Self::Weights;

    /// The quad in the low nibbles, and the one in the high nibbles.
    #[inline(always)]
    fn nibbles(self, packed: Ints<Self>) -> [Self::Weights; 2] {
        let [low, high] = split_nibbles(packed);
        [self.unsigned(low), self.unsigned(high)]
    }

    /// The sum to begin a group with: `offset`, if the weights are multiplied as unsigned.
    #[inline(always)]
    fn start(self, bits: usize, offset: i32) -> Ints<Self> {
        i32x16::splat(self.simd(), if bits == 8 { 0 } else { offset })
    }

    /// Adds, in each lane, the dot product of its weights with one quad of activations.
    fn dot(
        self,
        bits: usize,
        sum: Ints<Self>,
        weights: Self::Weights,
        quads: &Self::Quads,
        quad: usize,
    ) -> Ints<Self>;

    /// A group's dot products, after [`Self::dot`] has seen all its quads.
    #[inline(always)]
    fn total(self, _bits: usize, sum: Ints<Self>) -> Ints<Self> {
        sum
    }

    /// `a · b + sum`
    #[inline(always)]
    fn mul_add(self, a: Floats<Self>, b: Floats<Self>, sum: Floats<Self>) -> Floats<Self> {
        a.mul_add(b, sum)
    }

    /// Exact for finite values.
    fn widen_f16(self, halves: i16x16<Self::Simd>) -> Floats<Self>;
}

/// An instruction set that this machine has.
#[derive(Debug, Clone, Copy)]
pub enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(fearless_simd::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    NeonDot(neon::NeonDot),
    #[cfg(target_arch = "wasm32")]
    RelaxedBytes(relaxed::Relaxed<true>),
    #[cfg(target_arch = "wasm32")]
    Relaxed(relaxed::Relaxed<false>),
    /// SIMD128 in a browser; natively SSE2 or plain NEON.
    Portable(portable::Portable),
}

impl InstructionSet {
    /// The fastest first.
    pub fn available() -> Vec<Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx512().map(Self::Avx512Vnni),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx2().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::NeonDot::detect().map(Self::NeonDot),
            #[cfg(target_arch = "wasm32")]
            relaxed::Relaxed::detect().map(Self::RelaxedBytes),
            #[cfg(target_arch = "wasm32")]
            relaxed::Relaxed::detect().map(Self::Relaxed),
            Some(Self::Portable(portable::Portable::baseline())),
        ];
        sets.into_iter().flatten().collect()
    }
}

/// The low nibbles and the high nibbles, each in a byte of its own.
#[inline(always)]
pub fn split_nibbles<S: Simd>(packed: i32x16<S>) -> [i32x16<S>; 2] {
    [packed & 0x0f0f_0f0f, (packed >> 4) & 0x0f0f_0f0f]
}
