//! Which tokens the stages' caches hold, and for whom.

mod swap;
mod tree;

use pooled_protocol::pass::{self, CacheOp, Pass, Rows, Want};

use self::swap::Swap;
use self::tree::Trees;
use crate::job::Owner;

const PAGE: usize = pass::PAGE as usize;

/// The record of the stages' caches: the sequence that they run, and the pages in their slots.
#[derive(Default)]
pub struct Prefixes {
    slots: u32,
    trees: Trees,
    running: Option<Sequence>,
    /// The cached prefix that the next pass goes on from, if that is not all of `running`.
    resumed: Option<Sequence>,
    in_doubt: bool,
}

struct Sequence {
    owner: Owner,
    tokens: Vec<u32>,
}

/// A pass that is under way.
pub struct Unconfirmed(());

impl Prefixes {
    pub fn new(slots: u32) -> Self {
        Self { slots, ..Self::default() }
    }

    /// Goes back to the longest cached prefix of `prompt`, and returns its length. The last token
    /// is always left to read, since only a pass gives logits. Nothing is moved or evicted before
    /// that pass begins.
    pub fn resume(&mut self, owner: &Owner, prompt: &[u32]) -> usize {
        if self.in_doubt {
            *self = Self::new(self.slots);
        }
        let reusable = &prompt[..prompt.len().saturating_sub(1)];
        let length = self.trees.longest(owner, reusable).length.max(self.runs(owner, reusable));
        self.resumed = Some(Sequence { owner: owner.clone(), tokens: prompt[..length].into() });
        length
    }

    /// The pass that appends `tokens`. Until [`Self::confirm`] the caches are nobody's: a pass
    /// that fails or is abandoned may leave any stage in any state.
    pub fn begin(&mut self, tokens: &[u32], want: Want) -> (Pass, Unconfirmed) {
        self.in_doubt = true;
        let ops = self.resumed.take().map(|resumed| self.switch(resumed, tokens));
        let running = &mut self.running.as_mut().expect("a job resumes first").tokens;
        let pos = running.len() as u32;
        running.extend(tokens);
        let rows = Rows::Tokens(tokens.into());
        (Pass { pos, ops: ops.unwrap_or_default(), rows, want }, Unconfirmed(()))
    }

    pub fn confirm(&mut self, _: Unconfirmed) {
        self.in_doubt = false;
    }

    /// Makes `resumed` the running sequence, and returns what the stages must do to agree.
    fn switch(&mut self, resumed: Sequence, appended: &[u32]) -> Vec<CacheOp> {
        let Sequence { owner, tokens } = &resumed;
        let (in_place, length) = (self.runs(owner, tokens), tokens.len());
        let restored =
            if in_place < length { in_place / PAGE..length.div_ceil(PAGE) } else { 0..0 };
        let from = self.running.as_ref().map(|running| self.trees.insert(running));
        // With the appended tokens, so that a page is not saved for being written again as it is.
        let to = self.trees.longest(owner, &[tokens, appended].concat());
        let swap = Swap { from: from.unwrap_or_default(), to, restored };
        let mut ops = swap.plan(&mut self.trees, self.slots);
        ops.push(CacheOp::RollBack(length as u32));
        self.running = Some(resumed);
        ops
    }

    /// How many of `tokens` the running sequence starts with.
    fn runs(&self, owner: &Owner, tokens: &[u32]) -> usize {
        let own = self.running.as_ref().filter(|running| running.owner == *owner);
        own.map_or(0, |running| shared_length(&running.tokens, tokens))
    }
}

fn shared_length<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
