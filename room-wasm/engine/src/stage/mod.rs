//! A range of a model's layers, loaded on a device and ready for passes.

mod check;
mod ledger;

use std::ops::Range;

use pooled_protocol::pass::{Outcome, Pass, Rows, Stage, Values, Want, Wire};
use pooled_protocol::problem::{Code, Problem};

use self::check::Entry;
use self::ledger::{Edit, Ledger};
use crate::device::{AnyExecutor, Device};
use crate::graph::{Capacity, Executor, Input, Output, Step, Wanted, all_finite};
use crate::model::Model;
use crate::source::Source;
use crate::{load, synthetic};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StagePlan {
    pub layers: Range<u32>,
    /// The embedding and the head. The stage that has them starts at layer 0.
    pub ends: bool,
    pub context: u32,
    pub wire: Wire,
}

impl StagePlan {
    pub fn whole(model: &Model, context: u32) -> Self {
        Self { layers: 0..model.layers(), ends: true, context, wire: Wire::default() }
    }
}

pub struct LoadedStage {
    pub(crate) executor: AnyExecutor,
    plan: StagePlan,
    /// The model's, so also the layer that the head counts as.
    layers: u32,
    width: usize,
    vocabulary: u32,
    max_rows: u32,
    ledger: Ledger,
}

impl LoadedStage {
    /// Part of what a model with recurrent state needs: for the system turn, the last question and
    /// the last turn.
    pub const LEAST_CHECKPOINTS: u32 = 3;

    /// `progress` is given the bytes done and the bytes in all.
    pub async fn load(
        model: &Model,
        source: &impl Source,
        plan: &StagePlan,
        device: &Device,
        progress: impl FnMut(u64, u64),
    ) -> Result<Self, Problem> {
        check::plan(model, plan)?;
        let blueprint = model.blueprint(plan);
        let max_rows = device.max_rows().min(plan.context);
        let capacity = Capacity { context: plan.context as usize, rows: max_rows as usize };
        let executor = device.executor(&blueprint.graph, capacity).await?;
        let (layers, width, vocabulary) = (model.layers(), model.config.width, model.vocabulary());
        let (plan, ledger) = (plan.clone(), Ledger::default());
        let mut stage = Self { executor, plan, layers, width, vocabulary, max_rows, ledger };
        if model.is_recurrent() {
            stage.allocate_checkpoints(Self::LEAST_CHECKPOINTS).await?;
        }
        let executor = &mut stage.executor;
        match &model.tensors {
            Some(tensors) => load::stream(executor, &blueprint, tensors, source, progress).await?,
            None => synthetic::fill(executor, &blueprint, progress).await?,
        }
        executor.finish_loading().await?;
        Ok(stage)
    }

    /// Gives the stage `count` empty slots. While the device lacks the memory, the count is halved.
    pub async fn allocate_slots(&mut self, mut count: u32) -> Result<(), Problem> {
        self.ledger.empty_slots(0);
        loop {
            match self.executor.allocate_slots(count as usize).await {
                Err(problem) if problem.code == Code::OutOfMemory && count > 0 => count /= 2,
                result => return result.map(|()| self.ledger.empty_slots(count)),
            }
        }
    }

    /// Gives a recurrent model's stage `count` empty checkpoints. While the device lacks the memory,
    /// the count is halved, but not below [`Self::LEAST_CHECKPOINTS`].
    pub async fn allocate_checkpoints(&mut self, mut count: u32) -> Result<(), Problem> {
        self.ledger.empty_checkpoints(0);
        loop {
            match self.executor.allocate_checkpoints(count as usize).await {
                Err(problem)
                    if problem.code == Code::OutOfMemory && count > Self::LEAST_CHECKPOINTS =>
                {
                    count = Self::LEAST_CHECKPOINTS.max(count / 2)
                }
                result => return result.map(|()| self.ledger.empty_checkpoints(count)),
            }
        }
    }

    /// Lets a stage on the GPU go on from where the same stage on the CPU has got to.
    #[cfg(feature = "fixtures")]
    pub fn take_over(&mut self, other: &Self) {
        let (AnyExecutor::Gpu(gpu), AnyExecutor::Cpu(cpu)) = (&mut self.executor, &other.executor)
        else {
            panic!("only the GPU takes over, and only from the CPU");
        };
        assert_eq!(self.plan, other.plan);
        gpu.write_snapshot(&cpu.snapshot(self.ledger.follow(&other.ledger)));
    }

    async fn through_layers(
        &mut self,
        pass: &Pass,
        edit: Edit,
        input: Input<'_>,
        rows: u32,
    ) -> Result<Output, Problem> {
        let finishes = self.plan.layers.end == self.layers;
        let want = match &pass.want {
            want if finishes && (self.plan.ends || *want == Want::Nothing) => of_head(want),
            _ => Wanted::Rows,
        };
        self.ledger.begin(&edit);
        let Edit { copies, state_copies, .. } = &edit;
        let step = Step { pos: pass.pos as usize, copies, state_copies, input, want };
        let output = self.executor.step(step).await?;
        self.ledger.confirm(edit, rows);
        Ok(output)
    }

    /// The pass for the next stage. The head needs only the last row.
    fn forward(&self, pass: Pass, values: &[f32]) -> Result<Pass, Problem> {
        if !all_finite(values) {
            let Range { start, end } = self.plan.layers;
            let message = format!(
                "Layers {start} to {end} gave numbers that are not finite: \
                 the model's file may be damaged, so download it again."
            );
            return Err(Problem::new(Code::BadNumbers, message));
        }
        let (layer, rows) = (self.plan.layers.end, (values.len() / self.width) as u32);
        let skipped = if layer == self.layers { rows - 1 } else { 0 };
        let values = Values::pack(&values[skipped as usize * self.width..], self.plan.wire);
        let rows = Rows::Activations { layer, count: rows - skipped, values };
        Ok(Pass { pos: pass.pos + skipped, rows, ..pass })
    }
}

impl Stage for LoadedStage {
    fn max_rows(&self) -> u32 {
        self.max_rows
    }

    fn slots(&self) -> u32 {
        self.ledger.slots()
    }

    fn checkpoints(&self) -> Option<u32> {
        self.ledger.checkpoints()
    }

    async fn run(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        let (output, at_head) = match self.admit(&pass)? {
            Entry::Tokens(tokens, edit) => {
                let rows = tokens.len() as u32;
                let output = self.through_layers(&pass, edit, Input::Tokens(tokens), rows).await?;
                (output, self.plan.layers.end == self.layers)
            }
            Entry::Rows(values, edit) => {
                let rows = (values.len() / self.width) as u32;
                (self.through_layers(&pass, edit, Input::Rows(&values), rows).await?, false)
            }
            Entry::Head(values) => {
                let input = Input::HeadRow(&values[values.len() - self.width..]);
                let step = Step {
                    pos: pass.pos as usize,
                    copies: &[],
                    state_copies: &[],
                    input,
                    want: of_head(&pass.want),
                };
                (self.executor.step(step).await?, true)
            }
        };
        Ok(match output {
            Output::Nothing => Outcome::Cached,
            Output::Token(picked) => Outcome::Token(picked),
            Output::Values(logits) if at_head => Outcome::Logits(logits),
            Output::Values(rows) => Outcome::Forward(self.forward(pass, &rows)?),
        })
    }
}

fn of_head(want: &Want) -> Wanted<'_> {
    match want {
        Want::Nothing => Wanted::Nothing,
        Want::Token(pick) => Wanted::Token(pick),
        Want::Logits => Wanted::Logits,
    }
}
