//! Which tokens the stages' caches hold, and for whom.

mod checkpoints;
mod landmarks;
mod swap;
mod tree;

use pooled_protocol::pass::{self, CacheOp, Pass, Rows, Want};

use self::checkpoints::Checkpoints;
use self::swap::Swap;
use self::tree::Trees;
use crate::job::Owner;
use crate::vocabulary::Vocabulary;

const PAGE: usize = pass::PAGE as usize;

/// The record of the stages' caches: the sequence that they run, and the pages in their slots.
#[derive(Default)]
pub struct Prefixes {
    slots: u32,
    trees: Trees,
    /// Only a model with recurrent state has them, and it can go back to nowhere else.
    checkpoints: Option<Checkpoints>,
    running: Option<Sequence>,
    /// The cached prefix that the next pass goes on from, if that is not all of `running`.
    resumed: Option<Sequence>,
    /// The stages still hold drafts after `running`.
    has_rejected: bool,
    in_doubt: bool,
}

#[derive(Clone, PartialEq)]
struct Sequence {
    owner: Owner,
    tokens: Vec<u32>,
}

/// A pass that is under way.
pub struct Unconfirmed(());

impl Prefixes {
    pub fn new(slots: u32, checkpoints: Option<u32>) -> Self {
        Self { slots, checkpoints: checkpoints.map(Checkpoints::new), ..Self::default() }
    }

    /// Goes back to the longest cached prefix of `prompt`, and returns its length. The last token
    /// is always left to read, since only a pass gives logits. Nothing is moved or evicted before
    /// that pass begins.
    pub fn resume(&mut self, owner: &Owner, prompt: &[u32], vocabulary: &Vocabulary) -> usize {
        if self.in_doubt {
            *self = Self::new(self.slots, self.checkpoints.as_ref().map(Checkpoints::count));
        }
        let reusable = &prompt[..prompt.len().saturating_sub(1)];
        let shared = self.trees.longest(owner, reusable).length.max(self.runs(owner, reusable));
        let mut length = shared;
        if let Some(checkpoints) = &mut self.checkpoints {
            let continued = self.running.as_ref().filter(|running| running.starts(owner, reusable));
            let continued = continued.map_or(0, |running| running.tokens.len());
            length = checkpoints.last_within(owner, &prompt[..shared]).max(continued);
            let marks = landmarks::find(prompt, length, shared, vocabulary);
            checkpoints.plan(owner, prompt, length, &marks);
        }
        self.resumed = Some(Sequence { owner: owner.clone(), tokens: prompt[..length].into() });
        length
    }

    /// Cuts the next `tokens` into passes of at most `rows`, which end where a checkpoint is due.
    pub fn passes<'a>(&self, mut tokens: &'a [u32], rows: u32) -> Vec<&'a [u32]> {
        let next = self.resumed.as_ref().or(self.running.as_ref());
        let mut position = next.expect("a job resumes first").tokens.len();
        let mut passes = Vec::new();
        for stop in self.checkpoints.iter().flat_map(move |all| all.stops(position)) {
            let Some(before) = tokens.split_off(..stop - position) else { break };
            passes.extend(before.chunks(rows as usize));
            position = stop;
        }
        passes.extend(tokens.chunks(rows as usize));
        passes
    }

    /// The pass that appends `tokens`. Until [`Self::confirm`] the caches are nobody's: a pass
    /// that fails or is abandoned may leave any stage in any state.
    pub fn begin(&mut self, tokens: &[u32], want: Want) -> (Pass, Unconfirmed) {
        self.in_doubt = true;
        let roll_back = CacheOp::RollBack(self.position());
        let mut ops = Vec::from_iter(std::mem::take(&mut self.has_rejected).then_some(roll_back));
        if let Some(resumed) = self.resumed.take() {
            ops.extend(self.switch(resumed, tokens));
        }
        let running = self.running.as_mut().expect("a job resumes first");
        if let Some(checkpoints) = &mut self.checkpoints {
            ops.extend(checkpoints.arrive(running, |other| self.trees.cover(running, other)));
        }
        let pos = running.tokens.len() as u32;
        running.tokens.extend(tokens);
        (Pass { pos, ops, rows: Rows::Tokens(tokens.into()), want }, Unconfirmed(()))
    }

    pub fn confirm(&mut self, _: Unconfirmed) {
        self.in_doubt = false;
    }

    /// Takes back the last pass's last `drafts`. The stages hear of it with the next pass.
    pub fn reject(&mut self, drafts: usize) {
        let tokens = &mut self.running.as_mut().expect("a pass has run").tokens;
        tokens.truncate(tokens.len() - drafts);
        self.has_rejected = drafts > 0;
    }

    /// Where the running sequence ends.
    pub fn position(&self) -> u32 {
        self.running.as_ref().map_or(0, |running| running.tokens.len() as u32)
    }

    /// Shows `look` the running sequence with one more token.
    pub fn followed_by<T>(&mut self, token: u32, look: impl FnOnce(&[u32]) -> T) -> T {
        let tokens = &mut self.running.as_mut().expect("a pass has run").tokens;
        tokens.push(token);
        let seen = look(tokens);
        tokens.pop();
        seen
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
        let mut rewind = None;
        if let (Some(checkpoints), Some(left)) = (&mut self.checkpoints, &self.running)
            && *left != resumed
        {
            let is_cached = |other: &_| self.trees.cover(&resumed, other);
            ops.splice(..0, checkpoints.leave(left, &resumed, is_cached));
            rewind = checkpoints.rewind(&resumed);
        }
        ops.push(rewind.unwrap_or(CacheOp::RollBack(length as u32)));
        self.running = Some(resumed);
        ops
    }

    /// How many of `tokens` the running sequence starts with.
    fn runs(&self, owner: &Owner, tokens: &[u32]) -> usize {
        let own = self.running.as_ref().filter(|running| running.owner == *owner);
        own.map_or(0, |running| shared_length(&running.tokens, tokens))
    }
}

impl Sequence {
    /// Whether it is the start of this owner's `tokens`.
    fn starts(&self, owner: &Owner, tokens: &[u32]) -> bool {
        self.owner == *owner && tokens.starts_with(&self.tokens)
    }
}

fn shared_length<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
