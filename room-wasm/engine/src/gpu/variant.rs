//! The ways to spread a kernel's work over threads.

/// Every variant is right for any number of rows on any adapter. They differ only in speed and in
/// the order of their sums.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Variant {
    /// `matvec.wgsl`: a thread sums a row of `tiles` tiles for `tokens` tokens, and up to `slices`
    /// threads share a row. With one slice, attention is free of barriers too.
    Matvec { tiles: usize, tokens: usize, slices: usize },
    /// `matmul.wgsl`: a thread sums 8 rows for `tokens` tokens.
    Matmul { tokens: usize },
}

/// Steps are planned apart for three sizes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Size {
    One,
    Few,
    Many,
}

const fn matvec(tiles: usize, tokens: usize, slices: usize) -> Variant {
    Variant::Matvec { tiles, tokens, slices }
}

impl Variant {
    /// A step of 256 rows sends about this many to each of 256 experts.
    pub const MOST_JOB_PAIRS: usize = 8;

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

    /// An expert gets too few tokens to fill `matmul.wgsl`'s tile.
    pub fn for_experts(self) -> Self {
        match self {
            Self::Matvec { .. } => self,
            Self::Matmul { .. } => matvec(4, Self::MOST_JOB_PAIRS, 8),
        }
    }

    /// Of one thread.
    pub fn tokens(self) -> usize {
        let (Self::Matvec { tokens, .. } | Self::Matmul { tokens }) = self;
        tokens
    }

    pub fn has_barriers(self) -> bool {
        !matches!(self, Self::Matvec { slices: 1, .. })
    }

    pub fn is_for_one_row(self) -> bool {
        matches!(self, Self::Matvec { tokens: 1, .. })
    }
}

impl Size {
    pub const ALL: [Self; 3] = [Self::One, Self::Few, Self::Many];

    pub fn of(rows: usize) -> Self {
        Self::ALL.into_iter().find(|size| rows <= size.most_rows()).unwrap_or(Self::Many)
    }

    pub fn most_rows(self) -> usize {
        match self {
            Self::One => 1,
            Self::Few => 16,
            Self::Many => usize::MAX,
        }
    }

    /// The variants worth measuring, the likeliest to win first. A barrier costs a software adapter
    /// more than any sharing saves.
    pub fn candidates(self, software: bool) -> &'static [Variant] {
        match (self, software) {
            (Self::One, false) => const { &[matvec(2, 1, 32), matvec(4, 1, 16), matvec(1, 1, 32)] },
            (Self::Few, false) => const { &[matvec(2, 4, 16)] },
            (Self::Many, false) => &[Variant::Matmul { tokens: 4 }, Variant::Matmul { tokens: 8 }],
            (Self::One, true) => const { &[matvec(8, 1, 1)] },
            (Self::Few | Self::Many, true) => const { &[matvec(8, 4, 1)] },
        }
    }
}
