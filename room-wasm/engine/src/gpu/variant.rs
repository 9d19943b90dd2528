//! The ways to spread a kernel's work over threads.

use super::repack::TILE_ROWS;

/// About one for each core of a large GPU.
const BUSY_GROUPS: usize = 128;

/// Every variant is right for any number of rows, on any adapter that has its features. Those in
/// floats differ only in speed and in the order of their sums.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Variant {
    /// `matvec.wgsl`: a thread sums a row of `tiles` tiles for `tokens` tokens, and up to `slices`
    /// threads share a row. With one slice, attention is free of barriers too.
    Matvec { tiles: usize, tokens: usize, slices: usize },
    /// `Matvec` with one slice, where four lanes load a quarter of the input each and hand it round
    /// their subgroup. A software adapter pays for a load in every lane, even at one address.
    Broadcast { tiles: usize, tokens: usize },
    /// `matmul.wgsl`: a thread sums 8 rows for `tokens` tokens.
    Matmul { tokens: usize },
    /// The input is rounded to bytes and multiplied by `dot4I8Packed`: in `matmul.wgsl`'s tiles, or
    /// for experts in `matvec.wgsl`. Matrices of floats and the head stay in floats.
    Integers,
}

/// As in [`Variant`].
#[derive(Debug, Clone, Copy)]
pub enum Shape {
    Matvec { tiles: usize, tokens: usize, slices: usize },
    Matmul { tokens: usize },
}

/// Steps are planned apart for four sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    One,
    UpToFour,
    Few,
    Many,
}

const fn matvec(tiles: usize, tokens: usize, slices: usize) -> Variant {
    Variant::Matvec { tiles, tokens, slices }
}

const fn broadcast(tiles: usize, tokens: usize) -> Variant {
    Variant::Broadcast { tiles, tokens }
}

impl Variant {
    /// A step of 256 rows sends about this many to each of 256 experts.
    pub const MOST_JOB_PAIRS: usize = 8;

    /// For full jobs, and for the narrow matrices of floats in a quantized model.
    pub const NARROW: Self = matvec(4, Self::MOST_JOB_PAIRS, 8);

    /// Every variant that some adapter may use.
    pub fn all() -> Vec<Self> {
        let lists =
            Size::ALL.into_iter().flat_map(|size| [size.candidates(false), size.candidates(true)]);
        let mut all = Vec::new();
        for variant in lists.flatten() {
            if !all.contains(variant) {
                all.push(*variant);
            }
        }
        all
    }

    /// An expert gets too few tokens to fill `matmul.wgsl`'s tile, and in a short step seldom more
    /// than two.
    pub fn for_experts(self) -> Self {
        match self {
            Self::Matvec { tokens: 2.., slices: 2.., .. } => matvec(4, 4, 16),
            Self::Matvec { .. } | Self::Broadcast { .. } | Self::Integers => self,
            Self::Matmul { .. } => Self::NARROW,
        }
    }

    /// The shape that a product's kernel has, whatever its numbers.
    pub fn shape(self, is_routed: bool) -> Shape {
        match self {
            Self::Matvec { tiles, tokens, slices } => Shape::Matvec { tiles, tokens, slices },
            Self::Broadcast { tiles, tokens } => Shape::Matvec { tiles, tokens, slices: 1 },
            Self::Matmul { tokens } => Shape::Matmul { tokens },
            Self::Integers if is_routed => Self::NARROW.shape(true),
            Self::Integers => Shape::Matmul { tokens: 4 },
        }
    }

    /// The pairs in an expert's job.
    pub fn job_pairs(self) -> usize {
        let (Shape::Matvec { tokens, .. } | Shape::Matmul { tokens }) = self.shape(true);
        tokens
    }

    /// With its sums in the order of `other`'s, where both are `matvec.wgsl`.
    pub fn summing_as(self, other: Self) -> Self {
        match (self, other) {
            (Self::Matvec { tiles, tokens, .. }, Self::Matvec { slices, .. }) => {
                matvec(tiles, tokens, slices)
            }
            _ => self,
        }
    }

    /// With fewer tiles to a workgroup, where a matrix of so many rows would leave a GPU idle.
    /// Decode times its tiles instead.
    pub fn filling(self, rows: usize) -> Self {
        match self {
            Self::Matvec { tiles, tokens: tokens @ 2.., slices: slices @ 2.. } => {
                matvec((rows / TILE_ROWS / BUSY_GROUPS).clamp(1, tiles), tokens, slices)
            }
            _ => self,
        }
    }

    /// The steps that it is a real GPU's first choice for.
    pub fn size(self) -> Size {
        match self.shape(false) {
            Shape::Matvec { tokens: 1, .. } => Size::One,
            Shape::Matvec { tokens: ..=4, .. } => Size::UpToFour,
            Shape::Matvec { .. } => Size::Few,
            Shape::Matmul { .. } => Size::Many,
        }
    }

    pub fn has_barriers(self) -> bool {
        !matches!(self.shape(false), Shape::Matvec { slices: 1, .. })
    }

    pub fn is_for_one_row(self) -> bool {
        self.size() == Size::One
    }
}

impl Size {
    pub const ALL: [Self; 4] = [Self::One, Self::UpToFour, Self::Few, Self::Many];

    pub fn of(rows: usize) -> Self {
        Self::ALL.into_iter().find(|size| rows <= size.most_rows()).unwrap_or(Self::Many)
    }

    pub fn most_rows(self) -> usize {
        match self {
            Self::One => 1,
            Self::UpToFour => 4,
            Self::Few => 16,
            Self::Many => usize::MAX,
        }
    }

    /// The variants worth measuring, the likeliest to win first. A barrier costs a software adapter
    /// more than any sharing saves.
    pub fn candidates(self, software: bool) -> &'static [Variant] {
        match (self, software) {
            (Self::One, false) => const { &[matvec(2, 1, 32), matvec(4, 1, 16), matvec(1, 1, 32)] },
            (Self::UpToFour, false) => const { &[matvec(4, 4, 32)] },
            (Self::Few, false) => const { &[matvec(4, 8, 32), matvec(4, 4, 32)] },
            (Self::Many, false) => {
                &[Variant::Matmul { tokens: 4 }, Variant::Integers, Variant::Matmul { tokens: 8 }]
            }
            (Self::One, true) => const { &[broadcast(8, 1), matvec(8, 1, 1)] },
            (_, true) => const { &[broadcast(8, 4), matvec(8, 4, 1)] },
        }
    }
}
