//! What a memory limit leaves room for: a context first, then the draft layer, and last the cached
//! conversations.

use pooled_engine::{LoadedStage, Model, StagePlan};
use pooled_protocol::catalogue::ContextRule;
use pooled_protocol::options::{ModelOptions, Speculate};
use pooled_protocol::pass::{PAGE, Stage};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::Appraisal;

use crate::context;

const SAVED_CONTEXTS: u64 = 4;
const SLOT_BUDGET: u64 = 2_000_000_000;
const LEAST_CHECKPOINTS: u32 = LoadedStage::LEAST_CHECKPOINTS;
const MOST_CHECKPOINTS: u64 = 16;
/// Eight of the 27B's.
const CHECKPOINT_BUDGET: u64 = 1_300_000_000;
/// Of a module's 4 GiB. The rest is for allocations that cannot fail gently, such as a grammar's.
const WASM_LIMIT: u64 = 3 << 30;

/// The memory that a model may take, and what sets it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Limit {
    /// The host's option, which overrides the CPU's.
    pub gb: Option<f32>,
    /// What the CPU can have, where the model runs on one.
    pub cpu_gb: Option<f32>,
}

/// The ways to load a model within a limit.
pub(crate) struct Fit {
    /// The context that was wished for.
    pub wished: u32,
    /// Best first. Where none fits, the least.
    pub plans: Vec<StagePlan>,
    /// The bytes that the limit then lacks.
    pub missing: u64,
}

impl Limit {
    /// For a device that is not known.
    pub fn of_host(options: &ModelOptions) -> Self {
        Self { gb: options.gb, cpu_gb: None }
    }

    fn bytes(self) -> u64 {
        self.gb.or(self.cpu_gb).map_or(u64::MAX, |gb| (f64::from(gb) * 1e9) as u64)
    }

    /// How far a model may grow by what it can do without.
    pub(crate) fn bytes_with_extras(self) -> u64 {
        let in_wasm_memory = cfg!(target_arch = "wasm32") && self.cpu_gb.is_some();
        if in_wasm_memory { self.bytes().min(WASM_LIMIT) } else { self.bytes() }
    }

    /// For a model that is `missing` so many bytes at its least context.
    pub(crate) fn refusal(self, id: &str, context: u32, missing: u64) -> Problem {
        let [needed, missing] = [self.bytes() + missing, missing].map(|bytes| bytes as f64 / 1e9);
        let beyond = match self {
            Self { gb: None, cpu_gb: Some(gb) } => format!(
                "more than the {gb:.1} GB that it can have on this CPU: lower `ctx`, or pick a \
                 smaller model"
            ),
            _ => format!("{missing:.2} GB more than `gb` allows: raise `gb` or lower `ctx`"),
        };
        let message = format!("{id} needs {needed:.2} GB at a context of {context}, {beyond}.");
        Problem::new(Code::RoomShort, message)
    }
}

pub(crate) fn fit(
    model: &Model,
    rule: Option<ContextRule>,
    options: &ModelOptions,
    limit: Limit,
) -> Fit {
    let contexts = context::candidates(options.ctx, rule, model.max_context());
    let mut plans = Vec::new();
    for plain in contexts.iter().map(|&context| StagePlan::whole(model, context)) {
        let drafting = StagePlan { draft: true, ..plain.clone() };
        if wants_draft(model, options)
            && model.memory_needed(&drafting) <= limit.bytes_with_extras()
        {
            plans.push(drafting);
        }
        if model.memory_needed(&plain) <= limit.bytes() {
            plans.push(plain);
        }
    }
    if plans.is_empty() {
        plans.push(StagePlan::whole(model, contexts[contexts.len() - 1]));
    }
    let missing = model.memory_needed(&plans[0]).saturating_sub(limit.bytes());
    Fit { wished: contexts[0], plans, missing }
}

/// The memory of a model as it would be loaded: in the best way within `limit`, or else the least.
pub fn appraise(
    model: &Model,
    rule: Option<ContextRule>,
    options: &ModelOptions,
    limit: Limit,
) -> Appraisal {
    let Fit { plans, missing, .. } = fit(model, rule, options, limit);
    let context = plans[0].context;
    Appraisal {
        context,
        memory: memory_taken(model, &plans[0], limit.bytes_with_extras()),
        least_memory: model.memory_needed(&StagePlan::whole(model, context)),
        // A model within the CPU's limit may still not fit beside other programs.
        memory_missing: (limit.gb.is_some() || missing > 0).then_some(missing),
        ..Default::default()
    }
}

pub(crate) fn wants_draft(model: &Model, options: &ModelOptions) -> bool {
    options.speculate == Speculate::Auto && model.has_draft_layer()
}

pub(crate) async fn allocate(
    stage: &mut LoadedStage,
    model: &Model,
    plan: &StagePlan,
    limit: u64,
) -> Result<(), Problem> {
    let slots = slots(model, plan, limit);
    stage.allocate_slots(slots).await?;
    match checkpoints(model, plan, limit) {
        // A device that has refused slots is not asked for more.
        Some(count) if count > LEAST_CHECKPOINTS && stage.slots() == slots => {
            stage.allocate_checkpoints(count).await
        }
        _ => Ok(()),
    }
}

/// The plan's need, and the slots and checkpoints that `limit` leaves room for.
pub fn memory_taken(model: &Model, plan: &StagePlan, limit: u64) -> u64 {
    without_slots(model, plan, limit)
        + u64::from(slots(model, plan, limit)) * model.slot_bytes(plan)
}

fn without_slots(model: &Model, plan: &StagePlan, limit: u64) -> u64 {
    let further = checkpoints(model, plan, limit).map_or(0, |all| all - LEAST_CHECKPOINTS);
    model.memory_needed(plan) + u64::from(further) * model.checkpoint_bytes(plan)
}

/// How many pages of other conversations to keep: four contexts if 2 GB hold them and at least one,
/// with the spare slot that a swap needs. `limit` is in bytes, for them and the model together.
pub fn slots(model: &Model, plan: &StagePlan, limit: u64) -> u32 {
    let (pages, slot) = (u64::from(plan.context.div_ceil(PAGE)), model.slot_bytes(plan));
    // A model whose layers are all recurrent has pages of no bytes.
    let slot = slot.max(1);
    let wished = (SLOT_BUDGET / slot).clamp(pages, SAVED_CONTEXTS * pages) + 1;
    wished.min(limit.saturating_sub(without_slots(model, plan, limit)) / slot) as u32
}

/// How many copies of recurrent state to keep, where the model has any. Those beyond its need get
/// at most half of what it leaves of `limit`, since they are of no use without their pages.
pub fn checkpoints(model: &Model, plan: &StagePlan, limit: u64) -> Option<u32> {
    let (least, each) = (u64::from(LEAST_CHECKPOINTS), model.checkpoint_bytes(plan));
    let wished = CHECKPOINT_BUDGET.checked_div(each)?.clamp(least, MOST_CHECKPOINTS);
    let spare = limit.saturating_sub(model.memory_needed(plan));
    Some(wished.min(least + spare / 2 / each) as u32)
}
