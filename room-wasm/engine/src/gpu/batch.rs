//! What every kernel knows of a step.

use bytemuck::{Pod, Zeroable};
use pooled_protocol::pass::MAX_DRAFTS;

/// One after each draft, and one before them.
pub const MOST_PICKS: usize = MAX_DRAFTS + 1;

/// A shorter split of the context would cost more to merge than it saves.
const SHORTEST_SPAN: usize = 32;

/// `Batch` in `prelude.wgsl`.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Batch {
    pub pos: u32,
    pub rows: u32,
    pub span: u32,
    pub splits: u32,
    pub picks: u32,
    pub replayed: u32,
    pub drafts: u32,
    /// The workgroups along x that run: all, or one piece of a heavy dispatch.
    pub first_group: u32,
    pub most_groups: u32,
}

impl Batch {
    /// Splits the context in use so that rows times splits come close to `slots`. One row then
    /// keeps a GPU as busy as many do.
    pub fn new(pos: usize, rows: usize, slots: usize) -> Self {
        let positions = pos + rows;
        let span = positions.div_ceil((slots / rows).max(1)).next_multiple_of(SHORTEST_SPAN);
        let splits = positions.div_ceil(span);
        let [pos, rows, span, splits] = [pos, rows, span, splits].map(|count| count as u32);
        let picks = rows.min(MOST_PICKS as u32);
        Self { pos, rows, span, splits, picks, most_groups: u32::MAX, ..Self::zeroed() }
    }

    /// Shares `groups` workgroups among up to `count` batches.
    pub fn pieces(self, groups: u32, count: u32) -> impl Iterator<Item = Self> {
        let each = groups.div_ceil(count);
        (0..groups).step_by(each as usize).map(move |first_group| Self {
            first_group,
            most_groups: each.min(groups - first_group),
            ..self
        })
    }
}
