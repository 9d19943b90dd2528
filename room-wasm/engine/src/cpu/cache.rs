//! The f16 keys and values of one attention, laid out as panels for the matrix product.

use half::f16;
use half::slice::HalfFloatSliceExt;
use pooled_protocol::pass::PAGE;
use pooled_protocol::problem::Problem;

use super::buffer::Buffer;
use super::panels::{Line, PANEL_ROWS, Panel};
use super::team::Team;
use super::window::Window;
use crate::graph::{Attention, MAX_HEAD_SIZE, WeightType};

/// Positions that are attended to in one piece: a page, so that one is simple to copy.
pub const SEGMENT: usize = PAGE as usize;

/// A head's segments are dealt into the team's stripes, and the stripes of all heads to its members.
/// For each stripe that is held here and each of its segments, the cache has keys as a
/// `[SEGMENT, head_size]` matrix, then values as a `[head_size, SEGMENT]` matrix.
pub struct Cache {
    pub team: Team,
    lines: Buffer<Line>,
    heads: usize,
    head_size: usize,
    /// Where the deal begins: after the last cache's, so that any one page is spread evenly.
    first_owner: usize,
    /// Each `[head, stripe]` that is held here.
    held: Vec<[usize; 2]>,
    stripe_lines: usize,
}

pub struct Segment<'a> {
    lines: &'a [Line],
    head_size: usize,
}

/// One stripe of a head.
pub struct HeadWriter<'a> {
    lines: &'a mut [Line],
    head_size: usize,
    stripe: usize,
    stripes: usize,
}

impl Cache {
    /// `index` counts the graph's attentions.
    pub fn new(op: &Attention, index: usize, context: usize, team: &Team) -> Result<Self, Problem> {
        let &Attention { kv_heads: heads, head_size, .. } = op;
        let first_owner = index * heads;
        let all = (0..team.stripes()).flat_map(|stripe| (0..heads).map(move |head| [head, stripe]));
        let own = |&(turn, _): &(usize, _)| turn % team.members() == team.index();
        let held: Vec<_> = (first_owner..).zip(all).filter(own).map(|(_, it)| it).collect();
        let segments = context.div_ceil(SEGMENT * team.stripes());
        let lines = Buffer::zeroed(&[held.len(), segments, segment_lines(head_size)])?;
        let (team, stripe_lines) = (team.clone(), segments * segment_lines(head_size));
        Ok(Self { team, lines, heads, head_size, first_owner, held, stripe_lines })
    }

    pub fn owner(&self, head: usize, stripe: usize) -> usize {
        (self.first_owner + stripe * self.heads + head) % self.team.members()
    }

    /// One that is held here.
    pub fn segment(&self, head: usize, segment: usize) -> Segment<'_> {
        let (head_size, length) = (self.head_size, segment_lines(self.head_size));
        let (nth, stripe) = (segment / self.team.stripes(), segment % self.team.stripes());
        let place = self.held.iter().position(|&it| it == [head, stripe]).expect("it is held here");
        let first = place * self.stripe_lines + nth * length;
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

    /// The parts of a page that are held here, one for each head.
    pub fn page(&mut self, page: usize) -> impl Iterator<Item = &mut [Line]> {
        let (stripes, length) = (self.team.stripes(), segment_lines(self.head_size));
        let held = self.lines.chunks_exact_mut(self.stripe_lines).zip(&self.held);
        held.filter(move |(_, [_, stripe])| *stripe == page % stripes)
            .map(move |(lines, _)| &mut lines[page / stripes * length..][..length])
    }

    /// Gives `write` each stripe that is held here with its head, `per_task` of them to a thread.
    pub fn write(&mut self, per_task: usize, write: impl Fn(usize, HeadWriter) + Sync) {
        let (head_size, stripes) = (self.head_size, self.team.stripes());
        let window = Window::new(&mut self.lines, self.held.len(), self.stripe_lines);
        window.in_parallel([per_task, self.stripe_lines], |[first, _], mut held| {
            for (at, &[head, stripe]) in self.held[first..][..held.rows()].iter().enumerate() {
                write(head, HeadWriter { lines: held.row(at), head_size, stripe, stripes });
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
    pub fn holds(&self, position: usize) -> bool {
        position / SEGMENT % self.stripes == self.stripe
    }

    pub fn store(&mut self, position: usize, key: &[f32], value: &[f32]) {
        let nth = position / SEGMENT / self.stripes;
        let segment = &mut self.lines[nth * segment_lines(self.head_size)..];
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
