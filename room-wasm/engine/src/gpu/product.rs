//! Products with matrices: the three kinds of projection, and the head.

use minijinja::context;
use wgpu::Buffer;

use super::Variant;
use super::dispatch::{Binding, Compiler, Dispatch};
use super::kernel::Kernel;
use super::repack::TILE_ROWS;
use super::weights::{Rows, Weights};
use crate::graph::Matrix;

/// `matmul.wgsl`'s tile, in rows and in tokens.
const MATMUL_TILE: usize = 64;

pub struct Product<'a> {
    pub x: &'a Buffer,
    /// The norm's weight, where the form has an epsilon.
    pub norm: Option<&'a Buffer>,
    /// One below the other, or gate and up.
    pub matrices: Vec<Matrix>,
    pub out: &'a Buffer,
    pub form: Form,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Form {
    pub kind: Kind,
    pub epsilon: Option<f32>,
    pub out_width: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// Onto what `out` holds.
    Added,
    Gated,
    /// Of the last row only.
    Head,
}

impl Product<'_> {
    pub fn plan(
        &self,
        compiler: &mut Compiler,
        weights: &Weights,
        variant: Variant,
    ) -> Vec<Dispatch> {
        let form = self.form;
        let runs: Vec<_> = match form.kind {
            Kind::Gated => vec![(self.matrices.clone(), form.out_width)],
            _ => weights
                .runs(&self.matrices)
                .into_iter()
                .map(|(first, rows)| (vec![first], rows))
                .collect(),
        };
        let mut dispatches = Vec::new();
        let mut first_row = 0;
        for (matrices, rows) in runs {
            for (row, spans) in weights.cuts(&matrices, rows) {
                let mut bindings: Vec<_> =
                    spans.iter().map(|span| Binding::Read(span.buffer)).collect();
                bindings.extend([Binding::Read(self.x), Binding::Write(self.out)]);
                bindings.extend(self.norm.map(Binding::Read));
                let rows = Rows::new(first_row + row, &spans);
                let (kernel, [group_rows, group_tokens]) = form.kernel(&rows, variant);
                let groups = rows.count.div_ceil(group_rows) as u32;
                dispatches.push(compiler.dispatch(&kernel, &bindings, move |batch| {
                    let tokens = if form.kind == Kind::Head { 1 } else { batch.rows };
                    [groups, tokens.div_ceil(group_tokens as u32)]
                }));
            }
            first_row += rows;
        }
        dispatches
    }
}

impl Form {
    /// The kernel, and how many rows and tokens one of its workgroups takes.
    pub fn kernel(self, rows: &Rows, variant: Variant) -> (Kernel, [usize; 2]) {
        let shared = context! {
            normed => self.epsilon.is_some(),
            epsilon => format!("{:e}", self.epsilon.unwrap_or_default()),
            adds => self.kind == Kind::Added,
            last_token_only => self.kind == Kind::Head,
            out_width => self.out_width,
            ..rows.constants()
        };
        let matrices = rows.matrices.len();
        match variant {
            Variant::Matvec { tiles, tokens, slices } => {
                let tiles = tiles.div_ceil(matrices);
                // The fewest slices that need no more rounds, so that few idle in the last.
                let blocks = rows.columns / 32;
                let slices = blocks.div_ceil(blocks.div_ceil(slices));
                let constants = context! { tiles, tokens, slices, ..shared };
                (Kernel::new("matvec.wgsl", constants), [tiles * TILE_ROWS, tokens])
            }
            Variant::Matmul { tokens } => {
                let constants = context! { tokens, ..shared };
                (Kernel::new("matmul.wgsl", constants), [MATMUL_TILE / matrices, MATMUL_TILE])
            }
        }
    }
}
