//! The f16 keys and values of one attention, laid out as panels for the matrix product.

use half::f16;
use half::slice::HalfFloatSliceExt;
use pooled_protocol::pass::PAGE;
use pooled_protocol::problem::Problem;

use super::buffer::Buffer;
use super::panels::{Line, PANEL_ROWS, Panel};
use super::window::Window;
use crate::graph::{Attention, MAX_HEAD_SIZE, WeightType};

/// Positions that are attended to in one piece: a page, so that one is simple to copy.
pub const SEGMENT: usize = PAGE as usize;

/// For each head and segment, keys as a `[SEGMENT, head_size]` matrix, then values as a
/// `[head_size, SEGMENT]` matrix.
pub struct Cache {
    lines: Buffer<Line>,
    heads: usize,
    head_size: usize,
}

pub struct Segment<'a> {
    lines: &'a [Line],
    head_size: usize,
}

pub struct HeadWriter<'a> {
    lines: &'a mut [Line],
    head_size: usize,
}

impl Cache {
    pub fn new(attention: &Attention, context: usize) -> Result<Self, Problem> {
        let &Attention { kv_heads: heads, head_size, .. } = attention;
        let lines = Buffer::zeroed(&[heads, context.div_ceil(SEGMENT), segment_lines(head_size)])?;
        Ok(Self { lines, heads, head_size })
    }

    pub fn segment(&self, head: usize, segment: usize) -> Segment<'_> {
        let (head_size, length) = (self.head_size, segment_lines(self.head_size));
        let first = self.lines.len() / self.heads * head + segment * length;
        Segment { lines: &self.lines[first..][..length], head_size }
    }

    /// The keys and the values of the first `positions`, both `[position, head, dimension]`.
    #[cfg(feature = "fixtures")]
    pub fn read(&self, positions: usize) -> [Vec<f16>; 2] {
        let (mut keys, mut values) = (Vec::new(), Vec::new());
        for (at, head) in (0..positions).flat_map(|at| (0..self.heads).map(move |head| (at, head)))
        {
            let lines: &[[f16; PANEL_ROWS]] =
                bytemuck::cast_slice(self.segment(head, at / SEGMENT).lines);
            let (at, size) = (at % SEGMENT, self.head_size);
            keys.extend(
                lines[key_line(size, at)..][..size].iter().map(|line| line[at % PANEL_ROWS]),
            );
            values.extend(
                (0..size).step_by(PANEL_ROWS).flat_map(|n| lines[value_line(size, n) + at]),
            );
        }
        [keys, values]
    }

    /// Each head's part of a page.
    pub fn page(&mut self, page: usize) -> impl Iterator<Item = &mut [Line]> {
        let (head, length) = (self.lines.len() / self.heads, segment_lines(self.head_size));
        self.lines.chunks_exact_mut(head).map(move |head| &mut head[page * length..][..length])
    }

    /// Gives `write` each head, `heads_per_task` of them to a thread.
    pub fn write(&mut self, heads_per_task: usize, write: impl Fn(usize, HeadWriter) + Sync) {
        let (head_size, length) = (self.head_size, self.lines.len() / self.heads);
        let window = Window::new(&mut self.lines, self.heads, length);
        window.in_parallel([heads_per_task, length], |[first, _], mut heads| {
            for head in 0..heads.rows() {
                write(first + head, HeadWriter { lines: heads.row(head), head_size });
            }
        });
    }
}

impl Segment<'_> {
    /// The keys of 32 positions from `first` on.
    pub fn keys(&self, first: usize) -> Panel<'_> {
        f16_panel(&self.lines[key_line(self.head_size, first)..][..self.head_size])
    }

    /// 32 dimensions from `first` on, of the values of the first `positions`.
    pub fn values(&self, first: usize, positions: usize) -> Panel<'_> {
        f16_panel(&self.lines[value_line(self.head_size, first)..][..positions])
    }
}

impl HeadWriter<'_> {
    pub fn store(&mut self, position: usize, key: &[f32], value: &[f32]) {
        let segment = &mut self.lines[position / SEGMENT * segment_lines(self.head_size)..];
        let segment: &mut [[f16; PANEL_ROWS]] = bytemuck::cast_slice_mut(segment);
        let position = position % SEGMENT;
        let halves = &mut [f16::ZERO; MAX_HEAD_SIZE][..self.head_size];
        halves.convert_from_f32_slice(key);
        for (line, half) in segment[key_line(self.head_size, position)..].iter_mut().zip(halves) {
            line[position % PANEL_ROWS] = *half;
        }
        for (first, value) in (0..).step_by(PANEL_ROWS).zip(value.chunks_exact(PANEL_ROWS)) {
            segment[value_line(self.head_size, first) + position].convert_from_f32_slice(value);
        }
    }
}

fn f16_panel(lines: &[Line]) -> Panel<'_> {
    Panel { lines, weight_type: WeightType::F16 }
}

fn segment_lines(head_size: usize) -> usize {
    2 * SEGMENT * head_size / PANEL_ROWS
}

/// Where the panel of keys that holds `position` starts.
fn key_line(head_size: usize, position: usize) -> usize {
    position / PANEL_ROWS * head_size
}

/// Where the panel of values that holds `dimension` starts.
fn value_line(head_size: usize, dimension: usize) -> usize {
    segment_lines(head_size) / 2 + dimension / PANEL_ROWS * SEGMENT
}
