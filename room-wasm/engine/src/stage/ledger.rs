//! What a stage's caches and slots hold, and what a pass's operations make of that.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use pooled_protocol::pass::{CacheOp, PAGE};
use pooled_protocol::problem::Problem;

use super::check::require;
use crate::graph::{Direction, PageCopy};

#[derive(Default)]
pub struct Ledger {
    /// Positions in the caches.
    cached: u32,
    /// The positions that each slot holds.
    slots: Vec<Range<u32>>,
}

/// Operations that are checked, and not yet applied.
#[derive(Default)]
pub struct Edit {
    pub copies: Vec<PageCopy>,
    /// Where the caches end after them.
    pub end: u32,
    /// How far the sequence that the pass found can be saved. A restore leaves the pages after it
    /// in place for that, so two sequences can trade places page by page.
    found: u32,
    saved: BTreeMap<u32, Range<u32>>,
    restored: BTreeSet<u32>,
}

impl Ledger {
    pub fn slots(&self) -> u32 {
        self.slots.len() as u32
    }

    pub fn empty_slots(&mut self, count: u32) {
        self.slots = vec![0..0; count as usize];
    }

    pub fn check(&self, ops: &[CacheOp]) -> Result<Edit, Problem> {
        let mut edit = Edit { end: self.cached, found: self.cached, ..Edit::default() };
        for &op in ops {
            match op {
                CacheOp::RollBack(to) => {
                    (edit.end, edit.found) = (edit.end.min(to), edit.found.min(to))
                }
                CacheOp::Save { page, slot } => {
                    self.held(slot).and_then(|_| edit.save(page, slot))?
                }
                CacheOp::Restore { page, slot } => edit.restore(page, slot, self.held(slot)?)?,
            }
        }
        Ok(edit)
    }

    /// Forgets all that a step is about to write, in case it fails.
    pub fn begin(&mut self, edit: &Edit) {
        self.cached = edit.restored.first().map_or(edit.end, |page| edit.end.min(page * PAGE));
        edit.saved.keys().for_each(|&slot| self.slots[slot as usize] = 0..0);
    }

    pub fn confirm(&mut self, edit: Edit, rows: u32) {
        self.cached = edit.end + rows;
        edit.saved.into_iter().for_each(|(slot, held)| self.slots[slot as usize] = held);
    }

    fn held(&self, slot: u32) -> Result<&Range<u32>, Problem> {
        require!(slot < self.slots(), "it names slot {slot}, and this stage has {}", self.slots());
        Ok(&self.slots[slot as usize])
    }
}

impl Edit {
    fn save(&mut self, page: u32, slot: u32) -> Result<(), Problem> {
        let (start, found) = (page.saturating_mul(PAGE), self.found);
        require!(start < found, "it saves page {page}, and the cache ends at {found}");
        require!(!self.restored.contains(&page), "it saves page {page} after restoring over it");
        self.saved.insert(slot, start..found.min(start + PAGE));
        self.copy(page, slot, Direction::Save);
        Ok(())
    }

    /// `held` is what the slot held before the pass.
    fn restore(&mut self, page: u32, slot: u32, held: &Range<u32>) -> Result<(), Problem> {
        let (start, end) = (page.saturating_mul(PAGE), self.end);
        let held = self.saved.get(&slot).unwrap_or(held);
        require!(held.contains(&start), "it restores page {page}, which slot {slot} does not hold");
        require!(start <= end, "it restores page {page}, and the cache ends at {end}");
        self.end = held.end;
        self.restored.insert(page);
        self.copy(page, slot, Direction::Restore);
        Ok(())
    }

    fn copy(&mut self, page: u32, slot: u32, direction: Direction) {
        self.copies.push(PageCopy { page: page as usize, slot: slot as usize, direction });
    }
}
