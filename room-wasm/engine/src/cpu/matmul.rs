//! One panel times any number of tokens, for every weight type and instruction set.
//!
//! Each sum is taken in the same order whatever tile it falls in, so a token's result does not
//! depend on how many tokens share its step, nor on the number of threads.

// A tile is indexed by constant ranges, which unroll, so that it lives in registers.
#![allow(clippy::needless_range_loop)]

use bytemuck::cast_slice;
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x16};

use super::activations::Activations;
use super::integers::Rows;
use super::isa::{Floats, Isa, LANES};
use super::math::silu;
use super::panels::Panel;
use super::window::Window;
use crate::graph::WeightType;

/// What becomes of a product `y` and the value that is already in its place.
#[derive(Clone, Copy)]
pub enum Combine {
    Replace,
    Add,
    /// `silu(old) · y`
    Gate,
}

/// `out` is `[tokens, up to 32]`. A panel shorter than `x` takes the first columns of `x`.
pub fn multiply<I: Isa>(
    isa: I,
    panel: Panel,
    x: Activations<I>,
    combine: Combine,
    mut out: Window<f32>,
) {
    let product = Product { isa, panel, x, combine };
    let mut token = 0;
    while token < out.rows() {
        // Conditions that are `const` keep the other instruction sets' tiles from being compiled.
        token += match out.rows() - token {
            left @ 2.. if const { I::TILE[0] == 2 } => match left {
                6.. => product.tiles::<2, 6>(token, &mut out),
                3.. => product.tiles::<2, 3>(token, &mut out),
                _ => product.tiles::<2, 2>(token, &mut out),
            },
            4.. if const { I::TILE[0] == 1 && I::TILE[1] == 4 } => {
                product.tiles::<1, 4>(token, &mut out)
            }
            3 if const { I::TILE[0] == 1 && I::TILE[1] == 4 } => {
                product.tiles::<1, 3>(token, &mut out)
            }
            2.. if const { I::TILE[0] == 1 } => product.tiles::<1, 2>(token, &mut out),
            _ => product.tiles::<2, 1>(token, &mut out),
        };
    }
}

struct Product<'a, I: Isa> {
    isa: I,
    panel: Panel<'a>,
    x: Activations<'a, I>,
    combine: Combine,
}

/// A tile is `V` of the panel's two vectors of rows, from `vector` on, by `T` tokens from `token` on.
pub type Tile<I, const V: usize, const T: usize> = [[Floats<I>; V]; T];

impl<I: Isa> Product<'_, I> {
    /// The whole panel for `T` tokens. Returns `T`.
    fn tiles<const V: usize, const T: usize>(&self, token: usize, out: &mut Window<f32>) -> usize {
        use WeightType::*;
        let fill = match self.panel.weight_type {
            F32 | F16 | BF16 => Self::fill_from_floats::<V, T>,
            Q8_0 => Self::fill_from_integers::<V, T, { Q8_0 as usize }>,
            Q4_0 => Self::fill_from_integers::<V, T, { Q4_0 as usize }>,
            Q4_1 => Self::fill_from_integers::<V, T, { Q4_1 as usize }>,
            Q5_0 => Self::fill_from_integers::<V, T, { Q5_0 as usize }>,
            Q4_K => Self::fill_from_integers::<V, T, { Q4_K as usize }>,
            Q5_K => Self::fill_from_integers::<V, T, { Q5_K as usize }>,
            Q6_K => Self::fill_from_integers::<V, T, { Q6_K as usize }>,
        };
        fill(self, token, out);
        T
    }

    fn fill_from_integers<const V: usize, const T: usize, const TYPE: usize>(
        &self,
        token: usize,
        out: &mut Window<f32>,
    ) {
        self.fill::<V, T>(
            token,
            out,
            #[inline(always)]
            |vector| {
                Rows::<I, V, TYPE> { isa: self.isa, vector }.times(self.panel.lines, self.x, token)
            },
        );
    }

    fn fill_from_floats<const V: usize, const T: usize>(
        &self,
        token: usize,
        out: &mut Window<f32>,
    ) {
        self.fill::<V, T>(
            token,
            out,
            #[inline(always)]
            |vector| self.float_tile(vector, token),
        );
    }

    #[inline(always)]
    fn fill<const V: usize, const T: usize>(
        &self,
        token: usize,
        out: &mut Window<f32>,
        tile: impl Fn(usize) -> Tile<I, V, T>,
    ) {
        self.isa.enabled(
            #[inline(always)]
            || {
                for vector in (0..2).step_by(V) {
                    let mut sums = tile(vector);
                    if const { I::BY_HALVES && T > 2 } {
                        // Of each sweep, the compiler keeps only the half that is used.
                        for (low, high) in sums.iter_mut().zip(tile(vector)) {
                            low[0] = low[0].split().0.combine(high[0].split().1);
                        }
                    }
                    for (token, sums) in (token..).zip(sums) {
                        let places = out.row(token).chunks_mut(LANES).skip(vector);
                        for (place, sums) in places.zip(sums) {
                            self.store(sums, place);
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn float_tile<const V: usize, const T: usize>(
        &self,
        vector: usize,
        token: usize,
    ) -> Tile<I, V, T> {
        let (isa, simd) = (self.isa, self.isa.simd());
        match self.panel.weight_type {
            WeightType::F16 => self.float(
                vector,
                token,
                #[inline(always)]
                |weights| isa.widen_f16(i16x16::load_array_ref(simd, weights)),
            ),
            WeightType::BF16 => self.float(
                vector,
                token,
                #[inline(always)]
                |weights| {
                    let (low, high) = i16x16::load_array_ref(simd, weights).widen();
                    (low.combine(high) << 16).bitcast()
                },
            ),
            _ => self.float(
                vector,
                token,
                #[inline(always)]
                |weights| f32x16::load_array_ref(simd, weights),
            ),
        }
    }

    #[inline(always)]
    fn float<const V: usize, const T: usize, W: bytemuck::Pod>(
        &self,
        vector: usize,
        token: usize,
        widen: impl Fn(&[W; LANES]) -> Floats<I>,
    ) -> Tile<I, V, T> {
        let columns: &[[[W; LANES]; 2]] = cast_slice(self.panel.lines);
        let x = token_rows::<_, T>(self.x.floats, self.x.columns, token, columns.len());
        let mut tile = [[f32x16::splat(self.isa.simd(), 0.0); V]; T];
        for column in 0..columns.len() {
            for v in 0..V {
                let weights = widen(&columns[column][(vector + v) % 2]);
                for t in 0..T {
                    let x = f32x16::splat(self.isa.simd(), x[t][column]);
                    tile[t][v] = self.isa.mul_add(weights, x, tile[t][v]);
                }
            }
        }
        tile
    }

    #[inline(always)]
    fn store(&self, sums: Floats<I>, place: &mut [f32]) {
        match (self.combine, place.len()) {
            (Combine::Replace, LANES) => sums.store_slice(place),
            _ => self.store_any(sums, place),
        }
    }

    /// In a tab, a copy for each sum of each tile would be most of the kernels' download.
    #[cfg_attr(target_arch = "wasm32", inline(never))]
    #[cfg_attr(not(target_arch = "wasm32"), inline(always))]
    fn store_any(&self, sums: Floats<I>, place: &mut [f32]) {
        if let Ok(place) = place.try_into() {
            return self.combine_into(sums, place);
        }
        let mut padded = [0.0; LANES];
        padded[..place.len()].copy_from_slice(place);
        self.combine_into(sums, &mut padded);
        place.copy_from_slice(&padded[..place.len()]);
    }

    #[inline(always)]
    fn combine_into(&self, sums: Floats<I>, place: &mut [f32; LANES]) {
        let old = f32x16::load_array_ref(self.isa.simd(), place);
        let new = match self.combine {
            Combine::Replace => sums,
            Combine::Add => old + sums,
            Combine::Gate => silu(old) * sums,
        };
        new.store_array(place);
    }
}

/// The first `length` items of `T` rows. Equal lengths spare the inner loops their bounds checks.
#[inline(always)]
pub fn token_rows<X, const T: usize>(
    items: &[X],
    stride: usize,
    first: usize,
    length: usize,
) -> [&[X]; T] {
    let mut rows = [&items[..0]; T];
    for (token, row) in (first..).zip(&mut rows) {
        *row = &items[token * stride..][..length];
    }
    rows
}
