//! Cached sequences as trees of pages, so that a shared start is kept once.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{PAGE, Sequence, shared_length};
use crate::job::Owner;

/// One tree for each owner. Only a full page has children, and no page is the start of a sibling.
#[derive(Default)]
pub struct Trees {
    pages: BTreeMap<PageId, Page>,
    /// Gives ids and times of use.
    clock: u64,
}

/// A page's is greater than its parent's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct PageId(u64);

struct Page {
    parent: Parent,
    tokens: Vec<u32>,
    /// A page of the running sequence may have none.
    slot: Option<u32>,
    /// Never later than its parent's.
    used: u64,
}

#[derive(PartialEq)]
enum Parent {
    Root(Owner),
    Page(PageId),
}

/// The pages that hold the start of a sequence.
#[derive(Default)]
pub struct Path {
    pub pages: Vec<PageId>,
    /// How many tokens of the sequence they hold.
    pub length: usize,
    /// Whether the last page goes on with other tokens than the sequence's.
    pub branches: bool,
}

impl Trees {
    pub fn longest(&self, owner: &Owner, tokens: &[u32]) -> Path {
        let mut path = Path::default();
        for chunk in tokens.chunks(PAGE) {
            let parent = path.end(owner);
            let children = self.pages.iter().filter(|(_, page)| page.parent == parent);
            let best = children.map(|(&id, page)| (shared_length(&page.tokens, chunk), id)).max();
            let Some((length @ 1.., id)) = best else { break };
            path.pages.push(id);
            path.length += length;
            path.branches = length < self.pages[&id].tokens.len();
            if length < PAGE {
                break;
            }
        }
        path
    }

    /// Whether all of `sequence` is cached, here or in `running`.
    pub fn cover(&self, running: &Sequence, sequence: &Sequence) -> bool {
        sequence.starts(&running.owner, &running.tokens)
            || self.longest(&sequence.owner, &sequence.tokens).length == sequence.tokens.len()
    }

    /// Makes `sequence` the latest used. The pages that this adds have no slot.
    pub fn insert(&mut self, Sequence { owner, tokens }: &Sequence) -> Path {
        let mut path = self.longest(owner, tokens);
        if path.length < tokens.len() {
            let full = path.length / PAGE;
            if let Some(outgrown) = path.whole().get(full) {
                self.pages.remove(outgrown);
            }
            path.pages.truncate(full);
            for chunk in tokens.chunks(PAGE).skip(full) {
                let id = PageId(self.tick());
                let parent = path.end(owner);
                self.pages.insert(id, Page { parent, tokens: chunk.into(), slot: None, used: 0 });
                path.pages.push(id);
            }
            (path.length, path.branches) = (tokens.len(), false);
        }
        let now = self.tick();
        path.pages.iter().for_each(|&id| self.page(id).used = now);
        path
    }

    /// Keeps a path's first pages, `spared`, and at most `room` others. The sequence that was used
    /// longest ago goes first, from its end.
    pub fn evict(&mut self, spared: &[PageId], room: usize) {
        let others = self.pages.iter().filter(|(id, _)| spared.binary_search(id).is_err());
        let mut others: Vec<_> = others.map(|(&id, page)| (Reverse(page.used), id)).collect();
        others.sort_unstable();
        for (_, id) in others.iter().skip(room) {
            self.pages.remove(id);
        }
    }

    pub fn contains(&self, id: PageId) -> bool {
        self.pages.contains_key(&id)
    }

    pub fn slot(&mut self, id: PageId) -> &mut Option<u32> {
        &mut self.page(id).slot
    }

    /// The lowest first, so that a slot's memory is touched only when it is needed.
    pub fn free_slots(&self, slots: u32) -> impl Iterator<Item = u32> + use<> {
        let mut taken: Vec<_> = self.pages.values().filter_map(|page| page.slot).collect();
        taken.sort_unstable();
        (0..slots).filter(move |slot| taken.binary_search(slot).is_err())
    }

    fn page(&mut self, id: PageId) -> &mut Page {
        self.pages.get_mut(&id).expect("the page was not evicted")
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }
}

impl Path {
    /// The pages that hold nothing but the sequence's tokens.
    pub fn whole(&self) -> &[PageId] {
        &self.pages[..self.pages.len() - usize::from(self.branches)]
    }

    /// What the next page would hang from.
    fn end(&self, owner: &Owner) -> Parent {
        self.pages.last().map_or_else(|| Parent::Root(owner.clone()), |&id| Parent::Page(id))
    }
}
