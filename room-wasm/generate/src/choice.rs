//! One of a job's answers: what it asks of the next pick, and what it makes of the token.

use pooled_protocol::event::Ending;
use pooled_protocol::pass::{Pick, Picked};
use pooled_protocol::problem::Problem;

use crate::answer::Answer;
use crate::sampler::Sampler;

/// Forced tokens come in flurries, which are taken to be over after this many picks.
const CALM_PICKS: u32 = 16;

#[derive(Clone)]
pub struct Choice<'a> {
    pub answer: Answer<'a>,
    pub sampler: Sampler<'a>,
    tokens: Vec<u32>,
    /// Where the last pick stands in them.
    last_pick: usize,
    pub ending: Option<Ending>,
    picks_until_calm: u32,
}

impl<'a> Choice<'a> {
    pub fn new(answer: Answer<'a>, sampler: Sampler<'a>) -> Result<Self, Problem> {
        let (ending, tokens) = (answer.limit(), Vec::new());
        let mut choice =
            Self { answer, sampler, tokens, last_pick: 0, ending, picks_until_calm: 0 };
        choice.add_forced()?;
        Ok(choice)
    }

    /// The tokens before the last pick.
    pub fn earlier(&self) -> &[u32] {
        &self.tokens[..self.last_pick]
    }

    /// The last pick and the forced tokens after it, which no pass has read.
    pub fn latest(&self) -> &[u32] {
        &self.tokens[self.last_pick..]
    }

    /// The next pick, and the one after each draft, for as long as a draft could be picked and
    /// another pick would follow it.
    pub fn picks(&mut self, drafts: &[u32]) -> Result<Vec<Pick>, Problem> {
        let mut picks = vec![self.pick()?];
        let mut trial = None;
        for &draft in drafts {
            if !picks.last().is_some_and(|pick| allows(pick, draft)) {
                break;
            }
            // A fault here is the answer's only once the draft has been picked.
            match trial.get_or_insert_with(|| self.clone()).pick_after(draft) {
                Ok(Some(pick)) => picks.push(pick),
                Ok(None) | Err(_) => break,
            }
        }
        Ok(picks)
    }

    /// Whether the pass after the next pick is likely to read that token alone.
    pub fn goes_on_plainly(&self) -> bool {
        self.answer.tokens_left() > 1 && self.picks_until_calm == 0
    }

    pub fn advance(&mut self, picked: Picked) -> Result<(), Problem> {
        self.last_pick = self.tokens.len();
        self.picks_until_calm = self.picks_until_calm.saturating_sub(1);
        self.add(picked)?;
        self.add_forced()
    }

    fn pick(&mut self) -> Result<Pick, Problem> {
        Ok(self.sampler.pick(self.answer.mask()?, self.answer.forbidden()))
    }

    fn pick_after(&mut self, token: u32) -> Result<Option<Pick>, Problem> {
        self.advance(Picked { token, logprobs: None })?;
        (self.ending.is_none() && self.latest().len() == 1).then(|| self.pick()).transpose()
    }

    /// Tokens that need no pick ride with the next pass.
    fn add_forced(&mut self) -> Result<(), Problem> {
        while self.ending.is_none()
            && let Some(token) = self.answer.forced()?
        {
            self.add(Picked { token, logprobs: None })?;
            self.picks_until_calm = CALM_PICKS;
        }
        Ok(())
    }

    fn add(&mut self, Picked { token, logprobs }: Picked) -> Result<(), Problem> {
        self.sampler.observe(token);
        self.tokens.push(token);
        self.ending = self.answer.push(token, logprobs)?;
        Ok(())
    }
}

fn allows(pick: &Pick, token: u32) -> bool {
    let is_set = |mask: &Vec<u32>| mask[token as usize / 32] >> (token % 32) & 1 == 1;
    token < pick.vocabulary && pick.mask.as_ref().is_none_or(is_set)
}
