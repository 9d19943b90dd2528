//! Products with matrices: the three kinds of projection, the experts and the head.

use std::cmp::Reverse;

use wgpu::Buffer;

use super::Variant;
use super::cost::{self, Cost, Tiling};
use super::dispatch::{Binding, Compiler, Dispatch};
use super::form::{Form, Kind, Part};
use super::weights::{MOST_TILES, Rows, Weights};
use crate::graph::Matrix;

/// The storage buffers that WebGPU promises a kernel.
const MOST_BINDINGS: usize = 8;

/// `Bytes` in `bytes.wgsl`, which holds 32 numbers.
pub const ROUNDED_BLOCK_WORDS: usize = 12;

#[derive(Clone)]
pub struct Product<'a> {
    pub x: &'a Buffer,
    /// Scratch for `x` as bytes.
    pub rounded: &'a Buffer,
    /// The norm's weight, where the form has an epsilon.
    pub norm: Option<&'a Buffer>,
    /// One below the other, or gate and up. With routing, the stacked experts' and then the shared
    /// expert's.
    pub matrices: Vec<Matrix>,
    /// The choices or the jobs, where the form has routing.
    pub routes: Option<&'a Buffer>,
    pub out: &'a Buffer,
    pub form: Form,
}

/// A part, and the buffer of each of its matrices.
type Bound<'a> = (Part, Vec<&'a Buffer>);

impl Product<'_> {
    /// In floats one dispatch, unless the parts are too many to bind.
    pub fn plan(
        &self,
        compiler: &mut Compiler,
        weights: &Weights,
        variant: Variant,
    ) -> Vec<Dispatch> {
        let parts = self.parts(weights);
        if variant != Variant::Integers {
            return self.multiply(compiler, &parts, variant);
        }
        let (quantized, floats): (Vec<_>, Vec<_>) = parts
            .into_iter()
            .partition(|(part, _)| part.is_quantized() && self.form.kind != Kind::Head);
        let mut dispatches = self.multiply(compiler, &floats, Variant::NARROW);
        if !quantized.is_empty() {
            let form = Form { epsilon: None, ..self.form };
            let of_bytes = Self { x: self.rounded, norm: None, form, ..self.clone() };
            dispatches.push(self.round(compiler));
            dispatches.extend(of_bytes.multiply(compiler, &quantized, variant));
        }
        dispatches
    }

    fn round(&self, compiler: &mut Compiler) -> Dispatch {
        let mut bindings = vec![Binding::Read(self.x), Binding::Write(self.rounded)];
        bindings.extend(self.norm.map(Binding::Read));
        let (kernel, inputs) = (self.form.rounding_kernel(), self.form.row_inputs());
        let words = inputs * self.form.in_width / 32 * (32 + ROUNDED_BLOCK_WORDS);
        let round =
            compiler.dispatch(&kernel, &bindings, move |step| [step.rows * inputs as u32, 1]);
        round.costing(Cost::row_words(words))
    }

    fn multiply(
        &self,
        compiler: &mut Compiler,
        parts: &[Bound],
        variant: Variant,
    ) -> Vec<Dispatch> {
        let block_words = if variant == Variant::Integers { ROUNDED_BLOCK_WORDS } else { 32 };
        let input_bytes = (4 * block_words) as f64 / 32.0;
        let mut others = vec![Binding::Read(self.x), Binding::Write(self.out)];
        others.extend([self.norm, self.routes].into_iter().flatten().map(Binding::Read));
        let most_parts = (MOST_BINDINGS - others.len()) / self.form.sides();
        let dispatch = |bound: &[Bound]| {
            let parts: Vec<_> = bound.iter().map(|(part, _)| part.clone()).collect();
            let buffers = bound.iter().flat_map(|(_, buffers)| buffers.iter().copied());
            let bindings: Vec<_> = buffers.map(Binding::Read).chain(others.clone()).collect();
            let (kernel, grid) = self.form.kernel(&parts, variant);
            let dispatch = compiler.dispatch(&kernel, &bindings, move |batch| grid.at(batch));
            let (form, job_tokens) = (self.form, variant.job_pairs());
            let tiling = move |batch| Tiling { grid: grid.at(batch), job_tokens, input_bytes };
            let cost = move |batch| cost::product(form, &parts, tiling(batch), batch);
            dispatch
                .named(cost::product_name(form))
                .costing(cost)
                .weighing(move |_| grid.group_work())
        };
        bundles(parts, most_parts).map(dispatch).collect()
    }

    /// The widest type first, so that its workgroups are not the last to finish.
    fn parts<'w>(&self, weights: &'w Weights) -> Vec<Bound<'w>> {
        let (mut parts, mut first_row, mut first_expert) = (Vec::new(), 0, 0);
        for (matrices, rows) in self.runs(weights) {
            let routed = self.form.routing.filter(|_| first_expert == 0);
            let experts = routed.map_or(1, |routing| routing.experts);
            for (row, spans) in weights.cuts(&matrices, rows) {
                let part = if self.form.routing.is_some() {
                    let expert_at = |row: usize| first_expert + row / (rows / experts);
                    let rows = Rows::new(0, &spans);
                    Part { experts: expert_at(row)..expert_at(row + rows.count), rows }
                } else {
                    Part { rows: Rows::new(first_row + row, &spans), experts: 0..1 }
                };
                parts.push((part, spans.iter().map(|span| span.buffer).collect()));
            }
            (first_row, first_expert) = (first_row + rows, first_expert + experts);
        }
        parts.sort_by_key(|(part, _)| Reverse(part.row_bytes()));
        parts
    }

    /// Matrices that are read side by side, with their rows.
    fn runs(&self, weights: &Weights) -> Vec<(Vec<Matrix>, usize)> {
        if self.form.sides() == 1 && self.form.routing.is_none() {
            let runs = weights.runs(&self.matrices).into_iter();
            // The draft layer's head ends before its matrix does.
            return runs
                .map(|(first, rows)| (vec![first], rows.min(self.form.out_width)))
                .collect();
        }
        let sides = self.matrices.chunks(self.form.sides());
        sides.map(|sides| (sides.to_vec(), weights.runs(&sides[..1])[0].1)).collect()
    }
}

/// Runs of parts that one dispatch can bind and has the workgroups for.
fn bundles<'a, 'w>(
    mut rest: &'a [Bound<'w>],
    most_parts: usize,
) -> impl Iterator<Item = &'a [Bound<'w>]> {
    std::iter::from_fn(move || {
        let totals = rest.iter().take(most_parts).scan(0, |tiles, (part, _)| {
            *tiles += part.tiles();
            Some(*tiles)
        });
        let fitting = totals.take_while(|&tiles| tiles <= MOST_TILES).count();
        rest.split_off(..fitting.max(1))
    })
}
