//! A model's stages in one process.

use futures::executor::block_on;
use pooled_engine::{Device, LoadedStage, Model, Source, StagePlan};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::{CacheOp, Outcome, Pass, Rows, Stage, Want, Wire};
use pooled_protocol::problem::Problem;

pub const CONTEXT: u32 = 700;

pub struct Ring(pub Vec<LoadedStage>);

impl Ring {
    pub fn whole(source: &impl Source, quant: Quant, device: &Device) -> Self {
        Self::split(source, quant, device, &[], Wire::F32)
    }

    /// The whole model with its draft layer, if it has one.
    pub fn drafting(source: &impl Source, device: &Device) -> Self {
        Self::split_drafting(source, device, &[])
    }

    pub fn split_drafting(source: &impl Source, device: &Device, cuts: &[u32]) -> Self {
        Self::load((source, Quant::None), device, cuts, Wire::F32, true)
    }

    /// A further stage starts at each of `cuts`.
    pub fn split(
        source: &impl Source,
        quant: Quant,
        device: &Device,
        cuts: &[u32],
        wire: Wire,
    ) -> Self {
        Self::load((source, quant), device, cuts, wire, false)
    }

    fn load(
        (source, quant): (&impl Source, Quant),
        device: &Device,
        cuts: &[u32],
        wire: Wire,
        draft: bool,
    ) -> Self {
        let model = block_on(Model::open(source, quant)).unwrap();
        let bounds = [&[0], cuts, &[model.layers()]].concat();
        let stages = bounds.windows(2).enumerate().map(|(index, pair)| {
            let plan = StagePlan {
                layers: pair[0]..pair[1],
                ends: index == 0,
                draft: draft && index == 0,
                context: CONTEXT,
                wire,
            };
            block_on(LoadedStage::load(&model, source, &plan, device, |_, _| {})).unwrap()
        });
        Self(stages.collect())
    }

    /// Rolls back to `pos`, and takes `tokens` round the ring.
    pub fn run(&mut self, pos: usize, tokens: &[u32], want: Want) -> Result<Outcome, Problem> {
        let (pos, rows) = (pos as u32, Rows::Tokens(tokens.to_vec()));
        self.pass(Pass { pos, ops: vec![CacheOp::RollBack(pos)], rows, want })
    }

    pub fn pass(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        if self.0.len() > 1 && self.0[0].can_draft() {
            return self.lap(pass).and_then(|back| block_on(self.0[0].run(back)));
        }
        let mut outcome = Outcome::Forward(pass);
        for index in (0..self.0.len()).chain([0]) {
            let Outcome::Forward(pass) = outcome else { break };
            outcome = block_on(self.0[index].run(pass))?;
        }
        Ok(outcome)
    }

    /// Takes a pass through every layer, and returns the pass for the head, with all its rows.
    pub fn lap(&mut self, mut pass: Pass) -> Result<Pass, Problem> {
        let rows = Want::Rows { count: pass.rows.count(), drafts: pass.want.drafts() as u32 };
        let want = std::mem::replace(&mut pass.want, rows);
        for stage in &mut self.0 {
            let Outcome::Forward(next) = block_on(stage.run(pass))? else { panic!("no rows") };
            pass = next;
        }
        Ok(Pass { want, ops: Vec::new(), ..pass })
    }

    /// The logits after `tokens`, which start at `pos` and go in passes of at most `chunk`.
    pub fn logits(&mut self, pos: usize, tokens: &[u32], chunk: usize) -> Vec<f32> {
        let chunk = chunk.min(self.0[0].max_rows() as usize);
        let last = (tokens.len() - 1) / chunk * chunk;
        for first in (0..last).step_by(chunk) {
            let outcome = self.run(pos + first, &tokens[first..][..chunk], Want::Nothing);
            assert_eq!(outcome, Ok(Outcome::Cached));
        }
        match self.run(pos + last, &tokens[last..], Want::Logits) {
            Ok(Outcome::Logits(logits)) => logits,
            other => panic!("expected logits, got {other:?}"),
        }
    }

    /// A token's logits at `pos`, where the ring has got to; and again, once the state has moved on
    /// and been put back.
    pub fn logits_before_and_after_a_rewind(&mut self, pos: usize, token: u32) -> [Vec<f32>; 2] {
        [CacheOp::Checkpoint(0), CacheOp::Rewind(0)].map(|op| {
            let (rows, want) = (Rows::Tokens(vec![token]), Want::Logits);
            match self.pass(Pass { pos: pos as u32, ops: vec![op], rows, want }) {
                Ok(Outcome::Logits(logits)) => logits,
                other => panic!("expected logits, got {other:?}"),
            }
        })
    }

    /// The logits at each of `positions`, with the tokens between two of them in one piece.
    pub fn logits_at(&mut self, tokens: &[u32], positions: &[usize]) -> Vec<Vec<f32>> {
        let starts = [0].into_iter().chain(positions.iter().map(|position| position + 1));
        starts
            .zip(positions)
            .map(|(start, &end)| self.logits(start, &tokens[start..=end], usize::MAX))
            .collect()
    }
}

/// NaN if any value is.
pub fn largest_difference(a: &[f32], b: &[f32]) -> f32 {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
}

/// Ids that every tiny model has.
pub fn prompt(length: usize) -> Vec<u32> {
    (0..length as u32).map(|n| (n * n * 31 + n * 7 + 5) % 383).collect()
}
