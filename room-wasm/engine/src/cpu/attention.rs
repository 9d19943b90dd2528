//! Causal attention, a segment of the cache at a time.
//!
//! Each segment gives a query a [`Partial`] result, and those are merged in order. A step of many
//! rows shares the rows among threads and a step of one row the segments, with the same arithmetic.
//! A team merges each stripe of segments where it is held, and then the stripes.

use std::cell::RefCell;

use bytemuck::{Pod, Zeroable};
use pooled_protocol::problem::Problem;

use super::activations::Activations;
use super::buffer::Buffer;
use super::cache::{Cache, SEGMENT};
use super::isa::Isa;
use super::math::{exponentiate, gate, rms_norm};
use super::matmul::{Combine, multiply};
use super::panels::PANEL_ROWS;
use super::team::Team;
use super::window::Window;
use crate::graph::{Attention, Capacity, Graph, MAX_HEAD_SIZE, Pairs};

/// Queries that go through a segment together, while it is in the nearest cache.
const BATCH: usize = 24;

/// One attention, for one step.
pub struct Attend<'a, I> {
    pub isa: I,
    pub op: &'a Attention,
    pub vectors: &'a [Buffer<f32>],
    /// `[rows, rope.size / 2]` of `[cos, sin]`.
    pub turns: &'a [[f32; 2]],
    pub qkv: &'a [f32],
    pub pos: usize,
}

/// Room for what is merged across threads.
pub struct Partials {
    /// `[segments, heads]`
    of_segments: Buffer<Partial>,
    /// `[rows, stripes, heads]`, each as [`Partial::pack`] leaves it.
    of_stripes: Buffer<f32>,
}

/// A softmax-weighted sum over some positions, before its division.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Partial {
    values: [f32; MAX_HEAD_SIZE],
    max: f32,
    sum: f32,
    /// Keeps the next one's values aligned.
    padding: [f32; 14],
}

/// A thread's room for one batch.
#[derive(Zeroable)]
#[repr(C, align(64))]
struct Scratch {
    queries: [[f32; MAX_HEAD_SIZE]; BATCH],
    scores: [[f32; SEGMENT]; BATCH],
    partials: [Partial; BATCH],
    totals: [Partial; BATCH],
    positions: [usize; BATCH],
}

thread_local!(static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(bytemuck::zeroed_box()));

impl Partials {
    pub fn new(graph: &Graph, capacity: Capacity, team: &Team) -> Result<Self, Problem> {
        let most = |size: fn(&Attention) -> usize| graph.attentions().map(size).max().unwrap_or(0);
        let (segments, stripes) = match team.stripes() {
            1 => (capacity.context.div_ceil(SEGMENT), 0),
            stripes => (0, stripes),
        };
        let packed = most(|op| op.heads * Partial::packed_len(op.head_size));
        Ok(Self {
            of_segments: Buffer::zeroed(&[segments, most(|op| op.heads)])?,
            of_stripes: Buffer::zeroed(&[capacity.rows, stripes, packed])?,
        })
    }
}

impl<I: Isa> Attend<'_, I> {
    pub fn run(&self, cache: &mut Cache, partials: &mut Partials, out: Window<f32>) {
        self.extend(cache, out.rows());
        if cache.team.stripes() > 1 {
            self.by_stripes(cache, &mut partials.of_stripes, out);
        } else if out.rows() == 1 && self.pos >= SEGMENT {
            self.by_segments(cache, &mut partials.of_segments, out);
        } else {
            self.by_rows(cache, out);
        }
    }

    /// Adds the rows' keys and values to the cache.
    pub fn extend(&self, cache: &mut Cache, rows: usize) {
        let &Attention { heads, kv_heads, head_size, .. } = self.op;
        cache.write(if rows == 1 { kv_heads } else { 1 }, |head, mut writer| {
            let key = &mut [0.0; MAX_HEAD_SIZE][..head_size];
            for row in 0..rows {
                if writer.holds(self.pos + row) {
                    self.rotated(row, heads + head, key);
                    writer.store(self.pos + row, key, self.head(row, heads + kv_heads + head));
                }
            }
        });
    }

    fn by_rows(&self, cache: &Cache, out: Window<f32>) {
        let (size, group) = (self.op.head_size, self.group());
        out.in_parallel([self.rows_per_task(), group * size], |[row, column], mut out| {
            let head = column / size;
            self.group_over_stripe(cache, [row, head], out.rows(), 0, |[r, h], total| {
                self.finish(total, [row + r, head + h], &mut out.row(r)[h * size..][..size]);
            });
        });
    }

    fn by_stripes(&self, cache: &Cache, packed: &mut [f32], out: Window<f32>) {
        let (&Attention { heads, head_size, .. }, group) = (self.op, self.group());
        let length = Partial::packed_len(head_size);
        let stripes_of = |row: usize| cache.team.stripes().min((self.pos + row) / SEGMENT + 1);
        let width = stripes_of(out.rows() - 1) * heads * length;
        let place = |column: usize| [column / length % heads, column / length / heads];
        let owner =
            |[_, column]: [usize; 2]| cache.owner(place(column)[0] / group, place(column)[1]);
        let part = [self.rows_per_task(), group * length];
        let window = Window::new(packed, out.rows(), width);
        cache.team.fill(window, part, owner, |[row, column], mut out| {
            let [head, stripe] = place(column);
            self.group_over_stripe(cache, [row, head], out.rows(), stripe, |[r, h], total| {
                total.pack(&mut out.row(r)[h * length..][..length]);
            });
        });
        out.in_parallel([1, heads * head_size], |[row, _], mut out| {
            let [mut total, mut other] = [Partial::zeroed(); 2];
            for (head, out) in out.row(0).chunks_exact_mut(head_size).enumerate() {
                let of =
                    |stripe| &packed[row * width + (stripe * heads + head) * length..][..length];
                total.unpack(of(0));
                for stripe in 1..stripes_of(row) {
                    other.unpack(of(stripe));
                    total.merge(&other, head_size);
                }
                self.finish(&total, [row, head], out);
            }
        });
    }

    /// Takes the heads that share a KV head, for `rows` rows, through a stripe. Gives `take` each
    /// result, with its row and head counted from the first.
    fn group_over_stripe(
        &self,
        cache: &Cache,
        [row, head]: [usize; 2],
        rows: usize,
        stripe: usize,
        mut take: impl FnMut([usize; 2], &Partial),
    ) {
        let (group, queries) = (self.group(), rows * self.group());
        for first in (0..queries).step_by(BATCH) {
            let batch = (first..queries.min(first + BATCH)).map(|n| [n / group, n % group]);
            SCRATCH.with_borrow_mut(|scratch| {
                let count = self.load(scratch, batch.clone().map(|[r, h]| [row + r, head + h]));
                self.stripe(cache, [head / group, stripe], count, scratch);
                batch.zip(&scratch.totals).for_each(|(at, total)| take(at, total));
            });
        }
    }

    fn rows_per_task(&self) -> usize {
        (BATCH / self.group()).max(1)
    }

    fn by_segments(&self, cache: &Cache, partials: &mut [Partial], mut out: Window<f32>) {
        let (&Attention { heads, head_size, .. }, group) = (self.op, self.group());
        let segments = self.pos / SEGMENT + 1;
        Window::new(partials, segments, heads).in_parallel(
            [1, group],
            |[segment, head], mut out| {
                for (first, out) in (head..).step_by(BATCH).zip(out.row(0).chunks_mut(BATCH)) {
                    SCRATCH.with_borrow_mut(|scratch| {
                        let count =
                            self.load(scratch, (first..first + out.len()).map(|head| [0, head]));
                        self.segment(cache, head / group, segment, count, scratch);
                        out.copy_from_slice(&scratch.partials[..count]);
                    });
                }
            },
        );
        for (head, out) in out.row(0).chunks_exact_mut(head_size).enumerate() {
            let mut total = partials[head];
            (1..segments)
                .for_each(|segment| total.merge(&partials[segment * heads + head], head_size));
            self.finish(&total, [0, head], out);
        }
    }

    fn finish(&self, total: &Partial, [row, head]: [usize; 2], out: &mut [f32]) {
        total.divide_into(out);
        if self.op.gated {
            gate(self.isa.simd(), out, &self.qkv[self.start(row, head) + out.len()..]);
        }
    }

    /// Takes in the queries at each `[row, head]`, and returns how many they are.
    fn load(
        &self,
        scratch: &mut Scratch,
        queries: impl ExactSizeIterator<Item = [usize; 2]>,
    ) -> usize {
        let (count, scale) = (queries.len(), (self.op.head_size as f32).sqrt().recip());
        for (n, [row, head]) in queries.enumerate() {
            let query = &mut scratch.queries[n][..self.op.head_size];
            self.rotated(row, head, query);
            query.iter_mut().for_each(|x| *x *= scale);
            scratch.positions[n] = self.pos + row;
        }
        count
    }

    /// Fills `scratch.totals`; that of a query before the stripe means nothing.
    fn stripe(
        &self,
        cache: &Cache,
        [kv_head, first]: [usize; 2],
        count: usize,
        scratch: &mut Scratch,
    ) {
        let size = self.op.head_size;
        for segment in
            (first..=scratch.positions[count - 1] / SEGMENT).step_by(cache.team.stripes())
        {
            self.segment(cache, kv_head, segment, count, scratch);
            for n in (0..count).filter(|&n| scratch.positions[n] >= segment * SEGMENT) {
                match segment - first {
                    0 => scratch.totals[n] = scratch.partials[n],
                    _ => scratch.totals[n].merge(&scratch.partials[n], size),
                }
            }
        }
    }

    /// Fills `scratch.partials`; that of a query before the segment means nothing.
    fn segment(
        &self,
        cache: &Cache,
        kv_head: usize,
        index: usize,
        count: usize,
        scratch: &mut Scratch,
    ) {
        let Scratch { queries, scores, partials, positions, .. } = scratch;
        let segment = cache.segment(kv_head, index);
        let visible = |n: usize| (positions[n] + 1).saturating_sub(index * SEGMENT).min(SEGMENT);
        let length = visible(count - 1);

        let queries = Activations::floats(queries.as_flattened(), MAX_HEAD_SIZE);
        let mut out = Window::new(scores.as_flattened_mut(), count, SEGMENT);
        for first in (0..length).step_by(PANEL_ROWS) {
            multiply(
                self.isa,
                segment.keys(first),
                queries,
                Combine::Replace,
                out.strip(first, PANEL_ROWS),
            );
        }
        for (n, (scores, partial)) in scores.iter_mut().zip(&mut partials[..count]).enumerate() {
            let scores = &mut scores[..length.next_multiple_of(PANEL_ROWS)];
            scores[visible(n)..].fill(f32::NEG_INFINITY);
            (partial.max, partial.sum) = exponentiate(self.isa.simd(), scores);
        }
        let weights = Activations::floats(scores.as_flattened(), SEGMENT);
        let stride = size_of::<Partial>() / size_of::<f32>();
        let mut out = Window::new(bytemuck::cast_slice_mut(partials), count, stride);
        for first in (0..self.op.head_size).step_by(PANEL_ROWS) {
            let values = segment.values(first, length);
            multiply(self.isa, values, weights, Combine::Replace, out.strip(first, PANEL_ROWS));
        }
    }

    /// A query or key head after its norm and rotation.
    fn rotated(&self, row: usize, head: usize, out: &mut [f32]) {
        out.copy_from_slice(self.head(row, head));
        if let Some(norms) = self.op.qk_norm {
            let norm = norms[usize::from(head >= self.op.heads)];
            rms_norm(self.isa.simd(), out, &self.vectors[norm.weight.0], norm.epsilon);
        }
        let pairs = self.op.rope.size / 2;
        let turns = &self.turns[row * pairs..][..pairs];
        let turn = |((a, b), &[cos, sin]): ((&mut f32, &mut f32), &[f32; 2])| {
            (*a, *b) = (*a * cos - *b * sin, *a * sin + *b * cos);
        };
        match self.op.rope.pairs {
            Pairs::Adjacent => {
                out.as_chunks_mut().0.iter_mut().map(|[a, b]| (a, b)).zip(turns).for_each(turn)
            }
            Pairs::Halves => {
                let (low, high) = out.split_at_mut(pairs);
                low.iter_mut().zip(high).zip(turns).for_each(turn);
            }
        }
    }

    fn head(&self, row: usize, head: usize) -> &[f32] {
        &self.qkv[self.start(row, head)..][..self.op.head_size]
    }

    /// A head's place in `qkv`. Counts the query heads first, then the key and the value heads.
    fn start(&self, row: usize, head: usize) -> usize {
        let (op, queries) = (self.op, head.min(self.op.heads));
        row * op.qkv_width() + queries * op.query_stride() + (head - queries) * op.head_size
    }

    /// Query heads that share a KV head.
    fn group(&self) -> usize {
        self.op.heads / self.op.kv_heads
    }
}

impl Partial {
    fn packed_len(head_size: usize) -> usize {
        2 + head_size
    }

    fn pack(&self, packed: &mut [f32]) {
        let ([max, sum], values) = packed.split_first_chunk_mut().expect("it has room");
        (*max, *sum) = (self.max, self.sum);
        values.copy_from_slice(&self.values[..values.len()]);
    }

    fn unpack(&mut self, packed: &[f32]) {
        (self.max, self.sum) = (packed[0], packed[1]);
        self.values[..packed.len() - 2].copy_from_slice(&packed[2..]);
    }

    fn merge(&mut self, other: &Self, head_size: usize) {
        let max = self.max.max(other.max);
        let (mine, theirs) = ((self.max - max).exp(), (other.max - max).exp());
        for (value, other) in self.values[..head_size].iter_mut().zip(&other.values) {
            *value = *value * mine + other * theirs;
        }
        (self.max, self.sum) = (max, self.sum * mine + other.sum * theirs);
    }

    fn divide_into(&self, out: &mut [f32]) {
        let scale = self.sum.recip();
        out.iter_mut().zip(&self.values).for_each(|(out, value)| *out = value * scale);
    }
}
