//! A range of a model's layers, loaded on a device and ready for passes.

mod away;
mod check;
mod ledger;

use std::ops::Range;

use pooled_protocol::pass::{Drafting, Outcome, Pass, Pick, Rows, Stage, Values, Want, Wire};
use pooled_protocol::problem::{Code, Problem};

use self::away::Away;
use self::check::Entry;
use self::ledger::{Edit, Ledger};
use crate::device::{AnyExecutor, Device};
use crate::graph::{Capacity, DraftStep, Executor, Input, Output, Step, Wanted};
use crate::model::Model;
use crate::source::{AnySource, Source};
use crate::{load, synthetic};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StagePlan {
    pub layers: Range<u32>,
    /// The embedding and the head. The stage that has them starts at layer 0.
    pub ends: bool,
    /// The draft layer too, where the model has one that can be run. Where the layers end on another
    /// device, it guesses well only if every row of every pass comes back, in order.
    pub draft: bool,
    pub context: u32,
    pub wire: Wire,
}

impl StagePlan {
    pub fn whole(model: &Model, context: u32) -> Self {
        Self { layers: 0..model.layers(), ends: true, draft: false, context, wire: Wire::default() }
    }
}

pub struct LoadedStage {
    pub(crate) executor: AnyExecutor,
    plan: StagePlan,
    /// The model's, so also the layer that the head counts as.
    layers: u32,
    width: usize,
    vocabulary: u32,
    /// The tokens that its draft layer chooses from, if it has one.
    draft_vocabulary: Option<u32>,
    max_rows: u32,
    ledger: Ledger,
    /// Where its draft layer waits for the rows to come back.
    away: Option<Away>,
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
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Self, Problem> {
        Self::load_any(model, &AnySource::new(source), plan, device, &mut progress).await
    }

    async fn load_any(
        model: &Model,
        source: &AnySource<'_>,
        plan: &StagePlan,
        device: &Device,
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<Self, Problem> {
        model.check(plan)?;
        let blueprint = model.blueprint(plan);
        let max_rows = device.max_rows().min(plan.context);
        let capacity = Capacity { context: plan.context as usize, rows: max_rows as usize };
        let executor = device.executor(&blueprint.graph, capacity).await?;
        let (layers, width, vocabulary) = (model.layers(), model.config.width, model.vocabulary());
        let (plan, ledger) = (plan.clone(), Ledger::default());
        let draft_vocabulary = blueprint.graph.draft.map(|draft| draft.vocabulary as u32);
        let away = blueprint.graph.draft.filter(|draft| draft.on_return).map(|_| Away::default());
        let mut stage = Self {
            executor,
            plan,
            layers,
            width,
            vocabulary,
            draft_vocabulary,
            max_rows,
            ledger,
            away,
        };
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

    pub fn plan(&self) -> &StagePlan {
        &self.plan
    }

    /// Whether it would take the pass. What fails after that is not the sender's fault.
    pub fn vet(&self, pass: &Pass) -> Result<(), Problem> {
        self.admit(pass).map(drop)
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

    fn reaches_head(&self, rows: &Rows) -> bool {
        let is_back = matches!(rows, Rows::Activations { .. });
        self.plan.ends && (is_back || self.plan.layers.end == self.layers)
    }

    async fn through_layers(
        &mut self,
        pass: &Pass,
        edit: Edit,
        input: Input<'_>,
    ) -> Result<Output, Problem> {
        let (rows, drafts) = (pass.rows.count(), pass.want.drafts());
        let may_go_on = drafts == 0 && pass.pos + rows < self.plan.context;
        let finishes = self.plan.layers.end == self.layers;
        let want = match &pass.want {
            want if finishes && (self.plan.ends || *want == Want::Nothing) => {
                of_head(want, may_go_on)
            }
            _ => Wanted::Rows,
        };
        self.ledger.begin(&edit);
        let Edit { copies, state_copies, .. } = &edit;
        let (pos, rejected) = (pass.pos as usize, edit.rejected as usize);
        let step = Step { pos, rejected, drafts, copies, state_copies, input, want };
        let output = self.executor.step(step).await?;
        self.ledger.confirm(edit, rows, drafts as u32);
        if let (Some(away), Input::Tokens(tokens)) = (&mut self.away, input) {
            away.leave(pass.pos, tokens);
        }
        Ok(output)
    }

    /// For `rows` that have been round the ring.
    async fn through_head(&mut self, pass: &Pass, rows: &[f32]) -> Result<Output, Problem> {
        let (pos, drafts, want) =
            (pass.pos as usize, pass.want.drafts(), of_head(&pass.want, false));
        let tokens =
            self.away.as_mut().and_then(|away| away.come_back(pass.pos, pass.rows.count()));
        let step = match &tokens {
            Some(tokens) => {
                Step { drafts, ..Step::new(pos, Input::Returned { rows, tokens }, want) }
            }
            None => {
                let last = &rows[rows.len() - (1 + drafts) * self.width..];
                Step::new(pos, Input::HeadRows(last), want)
            }
        };
        self.executor.step(step).await
    }

    /// The pass for the next stage. The head needs only the rows that it picks after.
    fn forward(&self, pass: Pass, values: &[f32]) -> Result<Pass, Problem> {
        if !check::are_sound(values) {
            let Range { start, end } = self.plan.layers;
            let message = format!(
                "Layers {start} to {end} gave numbers that are not finite: \
                 the model's file may be damaged, so download it again."
            );
            return Err(Problem::new(Code::BadNumbers, message));
        }
        let (layer, rows) = (self.plan.layers.end, (values.len() / self.width) as u32);
        let skipped = if layer == self.layers { rows - pass.want.rows() } else { 0 };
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

    fn can_draft(&self) -> bool {
        self.draft_vocabulary.is_some()
    }

    async fn draft(&mut self, drafting: Drafting) -> Result<Vec<u32>, Problem> {
        let Some(vocabulary) = self.draft_vocabulary else { return Ok(Vec::new()) };
        let rejected = self.admit_drafting(&drafting)? as usize;
        let Drafting { pos, token, mut picks } = drafting;
        for pick in &mut picks {
            let Pick { logprobs, nudges, .. } = pick;
            *logprobs = None;
            nudges.retain(|nudge| nudge.token < vocabulary);
            pick.vocabulary = pick.vocabulary.min(vocabulary);
        }
        self.executor.draft(DraftStep { pos: pos as usize, rejected, token, picks: &picks }).await
    }

    async fn run(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        let output = match self.admit(&pass)? {
            Entry::Tokens(tokens, edit) => {
                self.through_layers(&pass, edit, Input::Tokens(tokens)).await?
            }
            Entry::Rows(rows, edit) => self.through_layers(&pass, edit, Input::Rows(&rows)).await?,
            Entry::Head(rows) => self.through_head(&pass, &rows).await?,
        };
        Ok(match output {
            Output::Nothing => Outcome::Cached,
            Output::Tokens(picked) => Outcome::Tokens(picked),
            Output::Values(logits) if self.reaches_head(&pass.rows) => Outcome::Logits(logits),
            Output::Values(rows) => Outcome::Forward(self.forward(pass, &rows)?),
        })
    }
}

fn of_head(want: &Want, may_go_on: bool) -> Wanted<'_> {
    match want {
        Want::Nothing | Want::Rows { .. } => Wanted::Nothing,
        Want::Tokens { picks, ahead } => Wanted::Tokens { picks, ahead: *ahead && may_go_on },
        Want::Logits => Wanted::Logits,
    }
}
