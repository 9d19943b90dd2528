//! From tokens to rows.

use std::ops::Range;

use minijinja::context;
use wgpu::Buffer;

use super::cost::Cost;
use super::dispatch::{Binding, Compiler, Dispatch};
use super::kernel::{Kernel, THREADS};
use super::weights::{Rows, Weights};
use crate::graph::Matrix;

/// A dispatch for each part of the table, with the tokens that it holds.
#[derive(Default)]
pub struct Embedding(Vec<(Range<usize>, Dispatch)>);

impl Embedding {
    pub fn plan(
        compiler: &mut Compiler,
        weights: &Weights,
        (table, vocabulary): (Matrix, usize),
        [tokens, out]: [&Buffer; 2],
    ) -> Self {
        let parts = weights.cuts(&[table], vocabulary).into_iter().map(|(first, spans)| {
            let rows = Rows::new(first, &spans);
            let bindings =
                [Binding::Read(spans[0].buffer), Binding::Read(tokens), Binding::Write(out)];
            let groups = (rows.columns / 32).div_ceil(THREADS) as u32;
            let dispatch =
                compiler.dispatch(&kernel(&rows), &bindings, move |batch| [groups, batch.rows]);
            let stored = spans[0].shape.weight_type.bytes(rows.columns);
            let cost = Cost::row_words(stored / 4 + rows.columns);
            (first..first + rows.count, dispatch.costing(cost))
        });
        Self(parts.collect())
    }

    /// `None` stands for a token that only the device knows, and that may lie in any part.
    pub fn dispatches(&self, tokens: Option<&[u32]>) -> impl Iterator<Item = &Dispatch> {
        let is_needed = move |part: &Range<usize>| {
            tokens.is_none_or(|tokens| tokens.iter().any(|&token| part.contains(&(token as usize))))
        };
        self.0.iter().filter(move |(part, _)| is_needed(part)).map(|(_, dispatch)| dispatch)
    }
}

pub fn kernel(rows: &Rows) -> Kernel {
    let &Rows { first, count, columns, .. } = rows;
    let matrices = rows.described();
    Kernel::new("embed.wgsl", context! { matrices, first_row => first, rows => count, columns })
}
