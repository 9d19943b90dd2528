//! A mixture of experts. A step's rows are grouped by expert, so that each expert is read once.

use std::iter::once;

use pooled_protocol::problem::Problem;

use super::buffer::Buffer;
use super::isa::Isa;
use super::math::{dot, sigmoid};
use super::matmul::{Combine, multiply};
use super::panels::{PANEL_ROWS, Panels};
use super::project::{self, Staging};
use super::routes::Routes;
use super::window::Window;
use crate::graph::{Experts, Graph, Matrix};

/// Room for any of a graph's mixtures. A visit is one row going to one expert.
pub struct Scratch {
    routes: Routes,
    /// `[rows, experts]`
    scores: Buffer<f32>,
    /// `[rows, width]`: the shared expert's part of the result.
    shared: Buffer<f32>,
    /// `[visits, width]`: each visit's input, and then its result.
    visits: Buffer<f32>,
    /// `[visits, an expert's width]`, or `[rows, the shared expert's]`.
    hidden: Buffer<f32>,
    staging: Staging,
}

/// One mixture, for one step.
pub struct Mix<'a, I> {
    pub isa: I,
    pub op: &'a Experts,
    pub matrices: &'a [Panels],
    pub vectors: &'a [Buffer<f32>],
}

impl Scratch {
    pub fn new(graph: &Graph, rows: usize) -> Result<Self, Problem> {
        let most = |size: &dyn Fn(&Experts) -> usize| graph.experts().map(size).max().unwrap_or(0);
        let columns = |matrix: Matrix| graph.matrices[matrix.0].columns;
        let (used, width) = (most(&|op| op.used), most(&|op| columns(op.gate)));
        let hidden = most(&|op| columns(op.shared[2]).max(op.used * columns(op.down)));
        let widest = width.max(hidden.div_ceil(used.max(1))).next_multiple_of(PANEL_ROWS);
        Ok(Self {
            routes: Routes::default(),
            scores: Buffer::zeroed(&[rows, most(&|op| op.count)])?,
            shared: Buffer::zeroed(&[rows, width])?,
            visits: Buffer::zeroed(&[rows, used, width])?,
            hidden: Buffer::zeroed(&[rows, hidden])?,
            staging: Staging::new(rows * used, widest)?,
        })
    }
}

impl<I: Isa> Mix<'_, I> {
    /// Adds onto `x`. `staging` has room for its rows.
    pub fn run(&self, x: &mut [f32], staging: &mut Staging, scratch: &mut Scratch) {
        let Self { isa, op, .. } = *self;
        let (router, [gate, up, down]) =
            (self.matrix(op.router), op.shared.map(|m| self.matrix(m)));
        let (width, hidden) = (gate.shape.columns, gate.shape.rows);
        let rows = x.len() / width;
        let norm = (&*self.vectors[op.norm.weight.0], op.norm.epsilon);
        let u = staging.prepare(isa, x, Some(norm), [router, gate, up].into_iter());

        project::gated(isa, [gate, up], u, Window::new(&mut scratch.hidden, rows, hidden));
        let inner =
            scratch.staging.prepare(isa, &scratch.hidden[..rows * hidden], None, once(down));
        let shared = Window::new(&mut scratch.shared, rows, width);
        project::stacked(isa, once(down), inner, Combine::Replace, shared);
        for (shared, u) in scratch.shared.chunks_exact_mut(width).zip(u.floats.chunks(width)) {
            let share = sigmoid(dot(isa.simd(), u, &self.vectors[op.shared_router.0]));
            shared.iter_mut().for_each(|value| *value *= share);
        }

        let scores = Window::new(&mut scratch.scores, rows, op.count);
        project::stacked(isa, once(router), u, Combine::Replace, scores);
        scratch.routes.choose(&scratch.scores[..rows * op.count], op.count, op.used);
        let inputs = Window::new(&mut scratch.visits, rows * op.used, width);
        inputs.in_parallel([op.used, width], |[first, _], mut inputs| {
            for n in 0..inputs.rows() {
                let row = scratch.routes.row(first + n);
                inputs.row(n).copy_from_slice(&u.floats[row * width..][..width]);
            }
        });
        self.visit(rows * op.used, scratch);

        Window::new(x, rows, width).in_parallel([1, width], |[row, _], mut x| {
            let results = scratch
                .routes
                .of_row(row)
                .map(|(visit, share)| (&scratch.visits[visit * width..][..width], share));
            for (result, share) in results.chain([(&scratch.shared[row * width..][..width], 1.0)]) {
                x.row(0).iter_mut().zip(result).for_each(|(x, value)| *x += share * value);
            }
        });
    }

    /// Replaces each visit's input by its result. A task takes the same panel of every expert, so
    /// tasks are equal however unevenly the rows were routed.
    fn visit(&self, count: usize, scratch: &mut Scratch) {
        let Scratch { routes, visits, hidden, staging, .. } = scratch;
        let (isa, op) = (self.isa, self.op);
        let [gate, up, down] = [op.gate, op.up, op.down].map(|matrix| self.matrix(matrix));
        let (width, inner) = (gate.shape.columns, down.shape.columns);

        let x = staging.prepare(isa, &visits[..count * width], None, [gate, up].into_iter());
        project::by_rows_of(gate, Window::new(hidden, count, inner), |row, mut out| {
            for (expert, group) in routes.groups() {
                let (row, x) = (expert * inner + row, x.skip(group.start));
                multiply(isa, gate.panel(row), x, Combine::Replace, out.band(group.clone()));
                multiply(isa, up.panel(row), x, Combine::Gate, out.band(group));
            }
        });
        let x = staging.prepare(isa, &hidden[..count * inner], None, once(down));
        project::by_rows_of(down, Window::new(visits, count, width), |row, mut out| {
            for (expert, group) in routes.groups() {
                let (row, x) = (expert * width + row, x.skip(group.start));
                multiply(isa, down.panel(row), x, Combine::Replace, out.band(group));
            }
        });
    }

    fn matrix(&self, matrix: Matrix) -> &Panels {
        &self.matrices[matrix.0]
    }
}
