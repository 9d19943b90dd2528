//! A model's stages, in the order that a pass visits them.

use pooled_protocol::pass::{Drafting, Outcome, Pass, Stage};
use pooled_protocol::problem::{Code, Problem};

/// The first stage holds the embedding and the output head.
pub struct Ring<S: Stage> {
    stages: Vec<S>,
}

impl<S: Stage> Ring<S> {
    pub fn new(stages: Vec<S>) -> Self {
        Self { stages }
    }

    /// The most rows that every stage takes in one pass.
    pub fn max_rows(&self) -> u32 {
        self.stages.iter().map(Stage::max_rows).min().unwrap_or(1).max(1)
    }

    /// The slots that every stage has.
    pub fn slots(&self) -> u32 {
        self.stages.iter().map(Stage::slots).min().unwrap_or(0)
    }

    /// The checkpoints that every stage has, where the model has recurrent state.
    pub fn checkpoints(&self) -> Option<u32> {
        self.stages.iter().filter_map(Stage::checkpoints).min()
    }

    pub fn can_draft(&self) -> bool {
        self.stages.first().is_some_and(Stage::can_draft)
    }

    /// No guesses where that fails: the answer does not need them, and its own pass will report a
    /// fault of the device.
    pub async fn draft(&mut self, drafting: Drafting) -> Vec<u32> {
        self.stages[0].draft(drafting).await.unwrap_or_default()
    }

    /// Hands a pass on until a stage concludes it, so the outcome is never `Forward`.
    pub async fn run(&mut self, mut pass: Pass) -> Result<Outcome, Problem> {
        let count = self.stages.len();
        // Once round, and back to the first stage for the head.
        for index in (0..count).cycle().take(count + 1) {
            match self.stages[index].run(pass).await? {
                Outcome::Forward(next) => pass = next,
                outcome => return Ok(outcome),
            }
        }
        let message = "A pass went round every stage without an end: start the model again.";
        Err(Problem::new(Code::Internal, message))
    }
}
