//! Where matrices lie on the device, and their way there.
//!
//! The matrices of one projection are stacked where their types agree, so that one dispatch
//! multiplies by all. A stack that is larger than a binding is cut into parts by rows, and a stack
//! of experts between two of them.

use minijinja::{Value, context};
use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::Gpu;
use super::memory::Memory;
use super::repack::{BlockLayout, PIECE_BYTES, TILE_ROWS};
use crate::graph::{Graph, Matrix, MatrixShape, Op, WeightType};

/// Kernels take at least a tile for each workgroup, and a dispatch has at most this many.
pub const MOST_TILES: usize = 65_535;

pub struct Weights {
    stacks: Vec<Stack>,
    places: Vec<Place>,
}

struct Stack {
    shape: MatrixShape,
    part_rows: usize,
    parts: Vec<Buffer>,
}

#[derive(Clone)]
struct Place {
    stack: usize,
    /// Within the stack, at the start of a tile.
    first_row: usize,
    rows: usize,
    /// Rows that have arrived and do not yet fill a tile.
    waiting: Vec<u8>,
}

/// Rows of a stack that lie in one buffer.
pub struct Span<'a> {
    pub buffer: &'a Buffer,
    first_tile: usize,
    /// With the rows that follow in this buffer.
    pub shape: MatrixShape,
}

impl Weights {
    pub fn new(memory: &mut Memory, graph: &Graph) -> Result<Self, Problem> {
        let projections = graph.ops.iter().filter_map(|op| match op {
            Op::Project { weights, .. } => Some(weights.clone()),
            _ => None,
        });
        let singles = (0..graph.matrices.len()).map(|index| vec![Matrix(index)]);
        let mut shapes: Vec<MatrixShape> = Vec::new();
        let mut places = vec![None; graph.matrices.len()];
        for group in projections.chain(singles) {
            let first_of_group = shapes.len();
            for Matrix(index) in group {
                let shape = graph.matrices[index];
                places[index].get_or_insert_with(|| stack_onto(&mut shapes, first_of_group, shape));
            }
        }
        let places: Vec<Place> = places.into_iter().flatten().collect();
        let mut experts = vec![None; shapes.len()];
        for op in graph.experts() {
            for matrix in [op.gate, op.up, op.down] {
                experts[places[matrix.0].stack] = Some(op.count);
            }
        }
        let stacks = shapes.into_iter().zip(experts);
        let stacks = stacks.map(|(shape, experts)| Stack::new(memory, shape, experts));
        Ok(Self { stacks: stacks.collect::<Result<_, _>>()?, places })
    }

    /// Uploads the tiles that these rows complete.
    pub fn write_rows(&mut self, gpu: &Gpu, matrix: Matrix, first_row: usize, bytes: &[u8]) {
        let place = &mut self.places[matrix.0];
        let stack = &self.stacks[place.stack];
        let row_bytes = row_bytes(stack.shape);
        let mut row = first_row - place.waiting.len() / row_bytes;
        let mut rows = std::mem::take(&mut place.waiting);
        rows.extend_from_slice(bytes);
        let end = row + rows.len() / row_bytes;
        let ready = if end == place.rows { end } else { end - end % TILE_ROWS };
        place.waiting = rows.split_off((ready - row) * row_bytes);

        let tiles = BlockLayout::of(stack.shape.weight_type).repack(&rows, row_bytes);
        let mut tiles = tiles.as_slice();
        while !tiles.is_empty() {
            let span = stack.span(place.first_row + row);
            let room = span.shape.rows.next_multiple_of(TILE_ROWS) * row_bytes;
            let (here, rest) = tiles.split_at(room.min(tiles.len()));
            gpu.write(span.buffer, span.first_tile * TILE_ROWS * row_bytes, here);
            (tiles, row) = (rest, row + span.shape.rows);
        }
    }

    /// Cuts `matrices`, one below the other, into runs that are contiguous in a stack. Each is given
    /// as its first matrix and its rows.
    pub fn runs(&self, matrices: &[Matrix]) -> Vec<(Matrix, usize)> {
        let place = |matrix: &Matrix| &self.places[matrix.0];
        let follows =
            |a: &Place, b: &Place| a.stack == b.stack && a.first_row + a.rows == b.first_row;
        let runs = matrices.chunk_by(|a, b| follows(place(a), place(b)));
        runs.map(|run| (run[0], run.iter().map(|matrix| place(matrix).rows).sum())).collect()
    }

    /// Cuts `rows` rows of `matrices`, side by side, wherever one of them changes buffers. Each cut
    /// is given as its first row and a span of every matrix.
    pub fn cuts(&self, matrices: &[Matrix], rows: usize) -> Vec<(usize, Vec<Span<'_>>)> {
        let mut cuts = Vec::new();
        let mut row = 0;
        while row < rows {
            let places = matrices.iter().map(|matrix| &self.places[matrix.0]);
            let mut spans: Vec<_> =
                places.map(|at| self.stacks[at.stack].span(at.first_row + row)).collect();
            let shortest = spans.iter().map(|span| span.shape.rows).fold(rows - row, usize::min);
            spans.iter_mut().for_each(|span| span.shape.rows = shortest);
            cuts.push((row, spans));
            row += shortest;
        }
        cuts
    }
}

/// Extends the last stack if it is of this group and can take the matrix, or else starts one.
fn stack_onto(stacks: &mut Vec<MatrixShape>, first_of_group: usize, shape: MatrixShape) -> Place {
    let fits = |last: &MatrixShape| {
        MatrixShape { rows: shape.rows, ..*last } == shape && last.rows.is_multiple_of(TILE_ROWS)
    };
    if !stacks[first_of_group..].last().is_some_and(fits) {
        stacks.push(MatrixShape { rows: 0, ..shape });
    }
    let stack = stacks.len() - 1;
    let first_row = stacks[stack].rows;
    stacks[stack].rows += shape.rows;
    Place { stack, first_row, rows: shape.rows, waiting: Vec::new() }
}

fn row_bytes(shape: MatrixShape) -> usize {
    shape.weight_type.bytes(shape.columns)
}

impl Stack {
    fn new(
        memory: &mut Memory,
        shape: MatrixShape,
        experts: Option<usize>,
    ) -> Result<Self, Problem> {
        let tile_bytes = TILE_ROWS * row_bytes(shape);
        let tiles = shape.rows.div_ceil(TILE_ROWS);
        let fitting = memory.largest_binding() as usize / tile_bytes;
        let part_tiles = match experts.map(|count| tiles / count) {
            Some(each) => (fitting / each).max(1) * each,
            None => fitting.clamp(1, MOST_TILES),
        };
        let part =
            |first| memory.storage("weights", &[part_tiles.min(tiles - first), tile_bytes / 4]);
        let parts = (0..tiles).step_by(part_tiles).map(part).collect::<Result<_, _>>()?;
        Ok(Self { shape, part_rows: part_tiles * TILE_ROWS, parts })
    }

    fn span(&self, row: usize) -> Span<'_> {
        let within = row % self.part_rows;
        let rows = (self.part_rows - within).min(self.shape.rows - row);
        let shape = MatrixShape { rows, ..self.shape };
        Span { buffer: &self.parts[row / self.part_rows], first_tile: within / TILE_ROWS, shape }
    }
}

/// What `weights.wgsl` needs to know of matrices that a kernel reads side by side.
#[derive(Debug, Clone)]
pub struct Rows {
    /// The first one's index in the whole matrix, or in the result.
    pub first: usize,
    pub count: usize,
    pub columns: usize,
    /// Each matrix's type, and its first tile in its buffer.
    pub matrices: Vec<(WeightType, usize)>,
}

impl Rows {
    pub fn new(first: usize, spans: &[Span]) -> Self {
        let matrices = spans.iter().map(|span| (span.shape.weight_type, span.first_tile)).collect();
        Self { first, count: spans[0].shape.rows, columns: spans[0].shape.columns, matrices }
    }

    /// The `matrices` of `weights.wgsl`. A kernel may read those of several `Rows`.
    pub fn described(&self) -> Vec<Value> {
        let last_tile = (self.count - 1) / TILE_ROWS;
        let matrices = self.matrices.iter().map(|&(weight_type, first_tile)| {
            let layout = BlockLayout::of(weight_type).constants(self.columns);
            let tile_pieces = TILE_ROWS * weight_type.bytes(self.columns) / PIECE_BYTES;
            context! { layout, tile_pieces, first_tile, last_tile }
        });
        matrices.collect()
    }
}
