//! The input of a matrix product: floats for float weights, bytes for quantized ones.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;

use super::isa::Isa;
use super::window::Window;
use crate::weight_type::{BLOCK, narrow, round_to_bytes};

/// Rows that one thread prepares at a time.
pub const ROWS_PER_TASK: usize = 8;
/// The most words that a [`Block`] takes on any instruction set.
pub const BLOCK_WORDS: usize = 30;

/// 32 activations as bytes.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Block<Quads> {
    pub quads: Quads,
    pub scale: f32,
    /// Of the activations that the bytes stand for.
    pub sum: f32,
    /// The bytes' sum times −8 and times −128, and each half's times −32.
    offsets: [i32; 4],
}

impl<Quads> Block<Quads> {
    /// What cancels the zero of centred quants of `bits` bits in a dot product with `group`.
    #[inline(always)]
    pub fn offset(&self, bits: usize, group: usize) -> i32 {
        match bits {
            4 => self.offsets[0],
            5 => self.offsets[0].wrapping_mul(2),
            6 => self.offsets[2 + group],
            _ => self.offsets[1],
        }
    }
}

// SAFETY: quads are whole 32-bit words like the other fields, so there is no padding.
unsafe impl<Quads: Pod> Pod for Block<Quads> {}

/// `[tokens, columns]`
#[derive(Clone, Copy)]
pub struct Activations<'a, I: Isa> {
    pub floats: &'a [f32],
    /// Empty unless quantized.
    pub blocks: &'a [Block<I::Quads>],
    pub columns: usize,
}

impl<'a, I: Isa> Activations<'a, I> {
    pub fn floats(floats: &'a [f32], columns: usize) -> Self {
        Self { floats, blocks: &[], columns }
    }

    /// All but the first `tokens`.
    pub fn skip(self, tokens: usize) -> Self {
        let blocks = self.blocks.get(tokens * self.columns / BLOCK..).unwrap_or_default();
        Self { floats: &self.floats[tokens * self.columns..], blocks, ..self }
    }

    /// Adds the bytes, which are kept in `words`.
    pub fn quantized(self, isa: I, words: &'a mut [u32]) -> Self {
        let (floats, across) = (self.floats.as_chunks().0, self.columns / BLOCK);
        let words = &mut words[..floats.len() * size_of::<Block<I::Quads>>() / size_of::<u32>()];
        let blocks = bytemuck::cast_slice_mut(words);
        let window = Window::new(blocks, floats.len() / across, across);
        window.in_parallel([ROWS_PER_TASK, across], |[first, _], mut part| {
            for row in 0..part.rows() {
                quantize(isa, &floats[(first + row) * across..], part.row(row));
            }
        });
        Self { blocks, ..self }
    }
}

fn quantize<I: Isa>(isa: I, floats: &[[f32; BLOCK]], out: &mut [Block<I::Quads>]) {
    isa.simd().vectorize(
        #[inline(always)]
        || {
            for (floats, out) in floats.iter().zip(out) {
                let (scale, [low, high]) = round_to_bytes(isa.simd(), floats);
                let halves = [low.reduce_sum(), high.reduce_sum()];
                let sum = halves[0].wrapping_add(halves[1]);
                let offsets = [(sum, -8), (sum, -128), (halves[0], -32), (halves[1], -32)];
                let offsets = offsets.map(|(sum, zero)| sum.wrapping_mul(zero));
                let quads = I::quads(narrow([low, high]));
                *out = Block { quads, scale, sum: scale * sum as f32, offsets };
            }
        },
    );
}
