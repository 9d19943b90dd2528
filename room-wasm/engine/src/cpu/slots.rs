//! Pages of the caches, kept aside.

use pooled_protocol::problem::Problem;

use super::buffer::out_of_memory;
use super::cache::Cache;
use super::panels::Line;
use crate::graph::{Direction, PageCopy};

/// Each is only reserved, not zeroed, so that even in a tab it is untouched until it is used.
#[derive(Default)]
pub struct Slots(Vec<Vec<Line>>);

impl Slots {
    pub fn new(caches: &mut [Cache], count: usize) -> Result<Self, Problem> {
        let stripes = caches.first().map_or(0, |cache| cache.team.stripes());
        let lines_of =
            |page| caches.iter_mut().flat_map(|it| it.page(page)).map(|it| it.len()).sum();
        let lines = (0..stripes).map(lines_of).max().unwrap_or(0);
        let slot = |_| {
            let mut slot = Vec::new();
            slot.try_reserve_exact(lines).map(|()| slot).map_err(|_| out_of_memory())
        };
        (0..count).map(slot).collect::<Result<_, _>>().map(Self)
    }

    pub fn copy(&mut self, caches: &mut [Cache], PageCopy { page, slot, direction }: PageCopy) {
        let slot = &mut self.0[slot];
        let pieces = caches.iter_mut().flat_map(|cache| cache.page(page));
        match direction {
            Direction::Save => {
                slot.clear();
                pieces.for_each(|piece| slot.extend_from_slice(piece));
            }
            Direction::Restore => {
                let mut start = 0;
                for piece in pieces {
                    piece.copy_from_slice(&slot[start..][..piece.len()]);
                    start += piece.len();
                }
            }
        }
    }
}
