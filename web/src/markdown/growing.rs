//! Follows a text as it streams. Blocks that can no longer change are never parsed again.

use super::{Block, blocks};

#[derive(Default)]
pub struct Growing {
    /// The bytes that have been drawn.
    seen: usize,
    /// Of those, the ones whose blocks are final.
    settled: usize,
    settled_blocks: usize,
    /// The blocks after them.
    open: Vec<Block>,
}

/// What to do to the blocks on screen, in this order.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Patch {
    /// Blocks to take off the end.
    pub drop_blocks: usize,
    /// Parts to take off the block that is then the last, and to add to it.
    pub drop_parts: usize,
    pub parts: Vec<String>,
    pub blocks: Vec<Block>,
}

impl Growing {
    /// `text` begins with the text last given. Once it `is_whole`, a link finds its definition in
    /// any block.
    pub fn grow(&mut self, text: &str, is_whole: bool) -> Patch {
        if is_whole && self.settled > 0 && text.lines().any(defines_link) {
            let drop_blocks = self.settled_blocks + self.open.len();
            *self = Self::default();
            return Patch { drop_blocks, ..self.grow(text, false) };
        }
        if std::mem::replace(&mut self.seen, text.len()) == text.len() {
            return Patch::default();
        }
        let tail = &text[self.settled..];
        let (starts, mut blocks): (Vec<_>, Vec<_>) = blocks(tail).into_iter().unzip();
        let patch = difference(&self.open, &blocks);
        // Its first two lines decide whether a block is one, or goes on with the one before.
        let has_begun = |&start: &usize| tail[start..].matches('\n').nth(1).is_some();
        // The parser ends a line at a lone carriage return only in some blocks, so none is cut there.
        let before = |start: usize| tail[..start].trim_end_matches([' ', '\t']);
        let can_lead = |start: &usize| has_begun(start) && before(*start).ends_with('\n');
        if let Some(first_open @ 1..) = starts.iter().rposition(can_lead) {
            self.settled += before(starts[first_open]).len();
            self.settled_blocks += blocks.drain(..first_open).len();
        }
        self.open = blocks;
        patch
    }
}

fn difference(old: &[Block], new: &[Block]) -> Patch {
    let same = shared(old, new);
    match (&old[same..], &new[same..]) {
        ([old, dropped @ ..], [new, added @ ..]) if old.shell == new.shell => {
            let same = shared(&old.parts, &new.parts);
            Patch {
                drop_blocks: dropped.len(),
                drop_parts: old.parts.len() - same,
                parts: new.parts[same..].to_vec(),
                blocks: added.to_vec(),
            }
        }
        (old, new) => Patch { drop_blocks: old.len(), blocks: new.to_vec(), ..Patch::default() },
    }
}

fn shared<T: PartialEq>(old: &[T], new: &[T]) -> usize {
    old.iter().zip(new).take_while(|(old, new)| old == new).count()
}

fn defines_link(line: &str) -> bool {
    line.trim_start().starts_with('[') && line.contains("]:")
}
