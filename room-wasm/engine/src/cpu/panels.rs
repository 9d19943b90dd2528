//! A matrix laid out so that each vector lane works on a row of its own.
//!
//! A panel is 32 rows, interleaved in units of one float, one scale or four quantized bytes: the
//! first unit of every row, then the second of every row, and so on. A product reads a panel once,
//! front to back, and never sums across lanes. Blocks are in the plain order of their `Format`.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use pooled_protocol::problem::Problem;

use super::buffer::Buffer;
use super::team::Team;
use super::window::Window;
use crate::graph::{MatrixShape, WeightType};
use crate::weight_type::BLOCK;

pub const PANEL_ROWS: usize = 32;
/// Panels that are dealt to a team at a time, so that a draft's part of the head is shared too.
const LONGEST_PERIOD: usize = 256;

/// A cache line: two bytes of each of a panel's rows, or four bytes of half of them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u8; 64]);

pub struct Panels {
    pub shape: MatrixShape,
    pub team: Team,
    /// This member holds its share of every run of so many panels.
    period: usize,
    own: Range<usize>,
    lines: Buffer<Line>,
}

/// One panel, or its first columns.
#[derive(Clone, Copy)]
pub struct Panel<'a> {
    pub lines: &'a [Line],
    pub weight_type: WeightType,
}

impl Panels {
    /// Of a matrix that stacks `experts`, a member holds the same panels of each.
    pub fn new(shape: MatrixShape, experts: Option<usize>, team: &Team) -> Result<Self, Problem> {
        let panels = shape.rows.div_ceil(PANEL_ROWS);
        let period = experts.map_or(panels.min(LONGEST_PERIOD), |experts| panels / experts).max(1);
        let own = team.share(period);
        let held = panels / period * own.len() + (panels % period).clamp(own.start, own.end);
        let lines = Buffer::zeroed(&[held - own.start, panel_lines(shape)])?;
        Ok(Self { shape, team: team.clone(), period, own, lines })
    }

    /// The member that holds `row`.
    pub fn owner(&self, row: usize) -> usize {
        self.team.owner(row / PANEL_ROWS % self.period, self.period)
    }

    /// The panel that holds `row`, which is this member's.
    pub fn panel(&self, row: usize) -> Panel<'_> {
        let lines = &self.lines[self.place(row).expect("the row is held here")];
        Panel { lines, weight_type: self.shape.weight_type }
    }

    fn place(&self, row: usize) -> Option<Range<usize>> {
        let (run, within) = (row / PANEL_ROWS / self.period, row / PANEL_ROWS % self.period);
        let length = panel_lines(self.shape);
        let first = || (run * self.own.len() + within - self.own.start) * length;
        self.own.contains(&within).then(|| first()..first() + length)
    }

    /// `bytes` are whole rows as GGUF lays them out.
    pub fn write_rows(&mut self, first_row: usize, bytes: &[u8]) {
        let MatrixShape { columns, weight_type, .. } = self.shape;
        for (row, bytes) in (first_row..).zip(bytes.chunks_exact(weight_type.bytes(columns))) {
            let Some(place) = self.place(row) else { continue };
            let bytes = weight_type.to_plain(bytes);
            let panel = bytemuck::cast_slice_mut(&mut self.lines[place]);
            for_each_unit(weight_type, columns, row, |in_row, in_panel, size| {
                panel[in_panel..][..size].copy_from_slice(&bytes[in_row..][..size]);
            });
        }
    }

    /// Each token's row, as an embedding.
    pub fn look_up(&self, tokens: &[u32], out: Window<f32>) {
        let owner = |[at, _]: [usize; 2]| self.owner(tokens[at] as usize);
        self.team.fill(out, [1, self.shape.columns], owner, |[at, _], mut out| {
            self.read_row(tokens[at] as usize, out.row(0));
        });
    }

    fn read_row(&self, row: usize, out: &mut [f32]) {
        let Panel { lines, weight_type } = self.panel(row);
        let weights = weight_type.block().max(BLOCK);
        let length = weight_type.bytes(weights);
        let blocks = bytemuck::cast_slice::<_, u8>(lines).chunks_exact(length * PANEL_ROWS);
        let bytes = &mut [0; 256][..length];
        for (block, out) in blocks.zip(out.chunks_exact_mut(weights)) {
            for_each_unit(weight_type, weights, row, |in_row, in_panel, size| {
                bytes[in_row..][..size].copy_from_slice(&block[in_panel..][..size]);
            });
            weight_type.dequantize_plain(bytes, out);
        }
    }
}

fn panel_lines(shape: MatrixShape) -> usize {
    shape.weight_type.bytes(shape.columns) * PANEL_ROWS / size_of::<Line>()
}

/// Gives each of a row's units: its offset in the row, its offset in the panel, and its size.
#[inline(always)]
fn for_each_unit(
    weight_type: WeightType,
    columns: usize,
    row: usize,
    mut visit: impl FnMut(usize, usize, usize),
) {
    let mut unit =
        |offset, size| visit(offset, offset * PANEL_ROWS + row % PANEL_ROWS * size, size);
    match weight_type.format() {
        None if weight_type == WeightType::F32 => (0..columns).for_each(|at| unit(4 * at, 4)),
        None => (0..columns).for_each(|at| unit(2 * at, 2)),
        Some(format) => {
            let (scales, length) = (format.scale_bytes(), format.block_bytes());
            for block in (0..weight_type.bytes(columns)).step_by(length) {
                (0..scales / 2).for_each(|scale| unit(block + 2 * scale, 2));
                (0..(length - scales) / 4).for_each(|word| unit(block + scales + 4 * word, 4));
            }
        }
    }
}
