//! The bytes that kernels move, against the least that their results need.

use std::ops::{Add, Mul};

use super::batch::Batch;
use super::form::{Form, Kind, Part, Route, Routing};
use crate::graph::{Attention, DeltaNet};

const F32: f64 = 4.0;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cost {
    /// Bytes that the workgroups load and store. Each counts for itself, though a cache may serve
    /// it; what several threads of one workgroup load counts once.
    pub moved: f64,
    /// Bytes, were each weight, cached row and activation touched once.
    pub least: f64,
    /// Two for each multiply-add that the result needs, so none for padding.
    pub flops: f64,
}

impl Cost {
    /// Of a kernel that touches these bytes once.
    pub fn once(bytes: f64) -> Self {
        Self { moved: bytes, least: bytes, flops: 0.0 }
    }

    /// The same for so many 4-byte words in each row of a step.
    pub fn row_words(words: usize) -> impl Fn(Batch) -> Self {
        move |batch| Self::once(F32 * words as f64 * f64::from(batch.rows))
    }

    /// Reads logits of so many bytes, and writes them adjusted with six words for each chunk of 32.
    pub fn survey(bytes: f64) -> Self {
        Self::once(bytes) + Self::extra(bytes * (1.0 + 6.0 / 32.0))
    }

    /// One reading of the chunks' summaries. How much more it reads depends on the logits.
    pub fn pick(bytes: f64) -> Self {
        Self::extra(bytes * 4.0 / 32.0)
    }

    /// Of bytes that move only because of how the work is divided.
    pub fn extra(bytes: f64) -> Self {
        Self { moved: bytes, ..Self::default() }
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let Self { moved, least, flops } = other;
        Self { moved: self.moved + moved, least: self.least + least, flops: self.flops + flops }
    }
}

impl Mul<f64> for Cost {
    type Output = Self;

    fn mul(self, by: f64) -> Self {
        Self { moved: self.moved * by, least: self.least * by, flops: self.flops * by }
    }
}

/// Its role, and its results by its inputs.
pub fn product_name(form: Form) -> String {
    let role = match (form.kind, form.routing.is_some()) {
        (Kind::Gated, true) => "experts' gate and up",
        (_, true) => "experts' down",
        (Kind::Gated, false) => "gate and up",
        (Kind::Added, false) => "project and add",
        (Kind::Head, false) => "head",
        (Kind::Plain, false) => "project",
    };
    format!("{role} {}×{}", form.out_width, form.in_width)
}

/// How a product's dispatch shares its work.
#[derive(Clone, Copy)]
pub struct Tiling {
    /// Workgroups along the matrix's rows, and along the tokens.
    pub grid: [u32; 2],
    /// The most tokens of an expert's that share one reading of it.
    pub job_tokens: usize,
    /// The bytes of an input's number.
    pub input_bytes: f64,
}

/// Experts are taken to be chosen evenly, so their figures are expected values.
pub fn product(form: Form, parts: &[Part], tiling: Tiling, batch: Batch) -> Cost {
    let rows = if form.kind == Kind::Head { batch.picks } else { batch.rows } as usize;
    let [across, down] = tiling.grid.map(f64::from);
    let (mut cost, mut results, mut inputs) = (Cost::default(), 0.0, 0.0);
    for part in parts {
        let (chance, readings) = match form.routing {
            None => (1.0, down),
            Some(Routing { by, experts, used }) => {
                let is_shared = part.experts.start >= experts;
                let chance = if is_shared { 1.0 } else { used as f64 / experts as f64 };
                let together = if by == Route::Job { tiling.job_tokens } else { 1 };
                (chance, expected_jobs(rows, chance, together))
            }
        };
        let bytes = (part.rows.count * part.row_bytes()) as f64;
        let sums = rows as f64 * chance * part.rows.count as f64;
        let least = bytes * expected_jobs(rows, chance, rows);
        let flops = 2.0 * sums * (form.sides() * part.rows.columns) as f64;
        cost = cost + Cost { moved: bytes * readings, least, flops };
        results += sums;
        inputs += rows as f64 * chance * (part.experts.len() * part.rows.columns) as f64;
    }
    let row_inputs = (rows * form.in_width) as f64;
    let [loaded, distinct] = match (form.routing, form.kind) {
        (None, _) => [row_inputs; 2],
        (Some(_), Kind::Gated) => [inputs, row_inputs],
        (Some(_), _) => [inputs; 2],
    };
    if form.routing.is_some_and(|routing| routing.by == Route::Row) {
        results = (rows * form.out_width) as f64;
    }
    let norm = form.epsilon.map_or(0.0, |_| F32 * form.in_width as f64);
    let moved = across * (tiling.input_bytes * loaded + down * norm);
    let touches = if form.kind == Kind::Added { 2.0 } else { 1.0 };
    let input = Cost { moved, least: tiling.input_bytes * distinct + norm, flops: 0.0 };
    cost + input + Cost::once(F32 * touches * results)
}

/// How often an expert is read, when each row takes it by `chance` and so many go `together`.
fn expected_jobs(rows: usize, chance: f64, together: usize) -> f64 {
    if chance >= 1.0 {
        return rows.div_ceil(together) as f64;
    }
    let mut binomial = (1.0 - chance).powi(rows as i32);
    let term = |takers: usize| {
        binomial *= (rows + 1 - takers) as f64 / takers as f64 * chance / (1.0 - chance);
        binomial * takers.div_ceil(together) as f64
    };
    (1..=rows).map(term).sum()
}

/// Reads queries, keys and values, and writes the queries and the cache's halves.
pub fn rope(op: &Attention, kv_heads: usize) -> impl Fn(Batch) -> Cost + use<> {
    Cost::row_words(kv_heads * op.head_size * (2 * op.heads / op.kv_heads + 3))
}

/// A workgroup shares each cached row among `sharing` queries.
pub fn attend(op: &Attention, kv_heads: usize, sharing: usize) -> impl Fn(Batch) -> Cost + use<> {
    let (group, size) = (op.heads / op.kv_heads, (kv_heads * op.head_size) as f64);
    let gates = f64::from(op.gated);
    move |batch| {
        let [pos, rows, splits] = [batch.pos, batch.rows, batch.splits].map(f64::from);
        let queries = batch.rows as usize * group;
        let reach = |first: usize| pos + (first + sharing).min(queries).div_ceil(group) as f64;
        let positions: f64 = (0..queries).step_by(sharing).map(reach).sum();
        // A position's key and value are two halves for each number of a query.
        let (position, all_queries) = (4.0 * size, F32 * size * queries as f64);
        Cost {
            moved: position * positions + all_queries * (2.0 * splits + gates),
            least: position * (pos + rows) + all_queries * (2.0 + gates),
            flops: 4.0 * size * queries as f64 * (pos + (rows + 1.0) / 2.0),
        }
    }
}

pub fn merge(op: &Attention) -> impl Fn(Batch) -> Cost + use<> {
    let row = F32 * (op.heads * (op.head_size + 2)) as f64;
    move |batch| Cost::extra(row * f64::from(batch.rows * (batch.splits + 1)))
}

/// The state is loaded and stored once. Each value head loads its query and key for itself.
pub fn delta_net(op: &DeltaNet) -> impl Fn(Batch) -> Cost + use<> {
    let [keys, values] = [op.key_heads, op.value_heads].map(|heads| (heads * op.head_size) as f64);
    let [size, taps] = [op.head_size, op.taps].map(|count| count as f64);
    move |batch| {
        let rows = f64::from(batch.rows);
        let bytes = |channels: f64| {
            let convolution = channels * (taps + 2.0 * (taps - 1.0) + rows);
            F32 * (2.0 * values * size + convolution + 2.0 * rows * values)
        };
        let flops = rows * 6.0 * values * size;
        Cost { moved: bytes(3.0 * values), least: bytes(2.0 * keys + values), flops }
    }
}
