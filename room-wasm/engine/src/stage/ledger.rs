//! What a stage's caches, slots and checkpoints hold, and what a pass's operations make of that.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use pooled_protocol::pass::{CacheOp, PAGE};
use pooled_protocol::problem::Problem;

use super::check::require;
use crate::graph::{Direction, PageCopy, StateCopy};

#[derive(Default)]
pub struct Ledger {
    /// Positions in the caches.
    cached: u32,
    /// The positions that each slot holds.
    slots: Vec<Range<u32>>,
    /// The position that recurrent state has reached, or 0 where it no longer goes with the caches.
    state: u32,
    /// The last pass's drafts, which the state can still give back.
    drafts: u32,
    /// Each one's position, or 0 while it is empty. A model without recurrent state has no list.
    checkpoints: Option<Vec<u32>>,
}

/// Operations that are checked, and not yet applied.
#[derive(Default)]
pub struct Edit {
    pub copies: Vec<PageCopy>,
    pub state_copies: Vec<StateCopy>,
    /// The drafts that the state gives back before them, and those that it still could.
    pub rejected: u32,
    drafts: u32,
    /// Where the caches end after them.
    end: u32,
    state: u32,
    /// How far the sequence that the pass found can be saved. A restore leaves the pages after it
    /// in place for that, so two sequences can trade places page by page.
    found: u32,
    saved: BTreeMap<u32, Range<u32>>,
    restored: BTreeSet<u32>,
    checkpoints: BTreeMap<u32, u32>,
}

impl Ledger {
    pub fn slots(&self) -> u32 {
        self.slots.len() as u32
    }

    pub fn empty_slots(&mut self, count: u32) {
        self.slots = vec![0..0; count as usize];
    }

    pub fn checkpoints(&self) -> Option<u32> {
        self.checkpoints.as_ref().map(|all| all.len() as u32)
    }

    pub fn empty_checkpoints(&mut self, count: u32) {
        self.checkpoints = Some(vec![0; count as usize]);
    }

    /// Its caches and state have been given those of `other`. Returns their positions.
    #[cfg(feature = "fixtures")]
    pub fn follow(&mut self, other: &Self) -> usize {
        (self.cached, self.state, self.drafts) = (other.cached, other.state, 0);
        self.cached as usize
    }

    /// Checks that `ops` lead to `pos`, where the rows go.
    pub fn check(&self, ops: &[CacheOp], pos: u32) -> Result<Edit, Problem> {
        let &Self { cached, state, drafts, .. } = self;
        let mut edit = Edit { end: cached, found: cached, state, drafts, ..Edit::default() };
        for &op in ops {
            match op {
                CacheOp::RollBack(to) => edit.roll_back(to),
                CacheOp::Save { page, slot } => {
                    self.held(slot).and_then(|_| edit.save(page, slot))?
                }
                CacheOp::Restore { page, slot } => edit.restore(page, slot, self.held(slot)?)?,
                CacheOp::Checkpoint(index) => {
                    self.position(index).and_then(|_| edit.checkpoint(index))?
                }
                CacheOp::Rewind(index) => edit.rewind(index, self.position(index)?)?,
            }
        }
        let end = edit.end;
        require!(pos == end, "it starts at position {pos}, and the cache ends at {end}");
        require!(
            self.checkpoints.is_none() || pos == 0 || pos == edit.state,
            "it starts at position {pos}, and recurrent state goes back only to 0 or a checkpoint"
        );
        Ok(edit)
    }

    /// How many drafts lie from `pos` on. Nothing else may, since guessing writes over the draft
    /// layer's cache there.
    pub fn rejected_at(&self, pos: u32) -> Result<u32, Problem> {
        let (first, last) = (self.cached.saturating_sub(self.drafts), self.cached);
        require!(
            (first..=last).contains(&pos),
            "it drafts at position {pos}, not {first} to {last}"
        );
        self.check(&[CacheOp::RollBack(pos)], pos).map(|edit| edit.rejected)
    }

    /// Forgets all that a step is about to write, in case it fails.
    pub fn begin(&mut self, edit: &Edit) {
        self.cached = edit.restored.first().map_or(edit.end, |page| edit.end.min(page * PAGE));
        edit.saved.keys().for_each(|&slot| self.slots[slot as usize] = 0..0);
        (self.state, self.drafts) = (0, 0);
        edit.checkpoints.keys().for_each(|&index| self.set_position(index, 0));
    }

    pub fn confirm(&mut self, edit: Edit, rows: u32, drafts: u32) {
        self.cached = edit.end + rows;
        edit.saved.into_iter().for_each(|(slot, held)| self.slots[slot as usize] = held);
        (self.state, self.drafts) = (self.cached, drafts);
        edit.checkpoints.into_iter().for_each(|(index, at)| self.set_position(index, at));
    }

    fn held(&self, slot: u32) -> Result<&Range<u32>, Problem> {
        require!(slot < self.slots(), "it names slot {slot}, and this stage has {}", self.slots());
        Ok(&self.slots[slot as usize])
    }

    fn position(&self, checkpoint: u32) -> Result<u32, Problem> {
        let all = self.checkpoints.as_deref().unwrap_or_default();
        let count = all.len() as u32;
        require!(
            checkpoint < count,
            "it names checkpoint {checkpoint}, and this stage has {count}"
        );
        Ok(all[checkpoint as usize])
    }

    fn set_position(&mut self, checkpoint: u32, position: u32) {
        self.checkpoints.as_mut().expect("it was checked")[checkpoint as usize] = position;
    }
}

impl Edit {
    fn roll_back(&mut self, to: u32) {
        (self.end, self.found) = (self.end.min(to), self.found.min(to));
        if let Some(count) = self.state.checked_sub(to).filter(|&count| count <= self.drafts) {
            (self.state, self.drafts) = (to, self.drafts - count);
            self.rejected += count;
        }
        self.change_from(to);
    }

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
        self.change_from(start);
        self.copy(page, slot, Direction::Restore);
        Ok(())
    }

    fn checkpoint(&mut self, index: u32) -> Result<(), Problem> {
        require!(self.state > 0, "it takes checkpoint {index} of a state that is empty or stale");
        self.checkpoints.insert(index, self.state);
        self.copy_state(index, Direction::Save);
        Ok(())
    }

    /// `position` is the checkpoint's before the pass.
    fn rewind(&mut self, index: u32, position: u32) -> Result<(), Problem> {
        let (position, end) = (*self.checkpoints.get(&index).unwrap_or(&position), self.end);
        require!(position > 0, "it rewinds to checkpoint {index}, which is empty");
        require!(position <= end, "it rewinds to position {position}, and the cache ends at {end}");
        self.roll_back(position);
        self.state = position;
        self.copy_state(index, Direction::Restore);
        Ok(())
    }

    /// State that has read past `position` does not go with other tokens there.
    fn change_from(&mut self, position: u32) {
        if position < self.state {
            self.state = 0;
        }
    }

    fn copy_state(&mut self, index: u32, direction: Direction) {
        self.drafts = 0;
        self.state_copies.push(StateCopy { checkpoint: index as usize, direction });
    }

    fn copy(&mut self, page: u32, slot: u32, direction: Direction) {
        self.copies.push(PageCopy { page: page as usize, slot: slot as usize, direction });
    }
}
