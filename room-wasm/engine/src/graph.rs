//! The small set of operations that an architecture is written in and an executor implements.
//!
//! An architecture describes its forward pass once, as a [`Graph`]. An executor allocates all that
//! the graph needs when it is given it, and then runs it for each [`Step`].

use pooled_protocol::pass::{Pick, Picked};
use pooled_protocol::problem::{Code, Problem};

pub use crate::weight_type::WeightType;

pub const MAX_HEAD_SIZE: usize = 256;

/// A range of layers, and optionally the model's two ends.
#[derive(Debug, Clone, Default)]
pub struct Graph {
    /// Each [`Tensor`]'s width. A tensor is `[rows of the step, width]` in f32.
    pub tensors: Vec<usize>,
    pub matrices: Vec<MatrixShape>,
    /// Each [`Vector`]'s length.
    pub vectors: Vec<usize>,
    pub ops: Vec<Op>,
    /// Where a step's rows enter, and where they leave. A model's residual stream is both.
    pub input: Tensor,
    pub output: Tensor,
    /// `[vocabulary, width]`
    pub embedding: Option<Matrix>,
    pub head: Option<Head>,
}

/// An index into [`Graph::tensors`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tensor(pub usize);

/// An index into [`Graph::matrices`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Matrix(pub usize);

/// An index into [`Graph::vectors`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Vector(pub usize);

/// `[rows, columns]`, so `y = W x` has `rows` values. `columns` is a multiple of 32.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MatrixShape {
    pub rows: usize,
    pub columns: usize,
    pub weight_type: WeightType,
}

/// `N(x) = weight ⊙ x / sqrt(mean(x²) + epsilon)`
#[derive(Debug, Clone, Copy)]
pub struct Norm {
    pub weight: Vector,
    pub epsilon: f32,
}

/// Operations are as coarse as the kernels that can be fused for them.
#[derive(Debug, Clone)]
pub enum Op {
    /// `out = [W₀; W₁; …] · N(x)`. The matrices may differ in type.
    Project {
        x: Tensor,
        norm: Norm,
        weights: Vec<Matrix>,
        out: Tensor,
    },
    /// `onto += W · x`
    ProjectAdd {
        x: Tensor,
        weight: Matrix,
        onto: Tensor,
    },
    /// `out = silu(gate · N(x)) ⊙ (up · N(x))`
    SwiGlu {
        x: Tensor,
        norm: Norm,
        gate: Matrix,
        up: Matrix,
        out: Tensor,
    },
    Attend(Attention),
}

/// Causal attention. Each has an f16 KV cache of its own, which it extends by the step's rows.
#[derive(Debug, Clone)]
pub struct Attention {
    /// `[rows, (heads + 2 · kv_heads) · head_size]`: queries, keys, values. It may be overwritten.
    pub qkv: Tensor,
    /// Query head `h` reads KV head `h / (heads / kv_heads)`.
    pub heads: usize,
    pub kv_heads: usize,
    /// A multiple of 32, at most 256.
    pub head_size: usize,
    /// Over each query head and each key head, before the rotation.
    pub qk_norm: Option<[Norm; 2]>,
    pub rope: Rope,
    /// `[rows, heads · head_size]`
    pub out: Tensor,
}

/// Rotates pair `j < size / 2` of a head by `position · base^(−2j / size)`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rope {
    pub base: f32,
    /// At most the head's size; the rest of a head is left as it is.
    pub size: usize,
    pub pairs: Pairs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pairs {
    /// `(2j, 2j + 1)`
    Adjacent,
    /// `(j, j + size / 2)`
    Halves,
}

/// `logits = weight · N(x)`, for the last row of the graph's output. `weight` may be the embedding.
#[derive(Debug, Clone, Copy)]
pub struct Head {
    pub norm: Norm,
    pub weight: Matrix,
}

/// What an executor allocates for.
#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// Positions in each KV cache.
    pub context: usize,
    /// Rows in one step.
    pub rows: usize,
}

/// One run of a graph. The stage has checked it against the graph and the capacity.
#[derive(Debug, Clone, Copy)]
pub struct Step<'a> {
    /// The first row's position. Caches are written from here on and read up to each row.
    pub pos: usize,
    /// Made in order, before the rows are run.
    pub copies: &'a [PageCopy],
    pub input: Input<'a>,
    pub want: Wanted<'a>,
}

/// Between a slot and one page of all the graph's caches.
#[derive(Debug, Clone, Copy)]
pub struct PageCopy {
    pub page: usize,
    pub slot: usize,
    pub direction: Direction,
}

#[derive(Debug, Clone, Copy)]
pub enum Direction {
    Save,
    Restore,
}

#[derive(Debug, Clone, Copy)]
pub enum Input<'a> {
    /// Embedded, then through the ops.
    Tokens(&'a [u32]),
    /// `[rows, width]`, through the ops.
    Rows(&'a [f32]),
    /// One row, past the ops and straight to the head: a pass that has been round the ring.
    HeadRow(&'a [f32]),
}

#[derive(Debug, Clone, Copy)]
pub enum Wanted<'a> {
    Nothing,
    /// Every row of the graph's output.
    Rows,
    Logits,
    Token(&'a Pick),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Output {
    Nothing,
    /// Rows or logits, as wanted.
    Values(Vec<f32>),
    Token(Picked),
}

pub trait Executor {
    /// Stores whole rows, from `first_row` on, given as GGUF lays them out. Each matrix's rows
    /// arrive in order.
    async fn write_rows(
        &mut self,
        matrix: Matrix,
        first_row: usize,
        bytes: &[u8],
    ) -> Result<(), Problem>;

    fn write_vector(&mut self, vector: Vector, values: &[f32]);

    /// Called once, after the last weight and before the first step.
    async fn finish_loading(&mut self) -> Result<(), Problem>;

    /// Allocates all these slots or none, in place of any earlier ones.
    async fn allocate_slots(&mut self, count: usize) -> Result<(), Problem>;

    /// Returns when the work is done. Logits that are not finite are an error, never a token.
    async fn step(&mut self, step: Step<'_>) -> Result<Output, Problem>;
}

impl Graph {
    pub fn attentions(&self) -> impl Iterator<Item = &Attention> {
        self.ops.iter().filter_map(|op| if let Op::Attend(op) = op { Some(op) } else { None })
    }

    /// One position's keys and values, in all the caches.
    pub fn position_bytes(&self) -> u64 {
        self.attentions().map(|op| 2 * op.position_bytes() as u64).sum()
    }
}

impl Attention {
    /// One position's keys, or its values, in f16.
    pub fn position_bytes(&self) -> usize {
        2 * self.kv_heads * self.head_size
    }
}

impl MatrixShape {
    /// As GGUF stores it.
    pub fn bytes(&self) -> u64 {
        self.rows as u64 * self.weight_type.bytes(self.columns) as u64
    }
}

impl Rope {
    /// `[positions, size / 2]` of `[cos, sin]`. Angles reach 65,535 radians, where neither f32 nor
    /// WGSL's `sin` is exact enough.
    pub fn table(&self, positions: std::ops::Range<usize>) -> Vec<[f32; 2]> {
        self.turns(positions).collect()
    }

    /// The entries of [`Self::table`], one by one.
    pub fn turns(&self, positions: std::ops::Range<usize>) -> impl Iterator<Item = [f32; 2]> {
        let (pairs, mut speeds) = (self.size / 2, [0.0; MAX_HEAD_SIZE / 2]);
        for (pair, speed) in speeds[..pairs].iter_mut().enumerate() {
            *speed = f64::from(self.base).powf(-2.0 * pair as f64 / self.size as f64);
        }
        let angles = positions.flat_map(move |at| (0..pairs).map(move |j| at as f64 * speeds[j]));
        angles.map(f64::sin_cos).map(|(sin, cos)| [cos as f32, sin as f32])
    }
}

/// Has no early exit, so that it is vectorized.
pub fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |finite, value| finite & value.is_finite())
}

/// Every executor's answer to logits that are not finite.
pub(crate) fn bad_logits() -> Problem {
    let message = "The model gave numbers that are not finite: \
                   its file may be damaged, so download it again.";
    Problem::new(Code::BadNumbers, message)
}

/// Every executor's answer to a pick that allows nothing.
pub(crate) fn no_token() -> Problem {
    let message = "No token can be chosen: loosen the request's output format or `logit_bias`.";
    Problem::new(Code::BadRequest, message)
}
