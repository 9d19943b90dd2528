//! Copies of a model's recurrent state: where they are taken, and which make way for new ones.
//!
//! A checkpoint can be used only while the pages before it are cached too.

use std::collections::BTreeMap;

use pooled_protocol::pass::CacheOp;

use super::landmarks::{NEAR, Reason};
use super::{PAGE, Sequence};
use crate::job::Owner;

/// The fewest tokens between the checkpoints that a long prefill leaves on its way.
const INTERVAL: usize = 4 * PAGE;

pub struct Checkpoints {
    count: u32,
    /// By their index in the stages.
    kept: Vec<Checkpoint>,
    /// Counts the prompts that brought something new.
    turn: u64,
    /// Where the job's prompt still wants one. A pass ends at each.
    due: BTreeMap<usize, Reason>,
    interval: usize,
    /// Whether the running sequence ends before its prompt's last checkpoint.
    unfinished: bool,
}

struct Checkpoint {
    sequence: Sequence,
    reason: Reason,
    /// The lowest makes way first.
    priority: u64,
}

impl Checkpoints {
    pub fn new(count: u32) -> Self {
        let (kept, due) = Default::default();
        Self { count, kept, turn: 0, due, interval: INTERVAL, unfinished: false }
    }

    pub fn count(&self) -> u32 {
        self.count
    }

    /// The position of the last one within `tokens`, or 0.
    pub fn last_within(&self, owner: &Owner, tokens: &[u32]) -> usize {
        self.within(owner, tokens).max().unwrap_or(0)
    }

    /// Decides where `prompt` gets checkpoints, and ranks anew those that it has.
    pub fn plan(
        &mut self,
        owner: &Owner,
        prompt: &[u32],
        resumed: usize,
        marks: &[(usize, Reason)],
    ) {
        let behind = self.within(owner, &prompt[..resumed]);
        let mut places: BTreeMap<_, _> = behind.map(|at| (at, Reason::Passed)).collect();
        places.extend([(0, Reason::Passed), (resumed, Reason::Recent)]);
        for &(at, reason) in marks {
            let (&before, standing) = places.range_mut(..=at).next_back().expect("0 is a place");
            let is_ahead = at > resumed;
            if at - before < NEAR && !(is_ahead && reason == Reason::Latest) {
                *standing = reason.max(*standing);
            } else if is_ahead {
                places.insert(at, reason);
            }
        }
        places.remove(&0);
        self.turn += u64::from(marks.last().is_some_and(|&(at, _)| at > resumed));
        places.retain(|&at, &mut reason| !self.renew(owner, &prompt[..at], reason) || at > resumed);
        self.due = if self.count == 0 { BTreeMap::new() } else { places };
        self.interval = INTERVAL.max(prompt.len() / self.count.max(1) as usize);
    }

    /// The positions after `position` where a pass must end.
    pub fn stops(&self, position: usize) -> impl Iterator<Item = usize> {
        self.due.range(position + 1..).map(|(&at, _)| at)
    }

    /// Goes back to the checkpoint at the end of `sequence`.
    pub fn rewind(&self, sequence: &Sequence) -> Option<CacheOp> {
        let index = self.kept.iter().position(|kept| kept.sequence == *sequence);
        index.map(|index| CacheOp::Rewind(index as u32))
    }

    /// Keeps the state at the end of `left`, which gives way to `resumed`.
    pub fn leave(
        &mut self,
        left: &Sequence,
        resumed: &Sequence,
        is_cached: impl Fn(&Sequence) -> bool,
    ) -> Option<CacheOp> {
        let reason = if self.unfinished { Reason::Latest } else { Reason::Recent };
        is_cached(left).then(|| self.take(left, reason, Some(resumed), is_cached))?
    }

    /// Keeps the state at the end of `running`, if one is due there.
    pub fn arrive(
        &mut self,
        running: &Sequence,
        is_cached: impl Fn(&Sequence) -> bool,
    ) -> Option<CacheOp> {
        let Sequence { owner, tokens } = running;
        let due = self.due.remove(&tokens.len());
        self.unfinished = !self.due.is_empty();
        let is_far = || tokens.len() - self.last_within(owner, tokens) >= self.interval;
        let reason = due.or_else(|| (self.unfinished && is_far()).then_some(Reason::Passed))?;
        self.take(running, reason, None, is_cached)
    }

    /// Takes a free index, else that of one whose pages are gone, else that of the lowest priority
    /// unless its own is lower still.
    fn take(
        &mut self,
        sequence: &Sequence,
        reason: Reason,
        spared: Option<&Sequence>,
        is_cached: impl Fn(&Sequence) -> bool,
    ) -> Option<CacheOp> {
        if self.kept.iter().any(|kept| kept.sequence == *sequence) {
            return None;
        }
        let priority = self.priority(reason);
        let new = || Checkpoint { sequence: sequence.clone(), reason, priority };
        if self.kept.len() < self.count as usize {
            self.kept.push(new());
            return Some(CacheOp::Checkpoint(self.kept.len() as u32 - 1));
        }
        let others =
            self.kept.iter().enumerate().filter(|(_, kept)| Some(&kept.sequence) != spared);
        let ranked = others.map(|(index, Checkpoint { sequence, priority, .. })| {
            (is_cached(sequence).then_some(*priority), sequence.tokens.len(), index)
        });
        let (.., index) = ranked.min().filter(|&(lowest, ..)| lowest <= Some(priority))?;
        self.kept[index] = new();
        Some(CacheOp::Checkpoint(index as u32))
    }

    /// Returns whether there is one at the end of `tokens`.
    fn renew(&mut self, owner: &Owner, tokens: &[u32], reason: Reason) -> bool {
        let priority = self.priority(reason);
        let mut own = self.kept.iter_mut().filter(|kept| kept.sequence.owner == *owner);
        let Some(kept) = own.find(|kept| kept.sequence.tokens == tokens) else { return false };
        if kept.reason == Reason::Fork {
            // Other conversations need it, however far this one has gone on.
            kept.priority = priority.max(kept.priority);
        } else {
            (kept.reason, kept.priority) = (reason, priority);
        }
        true
    }

    /// A better reason is worth as many turns as there are checkpoints. So that many conversations
    /// can take turns and keep their latest, and one that has ended still gives it up in the end.
    fn priority(&self, reason: Reason) -> u64 {
        self.turn + reason.min(Reason::Latest) as u64 * u64::from(self.count)
    }

    fn within(&self, owner: &Owner, tokens: &[u32]) -> impl Iterator<Item = usize> {
        let sequences = self.kept.iter().map(|kept| &kept.sequence);
        let own = sequences.filter(move |sequence| sequence.starts(owner, tokens));
        own.map(|sequence| sequence.tokens.len())
    }
}
