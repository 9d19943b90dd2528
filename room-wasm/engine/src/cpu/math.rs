//! Vector maths that several operations share.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

use super::isa::LANES;

/// `N(x)` in place. The length is a multiple of [`LANES`].
pub fn rms_norm<S: Simd>(simd: S, x: &mut [f32], weight: &[f32], epsilon: f32) {
    simd.vectorize(
        #[inline(always)]
        || {
            let scale = (dot(simd, x, x) / x.len() as f32 + epsilon).sqrt().recip();
            x.iter_mut().zip(weight).for_each(|(x, weight)| *x = *x * scale * weight);
        },
    );
}

/// The length is a multiple of [`LANES`].
#[inline(always)]
pub fn dot<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    simd.vectorize(
        #[inline(always)]
        || {
            let mut sum = f32x16::splat(simd, 0.0);
            for (a, b) in a.chunks_exact(LANES).zip(b.chunks_exact(LANES)) {
                sum = f32x16::from_slice(simd, a).mul_add(f32x16::from_slice(simd, b), sum);
            }
            sum.reduce_sum()
        },
    )
}

/// `x ⊙= σ(gates)`. The length is a multiple of [`LANES`].
pub fn gate<S: Simd>(simd: S, x: &mut [f32], gates: &[f32]) {
    simd.vectorize(
        #[inline(always)]
        || {
            for (x, gates) in x.chunks_exact_mut(LANES).zip(gates.chunks_exact(LANES)) {
                let divisor = exp(-f32x16::from_slice(simd, gates)) + 1.0;
                (f32x16::from_slice(simd, x) / divisor).store_slice(x);
            }
        },
    );
}

pub fn sigmoid(x: f32) -> f32 {
    ((-x).exp() + 1.0).recip()
}

/// `ln(1 + eˣ)`, in a form that cannot overflow.
pub fn softplus(x: f32) -> f32 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

#[inline(always)]
pub fn silu<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    x / (exp(-x) + 1.0)
}

/// `eˣ = 2ⁿ · eʳ` with `|r| ≤ ln 2 / 2`, to 3 parts in 10⁷. Below about −87 it is exactly 0, so no
/// slow subnormal comes of it.
#[inline(always)]
pub fn exp<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    /// Adding it leaves the nearest integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// ln 2 in two parts, the first of which multiplies exactly.
    const LN_2: [f32; 2] = [0.693_359_4, -2.121_944_4e-4];

    // Unlike `min`, this keeps a NaN.
    let clamped = x.simd_gt(88.0).select(f32x16::splat(x.token(), 88.0), x);
    let shifted = clamped.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], clamped));
    let mut series = r.mul_add(1.0 / 720.0, 1.0 / 120.0);
    for coefficient in [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(r, coefficient);
    }
    let power = ((shifted.bitcast::<i32x16<S>>() + 127) << 23).bitcast::<f32x16<S>>();
    x.simd_lt(-87.0).select(f32x16::splat(x.token(), 0.0), series * power)
}

/// The length is a multiple of [`LANES`].
#[inline(always)]
pub fn max<S: Simd>(simd: S, values: &[f32]) -> f32 {
    let mut largest = f32x16::splat(simd, f32::NEG_INFINITY);
    for values in values.chunks_exact(LANES) {
        largest = largest.max(f32x16::from_slice(simd, values));
    }
    largest.reduce_max()
}

/// Turns each `x` into `e^(x − max)`, and returns the maximum and the new values' sum: a softmax
/// short of its division. The length is a multiple of [`LANES`].
pub fn exponentiate<S: Simd>(simd: S, values: &mut [f32]) -> (f32, f32) {
    simd.vectorize(
        #[inline(always)]
        || {
            let max = max(simd, values);
            let mut sum = f32x16::splat(simd, 0.0);
            for values in values.chunks_exact_mut(LANES) {
                let weights = exp(f32x16::from_slice(simd, values) - max);
                weights.store_slice(values);
                sum += weights;
            }
            (max, sum.reduce_sum())
        },
    )
}
