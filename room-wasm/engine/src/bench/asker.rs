//! The passes that generation sends, with random tokens.

use std::ops::Range;

use pooled_protocol::pass::{CacheOp, Outcome, PAGE, Pass, Pick, Rows, Stage, Want};
use pooled_protocol::problem::{Code, Problem};

use crate::graph::{Direction, Executor, Input, Output, PageCopy, Step, Wanted};

pub struct Asker<'a, S> {
    pub stage: &'a mut S,
    vocabulary: u32,
    rng: fastrand::Rng,
    /// The last that was picked.
    token: u32,
}

impl<'a, S: Stage> Asker<'a, S> {
    pub fn new(stage: &'a mut S, vocabulary: u32) -> Self {
        Self { stage, vocabulary, rng: fastrand::Rng::with_seed(1), token: 0 }
    }

    /// Fills these positions with random tokens, and picks the one that follows.
    pub async fn prefill(&mut self, positions: Range<u32>) -> Result<(), Problem> {
        let max_rows = self.stage.max_rows();
        for pos in positions.clone().step_by(max_rows as usize) {
            let end = pos.saturating_add(max_rows).min(positions.end);
            let tokens = (pos..end).map(|_| self.rng.u32(..self.vocabulary)).collect();
            let want = if end == positions.end { self.sample(false) } else { Want::Nothing };
            self.pass(pos, tokens, want).await?;
        }
        Ok(())
    }

    /// No work starts before the call, or goes on after it.
    pub async fn decode(&mut self, positions: Range<u32>) -> Result<(), Problem> {
        for pos in positions.clone() {
            let want = self.sample(pos + 1 < positions.end);
            self.pass(pos, vec![self.token], want).await?;
        }
        Ok(())
    }

    /// As Qwen's models do by default.
    fn sample(&mut self, ahead: bool) -> Want {
        let (random, greedy) = (self.rng.u64(..), Pick::greedy(self.vocabulary));
        let picks = vec![Pick { temperature: 0.7, top_k: 20, top_p: 0.8, random, ..greedy }];
        Want::Tokens { picks, ahead }
    }

    async fn pass(&mut self, pos: u32, tokens: Vec<u32>, want: Want) -> Result<(), Problem> {
        let pass =
            Pass { pos, ops: vec![CacheOp::RollBack(pos)], rows: Rows::Tokens(tokens), want };
        match self.stage.run(pass).await? {
            Outcome::Tokens(picked) => self.token = picked[0].token,
            Outcome::Cached => {}
            _ => return Err(not_whole()),
        }
        Ok(())
    }
}

/// A GPU's executor that runs at any position, whatever its caches and state hold. A step takes
/// as long over the wrong history as over the right one.
pub struct Unchecked<'a, E> {
    pub executor: &'a mut E,
    pub max_rows: u32,
}

impl<E: Executor> Unchecked<'_, E> {
    /// Copies the caches' first page over all that follow, up to `end`.
    pub async fn repeat_first_page(&mut self, end: u32) -> Result<(), Problem> {
        self.executor.allocate_slots(1).await?;
        for page in 0..(end / PAGE) as usize {
            let direction = if page == 0 { Direction::Save } else { Direction::Restore };
            let copies = &[PageCopy { page, slot: 0, direction }];
            let step = Step::new(0, Input::Tokens(&[0]), Wanted::Nothing);
            self.executor.step(Step { copies, ..step }).await?;
        }
        Ok(())
    }
}

impl<E: Executor> Stage for Unchecked<'_, E> {
    fn max_rows(&self) -> u32 {
        self.max_rows
    }

    async fn run(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        let Rows::Tokens(tokens) = &pass.rows else { return Err(not_whole()) };
        let want = match &pass.want {
            Want::Tokens { picks, ahead } => Wanted::Tokens { picks, ahead: *ahead },
            _ => Wanted::Nothing,
        };
        let step = Step::new(pass.pos as usize, Input::Tokens(tokens), want);
        Ok(match self.executor.step(step).await? {
            Output::Tokens(picked) => Outcome::Tokens(picked),
            _ => Outcome::Cached,
        })
    }
}

fn not_whole() -> Problem {
    Problem::new(Code::Internal, "Only a whole model can be measured.")
}
