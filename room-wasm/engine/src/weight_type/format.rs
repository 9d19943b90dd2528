//! What all quantized types have in common, and the one order in which kernels read them.
//!
//! A weight is `step · (quant − zero) + floor`, where the step and the floor are those of its group.
//! In a block of 32 they are the block's f16 `d` and `m`. In a block of 256, each group has small
//! whole factors: its step is `d · factor` and its floor `−m · floor factor`.
//!
//! The plain order has the size of the file's block, and is that block in Q8_0, Q4_0 and Q4_1:
//!
//! | Field | Holds |
//! |---|---|
//! | Scales | `d`, then `m` if there is a floor |
//! | Factors, without a floor | A signed byte for each group |
//! | Factors, with a floor | A byte for each group: its factor, under bits 4 and 5 of its floor factor. Then a word with a nibble for each: bits 0 to 3 |
//! | For every 32 weights, high bits | A word for each group. Byte `b` has the bits above the fourth of weight `b` of each quad, the first quad lowest |
//! | and low bits | For each group, its first half in the low nibbles and its second half in the high ones. Q8_0 has signed bytes |

use super::BLOCK;

/// The most weights in a block.
pub const WIDE_BLOCK: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Format {
    /// In a block: 32 or 256.
    pub weights: usize,
    /// The weights that share a step: 16 or 32.
    pub group: usize,
    /// Of a quant.
    pub bits: usize,
    pub has_floor: bool,
}

// Kernels need these as constants, and an incremental build inlines nothing unasked.
impl Format {
    /// Quants are centred unless they stand on a floor.
    #[inline(always)]
    pub const fn zero(self) -> u8 {
        if self.has_floor { 0 } else { 1 << (self.bits - 1) }
    }

    #[inline(always)]
    pub const fn has_factors(self) -> bool {
        self.weights > BLOCK
    }

    #[inline(always)]
    pub const fn scale_bytes(self) -> usize {
        if self.has_floor { 4 } else { 2 }
    }

    /// Scales and factors.
    #[inline(always)]
    pub const fn header_bytes(self) -> usize {
        let factor_bits = if self.has_floor { 12 } else { 8 };
        let groups = if self.has_factors() { self.weights / self.group } else { 0 };
        self.scale_bytes() + groups * factor_bits / 8
    }

    /// The bits of a quant that lie apart from its nibble, and so the words that 32 weights' take.
    #[inline(always)]
    pub const fn high_bits(self) -> usize {
        self.bits % 4
    }

    /// Of 32 weights' high and low bits.
    #[inline(always)]
    pub const fn quant_bytes(self) -> usize {
        self.bits * BLOCK / 8
    }

    #[inline(always)]
    pub const fn block_bytes(self) -> usize {
        self.header_bytes() + self.weights / BLOCK * self.quant_bytes()
    }

    /// In each byte, as many ones as there are high bits.
    #[inline(always)]
    pub const fn high_mask(self) -> u32 {
        0x0101_0101 * ((1 << self.high_bits()) - 1)
    }
}
