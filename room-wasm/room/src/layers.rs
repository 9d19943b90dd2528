//! A device's share of a model: loading what it is dealt, within its limit.

use std::pin::pin;

use futures::future::{Either, select};
use futures::{Stream, StreamExt};
use pooled_engine::{Device, LoadedStage, Model, Source, StagePlan};
use pooled_protocol::pool::{Assignment, Culprit, PeerFrame, Shape};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::Progress;

use crate::budget::{self, Limit};
use crate::loading::load_plan;
use crate::runner::throttled;

pub struct Layers {
    pub model: Model,
    pub device: Device,
    pub limit: Limit,
    /// The host has the embedding and the head, and the draft layer if it wants one and that fits.
    pub ends: bool,
    pub wants_draft: bool,
}

impl Layers {
    /// Loads the assignment's layers, unless `held` has them, and tells the host how that goes.
    pub async fn take_seat(
        &self,
        files: &impl Source,
        held: Option<LoadedStage>,
        assignment: &Assignment,
        tell: &impl Fn(PeerFrame),
    ) -> Option<LoadedStage> {
        let &Assignment { epoch, context, wire, ref layers, .. } = assignment;
        let plan =
            StagePlan { layers: layers.clone(), ends: self.ends, draft: false, context, wire };
        // Anything else is dropped here, since its memory is needed.
        let held = held.filter(|held| StagePlan { draft: false, ..held.plan().clone() } == plan);
        let progress = throttled(|progress| tell(PeerFrame::Loading { epoch, progress }));
        let loaded = match held {
            Some(held) => Ok(held),
            None => self.load(files, &plan, &progress).await.map(|(stage, _)| stage),
        };
        tell(match &loaded {
            Ok(stage) => PeerFrame::Loaded { epoch, shape: Shape::of(stage) },
            Err(problem) => fault(epoch, problem.clone()),
        });
        loaded.ok()
    }

    /// With the draft layer if that can be had, and otherwise the reason if it was wanted.
    pub async fn load(
        &self,
        files: &impl Source,
        plan: &StagePlan,
        progress: &impl Fn(Progress),
    ) -> Result<(LoadedStage, Option<String>), Problem> {
        self.model.check(plan)?;
        if self.model.memory_needed(plan) > self.limit.bytes() {
            let message = "The host dealt this device more than its pledge: it takes nothing.";
            return Err(Problem::new(Code::Forbidden, message));
        }
        let mut cause = "Memory is short for";
        if self.wants_draft
            && let Some(drafting) = budget::with_draft(&self.model, plan, self.limit)
        {
            match self.load_with_caches(files, &drafting, progress).await {
                Err(problem) if problem.code == Code::OutOfMemory => {}
                // A fault of the trunk shows again.
                Err(problem) if problem.code == Code::ModelDamaged => {
                    cause = "The file is damaged in"
                }
                result => return Ok((result?, None)),
            }
        }
        let notice = format!("{cause} the model's draft layer, so answers may be slower.");
        Ok((
            self.load_with_caches(files, plan, progress).await?,
            self.wants_draft.then_some(notice),
        ))
    }

    async fn load_with_caches(
        &self,
        files: &impl Source,
        plan: &StagePlan,
        progress: &impl Fn(Progress),
    ) -> Result<LoadedStage, Problem> {
        let mut stage = load_plan(&self.model, files, plan, &self.device, progress).await?;
        // Last, so that they never cost the model its context.
        budget::allocate(&mut stage, &self.model, plan, self.limit.bytes_with_extras()).await?;
        Ok(stage)
    }
}

pub fn fault(epoch: u32, problem: Problem) -> PeerFrame {
    PeerFrame::Fault { epoch, culprit: Culprit::Itself, problem }
}

/// Runs `work` on each item, and gives it up for the next.
pub async fn follow_latest<T>(items: impl Stream<Item = T>, work: impl AsyncFn(T)) {
    let mut items = pin!(items);
    let mut next = items.next().await;
    while let Some(item) = next {
        next = match select(items.next(), pin!(work(item))).await {
            Either::Left((newer, _)) => newer,
            Either::Right(((), waiting)) => waiting.await,
        };
    }
}
