//! Several stages as one, in the order that a pass visits them.

use pooled_protocol::pass::{Drafting, Outcome, Pass, Stage};
use pooled_protocol::problem::Problem;

use crate::stages::Scripted;

pub struct Ring(pub Vec<Scripted>);

impl Stage for Ring {
    fn max_rows(&self) -> u32 {
        self.0.iter().map(Stage::max_rows).min().unwrap()
    }

    fn slots(&self) -> u32 {
        self.0.iter().map(Stage::slots).min().unwrap()
    }

    fn checkpoints(&self) -> Option<u32> {
        self.0.iter().filter_map(Stage::checkpoints).min()
    }

    fn can_draft(&self) -> bool {
        self.0[0].can_draft()
    }

    async fn mend(&mut self) -> Result<bool, Problem> {
        let mut has_changed = false;
        for stage in &mut self.0 {
            has_changed |= stage.mend().await?;
        }
        Ok(has_changed)
    }

    async fn draft(&mut self, drafting: Drafting) -> Result<Vec<u32>, Problem> {
        self.0[0].draft(drafting).await
    }

    async fn run(&mut self, mut pass: Pass) -> Result<Outcome, Problem> {
        for index in (0..self.0.len()).chain([0]) {
            match self.0[index].run(pass).await? {
                Outcome::Forward(next) => pass = next,
                outcome => return Ok(outcome),
            }
        }
        panic!("the pass went round every stage without an end");
    }
}
