//! What every kernel knows of a step.

use bytemuck::{Pod, Zeroable};

/// A shorter split of the context would cost more to merge than it saves.
const SHORTEST_SPAN: usize = 32;

/// `Batch` in `prelude.wgsl`.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Batch {
    pub pos: u32,
    pub rows: u32,
    span: u32,
    pub splits: u32,
}

impl Batch {
    /// Splits the context in use so that rows times splits come close to `slots`. One row then
    /// keeps a GPU as busy as many do.
    pub fn new(pos: usize, rows: usize, slots: usize) -> Self {
        let positions = pos + rows;
        let span = positions.div_ceil((slots / rows).max(1)).next_multiple_of(SHORTEST_SPAN);
        let splits = positions.div_ceil(span);
        Self { pos: pos as u32, rows: rows as u32, span: span as u32, splits: splits as u32 }
    }
}
