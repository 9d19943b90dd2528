//! The small set of operations that an architecture is written in and an executor implements.
//!
//! An architecture describes its forward pass once, as a [`Graph`]. An executor allocates all that
//! the graph needs when it is given it, and then runs it for each [`Step`].

use std::ops::Range;

use pooled_protocol::pass::{MAX_DRAFTS, Pick, Picked};
use pooled_protocol::problem::{Code, Problem};
use serde::{Deserialize, Serialize};

pub use crate::weight_type::WeightType;

pub const MAX_HEAD_SIZE: usize = 256;
pub const MAX_STATE_SIZE: usize = 128;
pub const MAX_TAPS: usize = 4;
pub const MAX_EXPERTS: usize = 512;
pub const MAX_USED_EXPERTS: usize = 16;

/// A range of layers, and optionally the model's two ends.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Graph {
    /// Each [`Tensor`]'s width. A tensor is `[rows of the step, width]` in f32.
    pub tensors: Vec<usize>,
    pub matrices: Vec<MatrixShape>,
    /// Each [`Vector`]'s length.
    pub vectors: Vec<usize>,
    /// The trunk's, and then the draft layer's.
    pub ops: Vec<Op>,
    /// Where a step's rows enter, and where they leave. A model's residual stream is both.
    pub input: Tensor,
    pub output: Tensor,
    /// `[vocabulary, width]`
    pub embedding: Option<Matrix>,
    pub head: Option<Head>,
    /// Only a graph with both ends has one.
    pub draft: Option<Draft>,
}

/// An index into [`Graph::tensors`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tensor(pub usize);

/// An index into [`Graph::matrices`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matrix(pub usize);

/// An index into [`Graph::vectors`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vector(pub usize);

/// `[rows, columns]`, so `y = W x` has `rows` values. `columns` is a multiple of 32.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct MatrixShape {
    pub rows: usize,
    pub columns: usize,
    pub weight_type: WeightType,
}

/// `N(x) = weight ⊙ x / sqrt(mean(x²) + epsilon)`
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Norm {
    pub weight: Vector,
    pub epsilon: f32,
}

/// Operations are as coarse as the kernels that can be fused for them.
#[derive(Debug, Clone, Serialize, Deserialize)]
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
    DeltaNet(DeltaNet),
    Experts(Experts),
}

/// Causal attention. Each has an f16 KV cache of its own, which it extends by the step's rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attention {
    /// `[rows, qkv_width()]`: queries, keys, values. It may be overwritten.
    pub qkv: Tensor,
    /// Query head `h` reads KV head `h / (heads / kv_heads)`.
    pub heads: usize,
    pub kv_heads: usize,
    /// A multiple of 32, at most 256.
    pub head_size: usize,
    /// Over each query head and each key head, before the rotation.
    pub qk_norm: Option<[Norm; 2]>,
    pub rope: Rope,
    /// Each query head is followed by its gate, and its result is multiplied by `σ(gate)`.
    pub gated: bool,
    /// `[rows, heads · head_size]`
    pub out: Tensor,
}

/// The gated delta rule (Yang et al., 2024, "Gated Delta Networks"). Each has a recurrent state of
/// its own, in f32: the last `taps − 1` rows of `p`, and a square matrix `S` for each value head.
/// A step at position 0 starts it from zero.
///
/// ```text
/// q, k, v = silu(Σᵢ conv[:, i] ⊙ p[t − taps + 1 + i]), in heads
/// q, k   /= sqrt(Σ x² + norm.epsilon), in each head
/// for value head h, with the q and k of head h mod key_heads:
///     S   = exp(a[h] · softplus(alpha[h] + dt_bias[h])) · S
///     S  += k · (σ(beta[h]) · (v − Sᵀk))ᵀ
///     out = N(Sᵀq / sqrt(head_size)) ⊙ silu(z)
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DeltaNet {
    /// `[rows, projected_width()]`: `p`, `z`, `beta`, `alpha`. It may be overwritten.
    pub projected: Tensor,
    pub key_heads: usize,
    /// A multiple of `key_heads`.
    pub value_heads: usize,
    /// A multiple of 32, at most [`MAX_STATE_SIZE`].
    pub head_size: usize,
    /// From 2 to [`MAX_TAPS`].
    pub taps: usize,
    /// `[channels(), taps]`
    pub conv: Vector,
    /// `[value_heads]`, negative.
    pub a: Vector,
    /// `[value_heads]`
    pub dt_bias: Vector,
    /// Over each value head.
    pub norm: Norm,
    /// `[rows, value_heads · head_size]`
    pub out: Tensor,
}

/// A sparse mixture of SwiGLU networks, and one more that every row takes. With `u = N(x)`:
///
/// ```text
/// chosen = the `used` largest of router · u; a tie goes to the lower index
/// x += Σ softmax over the chosen(router · u)[e] · Ffnₑ(u) + σ(shared_router · u) · Ffn_shared(u)
/// ```
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Experts {
    pub x: Tensor,
    pub norm: Norm,
    /// `[count, width]`
    pub router: Matrix,
    /// At most [`MAX_EXPERTS`].
    pub count: usize,
    /// At most [`MAX_USED_EXPERTS`].
    pub used: usize,
    /// `[count · hidden, width]`, one expert after another. `hidden` is a multiple of 32.
    pub gate: Matrix,
    /// Like `gate`, though its type may differ.
    pub up: Matrix,
    /// `[count · width, hidden]`
    pub down: Matrix,
    /// `[width]`
    pub shared_router: Vector,
    /// Gate, up and down. Its hidden width may differ from the experts'.
    pub shared: [Matrix; 3],
}

/// Rotates pair `j < size / 2` of a head by `position · base^(−2j / size)`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Rope {
    pub base: f32,
    /// At most the head's size; the rest of a head is left as it is.
    pub size: usize,
    pub pairs: Pairs,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pairs {
    /// `(2j, 2j + 1)`
    Adjacent,
    /// `(j, j + size / 2)`
    Halves,
}

/// `logits = weight · N(x)`, for the last rows of the graph's output. `weight` may be the embedding.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Head {
    pub norm: Norm,
    pub weight: Matrix,
}

/// The layer that guesses the token after the next (multi-token prediction). With `h` the trunk's
/// output under the head's norm, and zeros before position 0, position `t` computes:
///
/// ```text
/// joined = [token_norm(embedding[tokenₜ]); hidden_norm(hₜ₋₁)];  x = 0
/// the draft layer's ops, the first of which adds a product of `joined` onto `x`
/// h′ = norm(x);  logits = the first `vocabulary` rows of head.weight · h′
/// ```
///
/// Every step ends by doing so for its own rows, as far as the write to this layer's KV cache. The
/// last `h` belongs to the recurrent state: checkpoints hold it, and rejected rows give it back.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Draft {
    pub token_norm: Norm,
    pub hidden_norm: Norm,
    /// `[rows, 2 · width]`
    pub joined: Tensor,
    /// `[rows, width]`
    pub x: Tensor,
    /// Its ops are [`Graph::ops`] from here on. One is an [`Op::Attend`], and none a [`DeltaNet`].
    pub first_op: usize,
    pub norm: Norm,
    pub vocabulary: usize,
    /// The trunk ends on another device, so a step leaves that work to its [`Input::Returned`].
    pub on_return: bool,
}

/// What an executor allocates for.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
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
    /// How many of the last step's `drafts` recurrent state gives back, before anything else.
    pub rejected: usize,
    /// How many of the last rows the next step may reject. Fewer than the rows, and at most
    /// `MAX_DRAFTS`. After a step that fails, the next starts at position 0 or restores a checkpoint.
    pub drafts: usize,
    /// Made in order, before the rows are run.
    pub copies: &'a [PageCopy],
    /// Made in order, before the rows are run.
    pub state_copies: &'a [StateCopy],
    pub input: Input<'a>,
    pub want: Wanted<'a>,
}

/// A run of the [`Draft`] layer alone, once for each pick: first on `token` and the trunk's `h`, then
/// on each guess and its `h′`. It writes that layer's cache from `pos` on, and nothing else.
#[derive(Debug, Clone, Copy)]
pub struct DraftStep<'a> {
    pub pos: usize,
    /// As the next [`Step`] will say again.
    pub rejected: usize,
    pub token: u32,
    /// One at least. None asks for log-probabilities, or reaches past the draft's vocabulary.
    pub picks: &'a [Pick],
}

/// Between a slot and one page of all the graph's caches.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct PageCopy {
    pub page: usize,
    pub slot: usize,
    pub direction: Direction,
}

/// Between a checkpoint and all the graph's recurrent state.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct StateCopy {
    pub checkpoint: usize,
    pub direction: Direction,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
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
    /// A row for each pick, past the ops and straight to the head: a pass that has been round the
    /// ring. Recurrent state, and what it may still give back, stay as they are.
    HeadRows(&'a [f32]),
    /// The same with every row of an earlier step, and its tokens and `drafts`, for a draft layer
    /// that works [`Draft::on_return`]. Of the recurrent state only `h` moves on.
    Returned { rows: &'a [f32], tokens: &'a [u32] },
}

#[derive(Debug, Clone, Copy)]
pub enum Wanted<'a> {
    Nothing,
    /// Every row of the graph's output.
    Rows,
    /// The last row's.
    Logits,
    /// A token after each of the last rows, of which there are at most `MAX_DRAFTS + 1`.
    Tokens {
        picks: &'a [Pick],
        /// The next step is likely to be the one picked token, and the context has room for it. An
        /// executor may start on it, so long as any other step still gives its own result.
        ahead: bool,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub enum Output {
    Nothing,
    /// Rows or logits, as wanted.
    Values(Vec<f32>),
    Tokens(Vec<Picked>),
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

    /// Allocates all these checkpoints or none, in place of any earlier ones.
    async fn allocate_checkpoints(&mut self, count: usize) -> Result<(), Problem>;

    /// Returns when the work is done. Logits that are not finite are an error, never a token.
    async fn step(&mut self, step: Step<'_>) -> Result<Output, Problem>;

    /// A guess for each pick. Asked only of a graph with a draft layer.
    async fn draft(&mut self, step: DraftStep<'_>) -> Result<Vec<u32>, Problem>;
}

impl<'a> Step<'a> {
    /// With no drafts, and nothing to do first.
    pub fn new(pos: usize, input: Input<'a>, want: Wanted<'a>) -> Self {
        Self { pos, rejected: 0, drafts: 0, copies: &[], state_copies: &[], input, want }
    }
}

impl Input<'_> {
    pub fn goes_through_ops(self) -> bool {
        matches!(self, Self::Tokens(_) | Self::Rows(_))
    }
}

impl<'a> Wanted<'a> {
    pub fn token(pick: &'a Pick) -> Self {
        Self::Tokens { picks: std::slice::from_ref(pick), ahead: false }
    }
}

impl Graph {
    /// The ops that lead from the input to the output.
    pub fn trunk(&self) -> Range<usize> {
        0..self.draft.map_or(self.ops.len(), |draft| draft.first_op)
    }

    pub fn attentions(&self) -> impl Iterator<Item = &Attention> {
        self.ops.iter().filter_map(|op| if let Op::Attend(op) = op { Some(op) } else { None })
    }

    /// One position's keys and values, in all the caches.
    pub fn position_bytes(&self) -> u64 {
        self.attentions().map(|op| 2 * op.position_bytes() as u64).sum()
    }

    pub fn delta_nets(&self) -> impl Iterator<Item = &DeltaNet> {
        self.ops.iter().filter_map(|op| if let Op::DeltaNet(op) = op { Some(op) } else { None })
    }

    pub fn experts(&self) -> impl Iterator<Item = &Experts> {
        self.ops.iter().filter_map(|op| if let Op::Experts(op) = op { Some(op) } else { None })
    }

    /// All the recurrent state, which is also the size of a checkpoint.
    pub fn state_bytes(&self) -> u64 {
        let nets = self.delta_nets().map(|op| op.history_len() + op.matrices_len());
        nets.chain(self.hidden_len()).map(|length| 4 * length as u64).sum()
    }

    /// What the most drafts of a step would add to that state: each DeltaNet's input, and `h`.
    pub fn journal_bytes(&self) -> u64 {
        let rows = self.delta_nets().map(DeltaNet::projected_width).chain(self.hidden_len());
        rows.map(|width| 4 * (MAX_DRAFTS * width) as u64).sum()
    }

    fn hidden_len(&self) -> Option<usize> {
        self.draft.map(|draft| self.tensors[draft.x.0])
    }
}

impl DeltaNet {
    /// The width of `p`: queries, keys, values.
    pub fn channels(&self) -> usize {
        (2 * self.key_heads + self.value_heads) * self.head_size
    }

    pub fn projected_width(&self) -> usize {
        self.channels() + self.value_heads * (self.head_size + 2)
    }

    /// The numbers in the convolution's history.
    pub fn history_len(&self) -> usize {
        (self.taps - 1) * self.channels()
    }

    /// The numbers in every head's `S`.
    pub fn matrices_len(&self) -> usize {
        self.value_heads * self.head_size * self.head_size
    }
}

impl Attention {
    /// From one query head to the next in `qkv`.
    pub fn query_stride(&self) -> usize {
        self.head_size * (1 + usize::from(self.gated))
    }

    pub fn qkv_width(&self) -> usize {
        self.heads * self.query_stride() + 2 * self.kv_heads * self.head_size
    }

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
    pub fn table(&self, positions: Range<usize>) -> Vec<[f32; 2]> {
        self.turns(positions).collect()
    }

    /// The entries of [`Self::table`], one by one.
    pub fn turns(&self, positions: Range<usize>) -> impl Iterator<Item = [f32; 2]> {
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
