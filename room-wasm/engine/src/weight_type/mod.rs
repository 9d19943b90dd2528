//! How weights are stored: floats, or GGUF's blocks.

mod block;
mod format;
mod rounding;

use std::borrow::Cow;

use bytemuck::cast_slice_mut;
use fearless_simd::{Level, dispatch};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use serde::{Deserialize, Serialize};

use self::block::Block;
pub(crate) use self::block::quad_in_plain;
pub use self::format::Format;
use self::rounding::{append_q4_0, append_q8_0};
pub(crate) use self::rounding::{narrow, round_to_bytes};

/// The weights that kernels take at a time. Every matrix's rows are a multiple of it.
pub const BLOCK: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(non_camel_case_types)]
pub enum WeightType {
    F32,
    F16,
    BF16,
    Q8_0,
    Q4_0,
    Q4_1,
    Q5_0,
    Q4_K,
    Q5_K,
    Q6_K,
}

impl WeightType {
    /// In the order of their declaration.
    pub const ALL: [Self; 10] = [
        Self::F32,
        Self::F16,
        Self::BF16,
        Self::Q8_0,
        Self::Q4_0,
        Self::Q4_1,
        Self::Q5_0,
        Self::Q4_K,
        Self::Q5_K,
        Self::Q6_K,
    ];

    /// Those to which [`Self::quantize`] gives the very bytes that ggml does.
    pub const AS_GGML_ROUNDS: [Self; 5] =
        [Self::F32, Self::F16, Self::BF16, Self::Q8_0, Self::Q4_0];

    /// Floats have none.
    #[inline(always)]
    pub const fn format(self) -> Option<Format> {
        let (weights, group, bits, has_floor) = match self {
            Self::F32 | Self::F16 | Self::BF16 => return None,
            Self::Q8_0 => (32, 32, 8, false),
            Self::Q4_0 => (32, 32, 4, false),
            Self::Q4_1 => (32, 32, 4, true),
            Self::Q5_0 => (32, 32, 5, false),
            Self::Q4_K => (256, 32, 4, true),
            Self::Q5_K => (256, 32, 5, true),
            Self::Q6_K => (256, 16, 6, false),
        };
        Some(Format { weights, group, bits, has_floor })
    }

    /// The type's number in a GGUF file.
    pub fn ggml_id(self) -> u32 {
        match self {
            Self::F32 => 0,
            Self::F16 => 1,
            Self::BF16 => 30,
            Self::Q8_0 => 8,
            Self::Q4_0 => 2,
            Self::Q4_1 => 3,
            Self::Q5_0 => 6,
            Self::Q4_K => 12,
            Self::Q5_K => 13,
            Self::Q6_K => 14,
        }
    }

    pub fn is_quantized(self) -> bool {
        self.format().is_some()
    }

    /// The weights in a block, which is one for floats. A row is a whole number of blocks.
    #[inline(always)]
    pub fn block(self) -> usize {
        self.format().map_or(1, |format| format.weights)
    }

    /// The size of `weights` weights, which are whole blocks.
    #[inline(always)]
    pub fn bytes(self, weights: usize) -> usize {
        match self.format() {
            Some(format) => weights / format.weights * format.block_bytes(),
            None if self == Self::F32 => weights * 4,
            None => weights * 2,
        }
    }

    /// Where a file's block has each of its f16 scales.
    pub fn scales_in_file(self) -> impl Iterator<Item = usize> {
        let [first, _] = Block::header_in_file(self);
        (first..first + self.format().map_or(0, Format::scale_bytes)).step_by(2)
    }

    /// Whether every weight in `bytes` is finite: no float, and no scale, has an exponent of ones.
    pub fn all_finite(self, bytes: &[u8]) -> bool {
        match (self, self.format()) {
            (_, Some(format)) => {
                self.scales_in_file().all(|at| none_has(bytes, format.block_bytes(), at, 0x7c00))
            }
            (Self::F32, _) => none_has(bytes, 4, 2, 0x7f80),
            (Self::BF16, _) => none_has(bytes, 2, 0, 0x7f80),
            _ => none_has(bytes, 2, 0, 0x7c00),
        }
    }

    /// Appends `values`, whole blocks of them.
    pub fn quantize(self, values: &[f32], out: &mut Vec<u8>) {
        let blocks = values.as_chunks::<BLOCK>().0;
        out.reserve(self.bytes(values.len()));
        match self {
            Self::F32 => out.extend(values.iter().flat_map(|x| x.to_le_bytes())),
            Self::BF16 => out.extend(values.iter().flat_map(|&x| bf16::from_f32(x).to_le_bytes())),
            Self::F16 => values.chunks(HALVES).for_each(|values| append_f16(values, out)),
            Self::Q8_0 => dispatch!(Level::new(), simd => append_q8_0(simd, blocks, out)),
            Self::Q4_0 => dispatch!(Level::new(), simd => append_q4_0(simd, blocks, out)),
            _ => {
                let mut block = Block::new(self);
                for values in values.chunks_exact(self.block()) {
                    let start = out.len();
                    out.resize(start + self.bytes(values.len()), 0);
                    block.round(values);
                    block.write_file(&mut out[start..]);
                }
            }
        }
    }

    /// Fills `out`, whole blocks of it, from `bytes` as a file has them.
    pub fn dequantize(self, bytes: &[u8], out: &mut [f32]) {
        match self {
            Self::F32 => each_item(bytes, out, f32::from_le_bytes),
            Self::BF16 => {
                each_item(bytes, out, |[low, high]| f32::from_le_bytes([0, 0, low, high]))
            }
            Self::F16 => {
                let mut halves = [f16::ZERO; HALVES];
                for (bytes, out) in bytes.chunks(2 * HALVES).zip(out.chunks_mut(HALVES)) {
                    let halves = &mut halves[..out.len()];
                    cast_slice_mut(halves).copy_from_slice(&bytes[..2 * out.len()]);
                    halves.convert_to_f32_slice(out);
                }
            }
            Self::Q8_0 => {
                each_item(bytes, out.as_chunks_mut().0, |[low, high, quants @ ..]: [u8; 34]| {
                    let scale = f16::from_le_bytes([low, high]).to_f32();
                    quants.map(|quant| scale * f32::from(quant.cast_signed()))
                });
            }
            _ => self.each_block(bytes, out, Block::read_file),
        }
    }

    /// The same from blocks in the plain order of [`Format`].
    pub(crate) fn dequantize_plain(self, bytes: &[u8], out: &mut [f32]) {
        match self.format() {
            Some(Format { bits: ..8, .. }) => self.each_block(bytes, out, Block::read_plain),
            _ => self.dequantize(bytes, out),
        }
    }

    /// A file's blocks in the plain order of [`Format`].
    pub(crate) fn to_plain(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        // A copy for each type, in which every place is a constant.
        Cow::Owned(match self {
            Self::Q5_0 => Self::Q5_0.rearranged(bytes),
            Self::Q4_K => Self::Q4_K.rearranged(bytes),
            Self::Q5_K => Self::Q5_K.rearranged(bytes),
            Self::Q6_K => Self::Q6_K.rearranged(bytes),
            _ => return Cow::Borrowed(bytes),
        })
    }

    #[inline(always)]
    fn rearranged(self, bytes: &[u8]) -> Vec<u8> {
        let (mut plain, length) = (vec![0; bytes.len()], self.bytes(self.block()));
        let mut block = Block::new(self);
        for (bytes, plain) in bytes.chunks_exact(length).zip(plain.chunks_exact_mut(length)) {
            block.read_file(bytes);
            block.write_plain(plain);
        }
        plain
    }

    fn each_block(self, bytes: &[u8], out: &mut [f32], read: fn(&mut Block, &[u8])) {
        let (mut block, weights) = (Block::new(self), self.block());
        for (bytes, out) in bytes.chunks_exact(self.bytes(weights)).zip(out.chunks_mut(weights)) {
            read(&mut block, bytes);
            block.to_floats(out);
        }
    }
}

/// How many f16 are converted at a time.
const HALVES: usize = 256;

fn each_item<const N: usize, T>(bytes: &[u8], out: &mut [T], decode: impl Fn([u8; N]) -> T) {
    for (item, value) in bytes.as_chunks().0.iter().zip(out) {
        *value = decode(*item);
    }
}

/// Whether no item of `length` bytes has all these `bits` in its two bytes from `at` on.
#[inline(always)]
fn none_has(bytes: &[u8], length: usize, at: usize, bits: u16) -> bool {
    let has = |item: &[u8]| u16::from_le_bytes([item[at], item[at + 1]]) & bits == bits;
    !bytes.chunks_exact(length).fold(false, |any, item| any | has(item))
}

fn append_f16(values: &[f32], out: &mut Vec<u8>) {
    let halves = &mut [f16::ZERO; HALVES][..values.len()];
    halves.convert_from_f32_slice(values);
    out.extend_from_slice(bytemuck::cast_slice(halves));
}
