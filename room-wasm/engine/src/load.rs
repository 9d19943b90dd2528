//! Streams a stage's weights from their files into an executor, a few MiB at a time.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::try_join;
use pooled_protocol::problem::Problem;

use crate::architecture::{Blueprint, Slot, Weight};
use crate::files::refusal::damaged;
use crate::files::{self, Stored};
use crate::graph::{Executor, Graph, Matrix};
use crate::source::Source;

/// Large enough to hide a request's latency, and small beside a tab's memory.
pub const PIECE_BYTES: usize = 4 << 20;
/// Padding between tensors that is read rather than skipped.
const MAX_GAP: u64 = 4 << 10;

pub async fn stream(
    executor: &mut impl Executor,
    blueprint: &Blueprint,
    tensors: &BTreeMap<String, Stored>,
    source: &impl Source,
    report: impl FnMut(u64, u64),
) -> Result<(), Problem> {
    let pieces = plan_pieces(&blueprint.weights, tensors);
    source.will_read(pieces.iter().map(|piece| (piece.file, piece.range.clone())));
    let mut progress = Progress::start(pieces.iter().map(Piece::size).sum(), report);
    let read = async |index: usize| match pieces.get(index) {
        Some(piece) => files::read(source, piece.file, piece.range.clone()).await,
        None => Ok(Vec::new()),
    };
    let mut writer =
        Writer { executor, graph: &blueprint.graph, row: Vec::new(), converted: Vec::new() };
    let mut bytes = read(0).await?;
    for (index, piece) in pieces.iter().enumerate() {
        // The read is polled first, so it is under way while the write computes.
        (bytes, ()) = try_join!(read(index + 1), writer.write(piece, &bytes))?;
        progress.advance(piece.size());
    }
    Ok(())
}

/// One read: part of a large tensor, or several small neighbours.
struct Piece<'a> {
    file: usize,
    range: Range<u64>,
    parts: Vec<Part<'a>>,
}

struct Part<'a> {
    weight: &'a Weight,
    stored: &'a Stored,
    rows: Range<usize>,
}

/// In the files' order.
fn plan_pieces<'a>(weights: &'a [Weight], tensors: &'a BTreeMap<String, Stored>) -> Vec<Piece<'a>> {
    let mut weights: Vec<_> =
        weights.iter().map(|weight| (weight, &tensors[&weight.name])).collect();
    weights.sort_by_key(|(_, stored)| (stored.file, stored.offset));
    let mut pieces: Vec<Piece> = Vec::new();
    for (weight, stored) in weights {
        let step = match weight.slot {
            Slot::Vector(_) => weight.rows,
            _ => (PIECE_BYTES / stored.weight_type.bytes(weight.columns)).max(1),
        };
        for first in (0..weight.rows).step_by(step) {
            let rows = first..weight.rows.min(first + step);
            let (file, range) = (stored.file, stored.rows(rows.clone()));
            let part = Part { weight, stored, rows };
            match pieces.last_mut().filter(|last| last.can_take(file, &range)) {
                Some(last) => {
                    last.range.end = range.end;
                    last.parts.push(part);
                }
                None => pieces.push(Piece { file, range, parts: vec![part] }),
            }
        }
    }
    pieces
}

impl Piece<'_> {
    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn can_take(&self, file: usize, next: &Range<u64>) -> bool {
        file == self.file
            && next.start.checked_sub(self.range.end).is_some_and(|gap| gap <= MAX_GAP)
            && next.end - self.range.start <= PIECE_BYTES as u64
    }
}

struct Writer<'a, E> {
    executor: &'a mut E,
    graph: &'a Graph,
    row: Vec<f32>,
    converted: Vec<u8>,
}

impl<E: Executor> Writer<'_, E> {
    async fn write(&mut self, piece: &Piece<'_>, bytes: &[u8]) -> Result<(), Problem> {
        for part in &piece.parts {
            let Range { start, end } = part.stored.rows(part.rows.clone());
            let [start, end] = [start, end].map(|offset| (offset - piece.range.start) as usize);
            self.write_part(part, &bytes[start..end]).await?;
        }
        Ok(())
    }

    async fn write_part(&mut self, part: &Part<'_>, mut bytes: &[u8]) -> Result<(), Problem> {
        let Part { weight, stored, rows } = part;
        // A GPU need not carry a NaN through to the logits, where it would be noticed.
        if !stored.weight_type.all_finite(bytes) {
            let fault = format!("has numbers that are not finite in `{}`", stored.name);
            return Err(damaged("The model", fault));
        }
        if let Slot::Vector(vector) = weight.slot {
            self.row.resize(self.graph.vectors[vector.0], 0.0);
            stored.weight_type.dequantize(bytes, &mut self.row);
            self.executor.write_vector(vector, &self.row);
            return Ok(());
        }
        let (turns, mut row) = (weight.turns(), rows.start);
        while row < rows.end {
            let (matrix, run) = run_from(&turns, row);
            let count = run.len().min(rows.end - row);
            let (now, later) = bytes.split_at(count * stored.weight_type.bytes(weight.columns));
            self.write_rows(matrix, run.start, stored, now).await?;
            (row, bytes) = (row + count, later);
        }
        Ok(())
    }

    async fn write_rows(
        &mut self,
        matrix: Matrix,
        first_row: usize,
        stored: &Stored,
        bytes: &[u8],
    ) -> Result<(), Problem> {
        let (stored_type, shape) = (stored.weight_type, self.graph.matrices[matrix.0]);
        if shape.weight_type == stored_type {
            return self.executor.write_rows(matrix, first_row, bytes).await;
        }
        self.row.resize(shape.columns, 0.0);
        self.converted.clear();
        for row in bytes.chunks_exact(stored_type.bytes(shape.columns)) {
            stored_type.dequantize(row, &mut self.row);
            shape.weight_type.quantize(&self.row, &mut self.converted);
        }
        self.executor.write_rows(matrix, first_row, &self.converted).await
    }
}

/// The matrix whose turn it is at a weight's `row`, and its rows from there to the turn's end.
fn run_from(turns: &[(Matrix, usize)], row: usize) -> (Matrix, Range<usize>) {
    let period: usize = turns.iter().map(|(_, rows)| rows).sum();
    let (round, mut within) = (row / period, row % period);
    for &(matrix, rows) in turns {
        if within < rows {
            return (matrix, round * rows + within..(round + 1) * rows);
        }
        within -= rows;
    }
    unreachable!("the turns fill the period")
}

/// Reports bytes done and bytes in all.
pub struct Progress<F> {
    done: u64,
    total: u64,
    report: F,
}

impl<F: FnMut(u64, u64)> Progress<F> {
    pub fn start(total: u64, mut report: F) -> Self {
        report(0, total);
        Self { done: 0, total, report }
    }

    pub fn advance(&mut self, bytes: u64) {
        self.done += bytes;
        (self.report)(self.done, self.total);
    }
}
