//! WebAssembly's relaxed SIMD: a dot product of bytes, and a multiply-add that may be fused.
//!
//! A browser that lacks it refuses any module that contains it. For those the binary's build makes
//! a second module, in which [`probe`] returns 0 and every [`enabled`] is a trap. The build fails
//! if a relaxed instruction ends up anywhere else.

use std::arch::wasm32::*;
use std::hint::black_box;

use bytemuck::{Pod, Zeroable, cast};
use fearless_simd::prelude::*;
use fearless_simd::{WasmSimd128, i16x16, i32x4, i32x16};

use super::portable::Portable;
use super::{Floats, Ints, Isa};
use crate::weight_type::BLOCK;

/// Proof that the module has relaxed SIMD. The dot product is defined for weights of 0 to 127.
/// With `BYTES` this machine is known to be exact for all eight bits; without, Q8_0 goes the
/// portable way.
#[derive(Debug, Clone, Copy)]
pub struct Relaxed<const BYTES: bool> {
    plain: Portable,
    /// All ones where the machine reads weights as unsigned.
    unsigned: i32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Quads {
    bytes: [i32; 8],
    pairs: <Portable as Isa>::Quads,
}

impl<const BYTES: bool> Relaxed<BYTES> {
    pub fn detect() -> Option<Self> {
        let unsigned = match ask_probe() {
            0 => return None,
            UNSIGNED => -1,
            SIGNED => 0,
            _ if BYTES => return None,
            _ => 0,
        };
        Some(Self { plain: Portable::baseline(), unsigned })
    }
}

/// Four weights of 0xff times −127, on x86 with VNNI and on ARM. Older x86 saturates each pair.
const UNSIGNED: i32 = 4 * 255 * -127;
const SIGNED: i32 = 4 * 127;

/// Through a pointer, so that the compiler assumes nothing of a body that the build may replace.
fn ask_probe() -> i32 {
    black_box(probe as fn() -> i32)()
}

#[inline(never)]
#[target_feature(enable = "relaxed-simd")]
fn probe() -> i32 {
    let [x, weights, zero] = black_box([i8x16_splat(-127), i8x16_splat(-1), i8x16_splat(0)]);
    i32x4_extract_lane::<0>(i32x4_relaxed_dot_i8x16_i7x16_add(x, weights, zero))
}

#[inline(never)]
#[target_feature(enable = "relaxed-simd")]
fn enabled(kernel: impl FnOnce()) {
    kernel();
}

impl<const BYTES: bool> Isa for Relaxed<BYTES> {
    type Simd = WasmSimd128;
    /// Bytes in the first, or else the portable pairs.
    type Weights = <Portable as Isa>::Weights;
    type Quads = Quads;
    const TILE: [usize; 2] = [1, 4];
    const BY_HALVES: bool = true;

    #[inline(always)]
    fn simd(self) -> WasmSimd128 {
        self.plain.simd()
    }

    #[inline(always)]
    fn enabled(self, kernel: impl FnOnce()) {
        enabled(kernel);
    }

    #[inline(always)]
    fn stops_at(self, quad: usize) -> bool {
        self.unsigned == quad as i32
    }

    #[inline(always)]
    fn quads(activations: [i8; BLOCK]) -> Quads {
        let pairs = if BYTES { Zeroable::zeroed() } else { Portable::quads(activations) };
        Quads { bytes: cast(activations), pairs }
    }

    /// Adds 128 to each, if they are read as unsigned.
    #[inline(always)]
    fn bytes(self, packed: Ints<Self>) -> Self::Weights {
        if !BYTES {
            return self.plain.bytes(packed);
        }
        self.unsigned(packed ^ (self.unsigned & 0x8080_8080_u32.cast_signed()))
    }

    #[inline(always)]
    fn unsigned(self, packed: Ints<Self>) -> Self::Weights {
        [packed.bitcast(); 2]
    }

    #[inline(always)]
    fn start(self, bits: usize, offset: i32) -> Ints<Self> {
        let offset = match bits {
            8 if BYTES => offset & self.unsigned,
            8 => 0,
            _ => offset,
        };
        i32x16::splat(self.simd(), offset)
    }

    #[inline(always)]
    fn dot(
        self,
        bits: usize,
        sum: Ints<Self>,
        weights: Self::Weights,
        quads: &Quads,
        quad: usize,
    ) -> Ints<Self> {
        if bits == 8 && !BYTES {
            return self.plain.dot(bits, sum, weights, &quads.pairs, quad);
        }
        let quad = i32x16::splat(self.simd(), quads.bytes[quad]);
        each_register(
            [quad, weights[0].bitcast(), sum],
            #[inline(always)]
            |x, weights, sum| i32x4_relaxed_dot_i8x16_i7x16_add(x, weights, sum),
        )
    }

    #[inline(always)]
    fn total(self, bits: usize, sum: Ints<Self>) -> Ints<Self> {
        if BYTES { sum } else { self.plain.total(bits, sum) }
    }

    #[inline(always)]
    fn mul_add(self, a: Floats<Self>, b: Floats<Self>, sum: Floats<Self>) -> Floats<Self> {
        let sum = each_register(
            [a.bitcast(), b.bitcast(), sum.bitcast()],
            #[inline(always)]
            |a, b, sum| f32x4_relaxed_madd(a, b, sum),
        );
        sum.bitcast()
    }

    #[inline(always)]
    fn widen_f16(self, halves: i16x16<WasmSimd128>) -> Floats<Self> {
        self.plain.widen_f16(halves)
    }
}

#[inline(always)]
fn each_register(
    [a, b, c]: [i32x16<WasmSimd128>; 3],
    instruction: impl Fn(v128, v128, v128) -> v128,
) -> i32x16<WasmSimd128> {
    let (simd, a, b, c) = (a.token(), registers(a), registers(b), registers(c));
    let mut out = [i32x4::splat(simd, 0); 4];
    for n in 0..4 {
        out[n] = instruction(a[n], b[n], c[n]).simd_into(simd);
    }
    out[0].combine(out[1]).combine(out[2].combine(out[3]))
}

#[inline(always)]
fn registers(vector: i32x16<WasmSimd128>) -> [v128; 4] {
    let (low, high) = vector.split();
    let ((a, b), (c, d)) = (low.split(), high.split());
    [a.into(), b.into(), c.into(), d.into()]
}
