//! Which tokens the stages' caches hold, and for whom.

use pooled_protocol::pass::{CacheOp, Pass, Rows, Want};

use crate::job::Owner;

/// The record of the stages' caches. They hold one sequence: the last prompt and its answer.
#[derive(Default)]
pub struct Prefixes {
    owner: Option<Owner>,
    tokens: Vec<u32>,
    /// What the stages must do, with the next pass, to agree with this record.
    ops: Vec<CacheOp>,
}

impl Prefixes {
    /// Goes back to the longest cached prefix of `prompt`, and returns its length. The last token
    /// is always left to read, since only a pass gives logits.
    pub fn resume(&mut self, owner: &Owner, prompt: &[u32]) -> usize {
        let is_own = self.owner.as_ref() == Some(owner);
        let reusable = if is_own { &prompt[..prompt.len().saturating_sub(1)] } else { &[] };
        let shared = reusable.iter().zip(&self.tokens).take_while(|(a, b)| a == b).count();
        self.owner = Some(owner.clone());
        self.tokens.truncate(shared);
        self.ops = vec![CacheOp::RollBack(shared as u32)];
        shared
    }

    /// The pass that appends `tokens`. Until [`Self::confirm`] the caches are nobody's: a pass
    /// that fails or is abandoned may leave any stage in any state.
    pub fn begin(&mut self, tokens: &[u32], want: Want) -> (Pass, Unconfirmed) {
        let pos = self.tokens.len() as u32;
        self.tokens.extend(tokens);
        let ops = std::mem::take(&mut self.ops);
        (Pass { pos, ops, rows: Rows::Tokens(tokens.into()), want }, Unconfirmed(self.owner.take()))
    }

    pub fn confirm(&mut self, pass: Unconfirmed) {
        self.owner = pass.0;
    }
}

/// A pass that is under way.
pub struct Unconfirmed(Option<Owner>);
