//! A scripted stage's slots.

use pooled_protocol::pass::{CacheOp, PAGE};

use super::state::State;

/// Each holds a page with all the tokens before it, since its keys and values depend on them too.
pub struct Slots(Vec<Option<Vec<u32>>>);

impl Slots {
    pub fn new(count: u32) -> Self {
        Self(vec![None; count as usize])
    }

    pub fn count(&self) -> u32 {
        self.0.len() as u32
    }

    pub fn clear(&mut self) {
        self.0.fill(None);
    }

    pub fn apply(&mut self, ops: &[CacheOp], cache: &mut Vec<u32>, mut state: Option<&mut State>) {
        let (mut found, mut restored) = (cache.clone(), Vec::new());
        for &op in ops {
            match op {
                CacheOp::RollBack(to) => {
                    assert!(to as usize <= cache.len(), "a roll-back past the cache's end");
                    cache.truncate(to as usize);
                    found.truncate(to as usize);
                    state.iter_mut().for_each(|state| state.roll_back(to as usize));
                }
                CacheOp::Save { page, slot } => {
                    assert!(!restored.contains(&page), "a page is saved after it was overwritten");
                    assert!(start(page) < found.len(), "an empty page is saved");
                    self.0[slot as usize] = Some(found[..start(page + 1).min(found.len())].into());
                }
                CacheOp::Restore { page, slot } => {
                    let copy = self.0[slot as usize].as_ref().expect("the slot holds a page");
                    assert_eq!(copy.len().div_ceil(start(1)), page as usize + 1, "another page");
                    assert_eq!(cache[..start(page)], copy[..start(page)], "after other tokens");
                    cache.clone_from(copy);
                    restored.push(page);
                }
                CacheOp::Checkpoint(index) => state.as_mut().expect("no state").save(index),
                CacheOp::Rewind(index) => {
                    let position = state.as_mut().expect("no state").restore(index);
                    assert!(position <= cache.len(), "a checkpoint past the cache's end");
                    cache.truncate(position);
                    found.truncate(position);
                }
            }
        }
    }
}

fn start(page: u32) -> usize {
    (page * PAGE) as usize
}
