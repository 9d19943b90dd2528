//! The copies that put one sequence in the place of another.
//!
//! A page needs no slot while it is in the running cache. So the swap goes page by page, and each
//! restored page can give its slot to the next one that is saved. Eviction always leaves one slot
//! over, to start that chain.

use std::ops::Range;

use pooled_protocol::pass::CacheOp;

use super::shared_length;
use super::tree::{Path, Trees};

pub struct Swap {
    pub from: Path,
    pub to: Path,
    /// The pages of `to` that are not in place.
    pub restored: Range<usize>,
}

impl Swap {
    pub fn plan(&self, trees: &mut Trees, slots: u32) -> Vec<CacheOp> {
        self.make_room(trees, slots);
        let leaving = self.leaving(trees);
        let (mut free, mut ops) = (trees.free_slots(slots), Vec::new());
        for page in 0..leaving.end.max(self.restored.end) {
            if leaving.contains(&page) && trees.slot(self.from.pages[page]).is_none() {
                let slot = free.next().or_else(|| self.take_slot(trees, page, leaving.end));
                let slot = slot.expect("eviction left a slot over");
                *trees.slot(self.from.pages[page]) = Some(slot);
                ops.push(CacheOp::Save { page: page as u32, slot });
            }
            if self.restored.contains(&page) {
                let slot = trees.slot(self.to.pages[page]).expect("a page out of place has a slot");
                ops.push(CacheOp::Restore { page: page as u32, slot });
            }
        }
        ops
    }

    /// Evicts until the pages outside the new sequence fit in all slots but one.
    fn make_room(&self, trees: &mut Trees, slots: u32) {
        let staying = self.to.whole().len();
        let spared = &self.to.pages[..staying.max(self.restored.end)];
        trees.evict(spared, (slots as usize).saturating_sub(1 + spared.len() - staying));
    }

    /// The pages of `from` that are overwritten, as far as there is room for them.
    fn leaving(&self, trees: &Trees) -> Range<usize> {
        let pages = self.from.whole();
        shared_length(pages, self.to.whole())..pages.partition_point(|&id| trees.contains(id))
    }

    /// Takes the slot of a page that is in the running cache while `page` is saved: one that stays
    /// there, or else one whose turn to be saved is still to come.
    fn take_slot(&self, trees: &mut Trees, page: usize, leaving_end: usize) -> Option<u32> {
        let awaited = page..self.restored.end;
        let staying = self.to.whole().iter().enumerate().filter(|(at, _)| !awaited.contains(at));
        let later = self.from.pages[page + 1..leaving_end].iter().rev();
        staying.map(|(_, id)| id).chain(later).find_map(|&id| trees.slot(id).take())
    }
}
