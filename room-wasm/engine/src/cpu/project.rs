//! Whole matrices times a step's rows, a panel to a task.

use pooled_protocol::problem::Problem;

use super::activations::{Activations, BLOCK_WORDS, ROWS_PER_TASK};
use super::buffer::Buffer;
use super::isa::Isa;
use super::math::rms_norm;
use super::matmul::{Combine, multiply};
use super::panels::{PANEL_ROWS, Panels};
use super::window::Window;
use crate::weight_type::BLOCK;

/// Room for a product's input.
pub struct Staging {
    normed: Buffer<f32>,
    words: Buffer<u32>,
}

impl Staging {
    pub fn new(rows: usize, columns: usize) -> Result<Self, Problem> {
        let words = Buffer::zeroed(&[rows, columns / BLOCK, BLOCK_WORDS])?;
        Ok(Self { normed: Buffer::zeroed(&[rows, columns])?, words })
    }

    /// `x`, or `N(x)` given a norm's weight and epsilon, in the forms that `matrices` multiply.
    pub fn prepare<'a, 'm, I: Isa>(
        &'a mut self,
        isa: I,
        x: &'a [f32],
        norm: Option<(&[f32], f32)>,
        matrices: impl Iterator<Item = &'m Panels>,
    ) -> Activations<'a, I> {
        let (columns, quantized) = matrices.fold((0, false), |(_, quantized), matrix| {
            (matrix.shape.columns, quantized || matrix.shape.weight_type.is_quantized())
        });
        let floats = match norm {
            None => x,
            Some((weight, epsilon)) => {
                let window = Window::new(&mut self.normed, x.len() / columns, columns);
                window.in_parallel([ROWS_PER_TASK, columns], |[first, _], mut part| {
                    for row in 0..part.rows() {
                        part.row(row).copy_from_slice(&x[(first + row) * columns..][..columns]);
                        rms_norm(isa.simd(), part.row(row), weight, epsilon);
                    }
                });
                &self.normed[..x.len()]
            }
        };
        let floats = Activations::floats(floats, columns);
        if quantized { floats.quantized(isa, &mut self.words) } else { floats }
    }
}

/// `[W₀; W₁; …] · x`, combined into `out`.
pub fn stacked<'m, I: Isa>(
    isa: I,
    matrices: impl Iterator<Item = &'m Panels> + Clone + Sync,
    x: Activations<I>,
    combine: Combine,
    mut out: Window<f32>,
) {
    if matrices.clone().all(|matrix| matrix.shape.rows.is_multiple_of(PANEL_ROWS)) {
        let find = |mut row: usize| {
            for matrix in matrices.clone() {
                if row < matrix.shape.rows {
                    return (matrix, row);
                }
                row -= matrix.shape.rows;
            }
            unreachable!("the result has a column for each row")
        };
        return by_panels(out, find, |(matrix, row), out| {
            multiply(isa, matrix.panel(row), x, combine, out);
        });
    }
    // A part of `out` could span two matrices, so they take turns.
    let mut first = 0;
    for matrix in matrices {
        let out = out.strip(first, matrix.shape.rows);
        by_rows_of(matrix, out, |row, out| multiply(isa, matrix.panel(row), x, combine, out));
        first += matrix.shape.rows;
    }
}

/// `silu(gate · x) ⊙ (up · x)`
pub fn gated<I: Isa>(isa: I, [gate, up]: [&Panels; 2], x: Activations<I>, out: Window<f32>) {
    by_rows_of(gate, out, |row, mut out| {
        multiply(isa, gate.panel(row), x, Combine::Replace, out.strip(0, PANEL_ROWS));
        multiply(isa, up.panel(row), x, Combine::Gate, out);
    });
}

/// Gives `fill` each panel's first row and its columns of `out`, in the member that holds it.
pub fn by_rows_of(matrix: &Panels, out: Window<f32>, fill: impl Fn(usize, Window<f32>) + Sync) {
    by_panels(out, |row| (matrix, row), |(_, row), out| fill(row, out));
}

/// `find` gives the matrix and its row for a column of `out`.
fn by_panels<'m>(
    out: Window<f32>,
    find: impl Fn(usize) -> (&'m Panels, usize) + Sync,
    fill: impl Fn((&'m Panels, usize), Window<f32>) + Sync,
) {
    let owner = |[_, column]: [usize; 2]| {
        let (matrix, row) = find(column);
        matrix.owner(row)
    };
    let part = [out.rows(), PANEL_ROWS];
    find(0).0.team.fill(out, part, owner, |[_, column], out| fill(find(column), out));
}
