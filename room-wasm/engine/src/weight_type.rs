//! How weights are stored: GGUF's blocks.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum WeightType {
    F32,
    F16,
    BF16,
    /// An f16 scale `d` and 32 signed bytes `q`: `d · q`.
    Q8_0,
    /// An f16 scale `d` and 16 bytes, whose low nibbles come first: `d · (nibble − 8)`.
    Q4_0,
}

impl WeightType {
    pub const ALL: [Self; 5] = [Self::F32, Self::F16, Self::BF16, Self::Q8_0, Self::Q4_0];

    /// The size of `weights` weights, a multiple of 32.
    pub fn bytes(self, weights: usize) -> usize {
        let per_32 = match self {
            Self::F32 => 128,
            Self::F16 | Self::BF16 => 64,
            Self::Q8_0 => 34,
            Self::Q4_0 => 18,
        };
        weights / 32 * per_32
    }
}
