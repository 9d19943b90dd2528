//! The gated delta rule over a step's rows.
//!
//! The columns of a head's `S` do not affect each other, so `S` is kept in strips of columns. A
//! strip goes through all the rows while it is in the nearest cache. A row's arithmetic is the same
//! wherever its step begins.
//!
//! The last step's accepted drafts go through a strip first, and this step's drafts through a copy
//! of it, so drafts add no reading or writing of the whole state.

use std::ops::Range;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use super::buffer::Buffer;
use super::isa::{Isa, LANES};
use super::math::{dot, rms_norm, sigmoid, silu, softplus};
use super::team::Team;
use super::window::Window;
use crate::graph::{DeltaNet, MAX_STATE_SIZE, MAX_TAPS};

/// Vectors across a strip.
const ACROSS: usize = 2;
pub const STRIP: usize = ACROSS * LANES;
/// Below `e` to this power a decay is taken as 0, so that no slow subnormal comes of it.
const LEAST_LOG_DECAY: f32 = -50.0;

/// One DeltaNet, for one step.
pub struct Recur<'a, I> {
    pub isa: I,
    pub team: &'a Team,
    pub op: &'a DeltaNet,
    pub vectors: &'a [Buffer<f32>],
    /// Rows of input that the state has yet to take in. They have no output.
    pub pending: &'a [f32],
    pub projected: &'a [f32],
    /// How many of the last rows leave the state as it is.
    pub drafts: usize,
}

impl<I: Isa> Recur<'_, I> {
    /// `state` is the convolution's history, then `[value head, strip, key, column]` for this
    /// member's heads. `mixed` has room for the channels of every row, pending or not. Rows are
    /// counted from the first pending.
    pub fn run(&self, state: &mut [f32], mixed: &mut [f32], mut out: Window<f32>) {
        let (pending, size) = (self.pending_rows(), self.op.head_size);
        let rows = pending + out.rows();
        let kept = rows - self.drafts;
        let (history, matrices) = state.split_at_mut(self.op.history_len());
        let own = self.team.share(self.op.value_heads);
        Window::new(mixed, rows, self.op.channels()).in_parallel(
            [rows, size],
            |[_, first], head| {
                let value_head = (first / size).checked_sub(2 * self.op.key_heads);
                if value_head.is_none_or(|head| own.contains(&head)) {
                    self.convolve(history, first, head);
                }
            },
        );
        self.remember(history, kept);

        let matrices = Window::new(matrices, own.len(), size * size);
        let own_out = out.strip(own.start * size, own.len() * size);
        own_out.in_parallel_beside(matrices, |nth, mut out, matrix| {
            let head = own.start + nth;
            for (first, strip) in (0..).step_by(STRIP).zip(matrix.chunks_exact_mut(size * STRIP)) {
                self.update(mixed, [head, first], 0..kept, strip, out.strip(first, STRIP));
                if kept < rows {
                    let copy = &mut [0.0; MAX_STATE_SIZE * STRIP][..strip.len()];
                    copy.copy_from_slice(strip);
                    self.update(mixed, [head, first], kept..rows, copy, out.strip(first, STRIP));
                }
            }
            (pending..rows).for_each(|row| self.finish(row, head, out.row(row - pending)));
        });
        let owner = |[_, column]: [usize; 2]| self.team.owner(column / size, self.op.value_heads);
        self.team.gather(out, [rows, size], owner);
    }

    /// One head of `q`, `k` or `v`, whose channels start at `first`.
    fn convolve(&self, history: &[f32], first: usize, mut out: Window<f32>) {
        let (&DeltaNet { key_heads, head_size, taps, .. }, simd) = (self.op, self.isa.simd());
        let conv = &self.vectors[self.op.conv.0];
        simd.vectorize(
            #[inline(always)]
            || {
                for at in (0..head_size).step_by(LANES) {
                    let mut weights = [[0.0; LANES]; MAX_TAPS];
                    let channels = conv[(first + at) * taps..][..LANES * taps].chunks_exact(taps);
                    for (lane, channel) in channels.enumerate() {
                        weights.iter_mut().zip(channel).for_each(|(tap, &w)| tap[lane] = w);
                    }
                    for row in 0..out.rows() {
                        let mut sum = f32x16::splat(simd, 0.0);
                        for (tap, weights) in weights[..taps].iter().enumerate() {
                            let p = &self.input(history, row + tap)[first + at..][..LANES];
                            let weights = f32x16::load_array_ref(simd, weights);
                            sum = f32x16::from_slice(simd, p).mul_add(weights, sum);
                        }
                        silu(sum).store_slice(&mut out.row(row)[at..][..LANES]);
                    }
                }
                if first >= 2 * key_heads * head_size {
                    return;
                }
                // A query also takes the 1 / √size of its result.
                let is_query = first < key_heads * head_size;
                let length = if is_query { (head_size as f32).sqrt().recip() } else { 1.0 };
                for row in 0..out.rows() {
                    let head = out.row(row);
                    let scale = length / (dot(simd, head, head) + self.op.norm.epsilon).sqrt();
                    head.iter_mut().for_each(|x| *x *= scale);
                }
            },
        );
    }

    /// A row of `p`, counting from the oldest in the history.
    #[inline(always)]
    fn input<'a>(&'a self, history: &'a [f32], index: usize) -> &'a [f32] {
        let channels = self.op.channels();
        match index.checked_sub(self.op.taps - 1) {
            None => &history[index * channels..][..channels],
            Some(row) => &self.row(row)[..channels],
        }
    }

    fn remember(&self, history: &mut [f32], rows: usize) {
        let (channels, length) = (self.op.channels(), self.op.taps - 1);
        let new = rows.min(length);
        history.copy_within(new * channels.., 0);
        let places = history[(length - new) * channels..].chunks_exact_mut(channels);
        for (row, place) in (rows - new..).zip(places) {
            place.copy_from_slice(&self.row(row)[..channels]);
        }
    }

    /// The rule itself, for one strip. A single sweep applies a row's change, reads its query's
    /// answer, and recalls what the next row's key holds.
    fn update(
        &self,
        mixed: &[f32],
        [head, first]: [usize; 2],
        rows: Range<usize>,
        strip: &mut [f32],
        mut out: Window<f32>,
    ) {
        let (&DeltaNet { key_heads, head_size, .. }, simd) = (self.op, self.isa.simd());
        let part = |row: usize, head: usize| {
            &mixed[row * self.op.channels() + head * head_size..][..head_size]
        };
        let [query, key, value] =
            [head % key_heads, key_heads + head % key_heads, 2 * key_heads + head];
        let pending = self.pending_rows();
        let strip: &mut [[[f32; LANES]; ACROSS]] = bytemuck::cast_slice_mut(strip);
        simd.vectorize(
            #[inline(always)]
            || {
                let zeros = [f32x16::splat(simd, 0.0); ACROSS];
                let mut recalled = zeros;
                for (line, &k) in strip.iter().zip(part(rows.start, key)) {
                    for (recalled, s) in recalled.iter_mut().zip(line) {
                        *recalled = f32x16::load_array_ref(simd, s).mul_add(k, *recalled);
                    }
                }
                for row in rows.clone() {
                    let (strength, decay) = self.gates(row, head);
                    let (mut change, mut answer) = (zeros, zeros);
                    let values = part(row, value)[first..].chunks_exact(LANES);
                    for ((change, recalled), v) in change.iter_mut().zip(recalled).zip(values) {
                        *change = (f32x16::from_slice(simd, v) - recalled * decay) * strength;
                    }
                    recalled = zeros;
                    let next_key = part((row + 1).min(rows.end - 1), key);
                    let scalars = part(row, query).iter().zip(part(row, key)).zip(next_key);
                    for (line, ((&q, &k), &next_k)) in strip.iter_mut().zip(scalars) {
                        for n in 0..ACROSS {
                            let s = f32x16::load_array_ref(simd, &line[n]);
                            let s = change[n].mul_add(k, s * decay);
                            s.store_array(&mut line[n]);
                            answer[n] = s.mul_add(q, answer[n]);
                            recalled[n] = s.mul_add(next_k, recalled[n]);
                        }
                    }
                    let Some(row) = row.checked_sub(pending) else { continue };
                    for (place, answer) in out.row(row).chunks_exact_mut(LANES).zip(answer) {
                        answer.store_slice(place);
                    }
                }
            },
        );
    }

    /// How much of the new value is written, and how much of the state is kept.
    #[inline(always)]
    fn gates(&self, row: usize, head: usize) -> (f32, f32) {
        let (row, heads) = (self.row(row), self.op.value_heads);
        let [beta, alpha] = [2, 1].map(|back| row[row.len() - back * heads + head]);
        let [a, dt_bias] = [self.op.a, self.op.dt_bias].map(|vector| self.vectors[vector.0][head]);
        let log_decay = a * softplus(alpha + dt_bias);
        (sigmoid(beta), if log_decay < LEAST_LOG_DECAY { 0.0 } else { log_decay.exp() })
    }

    /// `out = N(out) ⊙ silu(z)`
    fn finish(&self, row: usize, head: usize, out: &mut [f32]) {
        let (norm, simd) = (self.op.norm, self.isa.simd());
        rms_norm(simd, out, &self.vectors[norm.weight.0], norm.epsilon);
        let z = &self.row(row)[self.op.channels() + head * out.len()..];
        simd.vectorize(
            #[inline(always)]
            || {
                for (out, z) in out.chunks_exact_mut(LANES).zip(z.chunks_exact(LANES)) {
                    let gate = silu(f32x16::from_slice(simd, z));
                    (f32x16::from_slice(simd, out) * gate).store_slice(out);
                }
            },
        );
    }

    #[inline(always)]
    fn row(&self, row: usize) -> &[f32] {
        let width = self.op.projected_width();
        match (row * width).checked_sub(self.pending.len()) {
            None => &self.pending[row * width..][..width],
            Some(start) => &self.projected[start..][..width],
        }
    }

    fn pending_rows(&self) -> usize {
        self.pending.len() / self.op.projected_width()
    }
}
