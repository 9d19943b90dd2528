//! One panel times any number of tokens, for every weight type and instruction set.
//!
//! Each sum is taken in the same order whatever tile it falls in, so a token's result does not
//! depend on how many tokens share its step, nor on the number of threads.

// A tile is indexed by constant ranges, which unroll, so that it lives in registers.
#![allow(clippy::needless_range_loop)]

use bytemuck::{cast_ref, cast_slice};
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x16, i32x16};

use super::activations::{Activations, Block};
use super::isa::{Floats, Ints, Isa, LANES};
use super::math::silu;
use super::panels::{Line, Panel};
use super::window::Window;
use crate::graph::WeightType;
use crate::weight_type::BLOCK;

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
        token += match (I::TILE, out.rows() - token) {
            ([2, 6], 6..) => product.tiles::<2, 6>(token, &mut out),
            ([2, 6], 3..) => product.tiles::<2, 3>(token, &mut out),
            ([2, 6], 2) => product.tiles::<2, 2>(token, &mut out),
            ([1, 4], 4..) => product.tiles::<1, 4>(token, &mut out),
            ([1, 4], 3) => product.tiles::<1, 3>(token, &mut out),
            ([1, _], 2..) => product.tiles::<1, 2>(token, &mut out),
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
type Tile<I, const V: usize, const T: usize> = [[Floats<I>; V]; T];

impl<I: Isa> Product<'_, I> {
    /// The whole panel for `T` tokens. Returns `T`.
    fn tiles<const V: usize, const T: usize>(&self, token: usize, out: &mut Window<f32>) -> usize {
        self.isa.simd().vectorize(
            #[inline(always)]
            || {
                for vector in (0..2).step_by(V) {
                    let tile = self.tile::<V, T>(vector, token);
                    for (token, sums) in (token..).zip(tile) {
                        let places = out.row(token).chunks_mut(LANES).skip(vector);
                        for (place, sums) in places.zip(sums) {
                            self.store(sums, place);
                        }
                    }
                }
            },
        );
        T
    }

    #[inline(always)]
    fn tile<const V: usize, const T: usize>(&self, vector: usize, token: usize) -> Tile<I, V, T> {
        let (isa, simd) = (self.isa, self.isa.simd());
        match self.panel.weight_type {
            WeightType::Q8_0 => self.quantized::<V, T, 8>(vector, token),
            WeightType::Q4_0 => self.quantized::<V, T, 4>(vector, token),
            WeightType::F32 => self.float(
                vector,
                token,
                #[inline(always)]
                |weights| f32x16::load_array_ref(simd, weights),
            ),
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
                    tile[t][v] = weights.mul_add(x[t][column], tile[t][v]);
                }
            }
        }
        tile
    }

    /// A block of the panel is a line of scales, then `2 · BITS` lines of quads.
    #[inline(always)]
    fn quantized<const V: usize, const T: usize, const BITS: u8>(
        &self,
        vector: usize,
        token: usize,
    ) -> Tile<I, V, T> {
        let (isa, simd) = (self.isa, self.isa.simd());
        let length = 1 + 2 * usize::from(BITS);
        let blocks = self.panel.lines.len() / length;
        let x = token_rows::<_, T>(self.x.blocks, self.x.columns / BLOCK, token, blocks);
        let mut tile = [[f32x16::splat(simd, 0.0); V]; T];
        for block in 0..blocks {
            let lines = &self.panel.lines[block * length..][..length];
            let x: [_; T] = std::array::from_fn(|t| &x[t][block]);
            let sums = self.dot_block::<V, T, BITS>(&lines[1..], vector, x);
            let scales: &[[i16; LANES]; 2] = cast_ref(&lines[0]);
            for v in 0..V {
                let scales = isa.widen_f16(i16x16::load_array_ref(simd, &scales[(vector + v) % 2]));
                for t in 0..T {
                    let sum: Floats<I> = isa.total::<BITS>(sums[t][v]).to_float();
                    tile[t][v] = sum.mul_add(scales * x[t].scale, tile[t][v]);
                }
            }
        }
        tile
    }

    #[inline(always)]
    fn dot_block<const V: usize, const T: usize, const BITS: u8>(
        &self,
        lines: &[Line],
        vector: usize,
        x: [&Block<I::Quads>; T],
    ) -> [[Ints<I>; V]; T] {
        let (isa, simd) = (self.isa, self.isa.simd());
        let mut sums = [[i32x16::splat(simd, 0); V]; T];
        for t in 0..T {
            sums[t] = [isa.start::<BITS>(x[t]); V];
        }
        for quad in 0..usize::from(BITS) {
            for v in 0..V {
                let packed =
                    i32x16::load_array_ref(simd, cast_ref(&lines[2 * quad + (vector + v) % 2]));
                let [low, high] =
                    if BITS == 4 { isa.nibbles(packed) } else { [isa.bytes(packed); 2] };
                for t in 0..T {
                    sums[t][v] = isa.dot::<BITS>(sums[t][v], low, &x[t].quads, quad);
                    if BITS == 4 {
                        sums[t][v] = isa.dot::<BITS>(sums[t][v], high, &x[t].quads, quad + 4);
                    }
                }
            }
        }
        sums
    }

    #[inline(always)]
    fn store(&self, sums: Floats<I>, place: &mut [f32]) {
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
fn token_rows<X, const T: usize>(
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
