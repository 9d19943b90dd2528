//! A tile of a quantized panel times bytes: one kernel, which each type's [`Format`] shapes.

// A tile is indexed by constant ranges, which unroll, so that it lives in registers.
#![allow(clippy::needless_range_loop)]

use bytemuck::cast_ref;
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x16, i32x16};

use super::activations::{Activations, Block};
use super::isa::{Floats, Ints, Isa, LANES, split_nibbles};
use super::matmul::{Tile, token_rows};
use super::panels::Line;
use crate::weight_type::{BLOCK, Format, WeightType, quad_in_plain};

/// `V` vectors of rows from `vector` on, in the type `WeightType::ALL[TYPE]`.
#[derive(Clone, Copy)]
pub struct Rows<I, const V: usize, const TYPE: usize> {
    pub isa: I,
    pub vector: usize,
}

impl<I: Isa, const V: usize, const TYPE: usize> Rows<I, V, TYPE> {
    const FORMAT: Format = WeightType::ALL[TYPE].format().expect("a quantized type");
    /// Each takes the bytes of 32 activations.
    const RUNS: usize = Self::FORMAT.weights / BLOCK;
    /// Of a group. Each has a quad of bytes, or the nibbles of a quad in each half of the group.
    const WORDS: usize = Self::FORMAT.group * (Self::FORMAT.bits / 4) / 8;

    /// A line holds two bytes of each row, so a block has half as many lines as bytes.
    #[inline(always)]
    pub fn times<const T: usize>(
        self,
        lines: &[Line],
        x: Activations<I>,
        token: usize,
    ) -> Tile<I, V, T> {
        let length = const { Self::FORMAT.block_bytes() / 2 };
        let (blocks, run_length) = (lines.len() / length, const { Self::FORMAT.quant_bytes() / 2 });
        let x = token_rows::<_, T>(x.blocks, x.columns / BLOCK, token, blocks * Self::RUNS);
        let mut tile = [[f32x16::splat(self.isa.simd(), 0.0); V]; T];
        for block in 0..blocks {
            let lines = &lines[block * length..][..length];
            let (header, runs) = lines.split_at(const { Self::FORMAT.header_bytes() / 2 });
            let scales = self.scales(header);
            for run in 0..Self::RUNS {
                let lines = &runs[run * run_length..][..run_length];
                let mut inputs = [&x[0][block * Self::RUNS + run]; T];
                for t in 1..T {
                    inputs[t] = &x[t][block * Self::RUNS + run];
                }
                self.add_group::<T, 0>(&mut tile, header, scales, run, lines, inputs);
                if const { Self::FORMAT.group < BLOCK } {
                    self.add_group::<T, 1>(&mut tile, header, scales, run, lines, inputs);
                }
            }
        }
        tile
    }

    /// Adds the products of group `GROUP` of a run of 32 weights.
    #[inline(always)]
    fn add_group<const T: usize, const GROUP: usize>(
        self,
        tile: &mut Tile<I, V, T>,
        header: &[Line],
        scales: [[Floats<I>; 2]; V],
        run: usize,
        lines: &[Line],
        x: [&Block<I::Quads>; T],
    ) {
        let (sums, group) = (self.dot::<T, GROUP>(lines, x), run * BLOCK / Self::FORMAT.group);
        for v in 0..V {
            let [step, floor] = self.step_and_floor(header, scales[v], v, group + GROUP);
            for t in 0..T {
                let sum: Floats<I> = self.isa.total(Self::FORMAT.bits, sums[t][v]).to_float();
                tile[t][v] = self.isa.mul_add(sum, step * x[t].scale, tile[t][v]);
                if const { Self::FORMAT.has_floor } {
                    let sum = f32x16::splat(self.isa.simd(), x[t].sum);
                    tile[t][v] = self.isa.mul_add(floor, sum, tile[t][v]);
                }
            }
        }
    }

    /// Each vector's `d` and `m`. Without a floor the second is of no use.
    #[inline(always)]
    fn scales(self, header: &[Line]) -> [[Floats<I>; 2]; V] {
        let mut scales = [[f32x16::splat(self.isa.simd(), 0.0); 2]; V];
        for v in 0..V {
            for side in 0..const { Self::FORMAT.scale_bytes() / 2 } {
                let halves: &[[i16; LANES]; 2] = cast_ref(&header[side]);
                let halves =
                    i16x16::load_array_ref(self.isa.simd(), &halves[(self.vector + v) % 2]);
                scales[v][side] = self.isa.widen_f16(halves);
            }
        }
        scales
    }

    #[inline(always)]
    fn step_and_floor(
        self,
        header: &[Line],
        [d, m]: [Floats<I>; 2],
        v: usize,
        group: usize,
    ) -> [Floats<I>; 2] {
        if const { !Self::FORMAT.has_factors() } {
            return [d, m];
        }
        let factors = &header[const { Self::FORMAT.scale_bytes() / 2 }..];
        let (bytes, place) = (self.word(factors, group / 4, v), 8 * (group % 4) as u32);
        if const { !Self::FORMAT.has_floor } {
            let factor: Floats<I> = ((bytes << (24 - place)) >> 24).to_float();
            return [d * factor, m];
        }
        let (byte, nibble) = (bytes >> place, self.word(factors, 2, v) >> (4 * group as u32));
        let factor: Floats<I> = (byte & 63).to_float();
        let floor_factor: Floats<I> = (((byte >> 2) & 48) | (nibble & 15)).to_float();
        [d * factor, -m * floor_factor]
    }

    #[inline(always)]
    fn dot<const T: usize, const GROUP: usize>(
        self,
        lines: &[Line],
        x: [&Block<I::Quads>; T],
    ) -> [[Ints<I>; V]; T] {
        let (isa, bits) = (self.isa, Self::FORMAT.bits);
        let mut sums = [[i32x16::splat(isa.simd(), 0); V]; T];
        if const { !Self::FORMAT.has_floor } {
            for t in 0..T {
                sums[t] = [isa.start(bits, x[t].offset(bits, GROUP)); V];
            }
        }
        if const { Self::FORMAT.bits == 8 } {
            for quad in 0..Self::WORDS {
                if quad > 0 && quad % 2 == 0 && isa.stops_at(quad) {
                    break;
                }
                self.add_word(&mut sums, lines, x, quad);
            }
            return sums;
        }
        // With nibbles the loop is too large for the compiler to unroll, and three times slower.
        let first = GROUP * 2 * Self::WORDS;
        self.add_word(&mut sums, lines, x, first);
        self.add_word(&mut sums, lines, x, first + 1);
        if const { Self::WORDS == 4 } && !isa.stops_at(2) {
            self.add_word(&mut sums, lines, x, first + 2);
            self.add_word(&mut sums, lines, x, first + 3);
        }
        sums
    }

    /// Adds the products of the word that holds `quad`.
    #[inline(always)]
    fn add_word<const T: usize>(
        self,
        sums: &mut [[Ints<I>; V]; T],
        lines: &[Line],
        x: [&Block<I::Quads>; T],
        quad: usize,
    ) {
        let (isa, bits) = (self.isa, Self::FORMAT.bits);
        for v in 0..V {
            let [first, second] = self.weights(lines, v, quad);
            for t in 0..T {
                sums[t][v] = isa.dot(bits, sums[t][v], first, &x[t].quads, quad);
                if const { Self::FORMAT.bits < 8 } {
                    sums[t][v] = isa.dot(bits, sums[t][v], second, &x[t].quads, quad + Self::WORDS);
                }
            }
        }
    }

    /// A quad and the one that shares its word, or twice one that fills it.
    #[inline(always)]
    fn weights(self, lines: &[Line], v: usize, quad: usize) -> [I::Weights; 2] {
        if const { Self::FORMAT.bits == 8 } {
            return [self.isa.bytes(self.word(lines, quad, v)); 2];
        }
        let [(low, _), (high, first_bit)] = quad_in_plain(Self::FORMAT, quad);
        let packed = self.word(lines, low / 4, v);
        if const { Self::FORMAT.bits == 4 } {
            return self.isa.nibbles(packed);
        }
        let [_, (_, second_bit)] = quad_in_plain(Self::FORMAT, quad + Self::WORDS);
        let ([first, second], high) = (split_nibbles(packed), self.word(lines, high / 4, v));
        let mask = const { (Self::FORMAT.high_mask() << 4).cast_signed() };
        // The first half's high bits lie in the low nibbles, and the second's in the high ones.
        let first = first | ((high << (4 - first_bit as u32)) & mask);
        let second = second | ((high >> (second_bit as u32 - 4)) & mask);
        [self.isa.unsigned(first), self.isa.unsigned(second)]
    }

    /// Word `index` of each row of a vector.
    #[inline(always)]
    fn word(self, lines: &[Line], index: usize, v: usize) -> Ints<I> {
        i32x16::load_array_ref(self.isa.simd(), cast_ref(&lines[2 * index + (self.vector + v) % 2]))
    }
}
