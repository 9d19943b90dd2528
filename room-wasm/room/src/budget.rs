//! What a memory limit leaves room for: a context first, then the draft layer, and last the cached
//! conversations.

use pooled_engine::{LoadedStage, Model, StagePlan};
use pooled_protocol::catalogue::ContextRule;
use pooled_protocol::options::{ModelOptions, Speculate};
use pooled_protocol::pass::{PAGE, Stage};
use pooled_protocol::pool::{DeviceId, Needs};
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
    /// The bytes that lenders have pledged.
    pub lent: u64,
}

/// The ways to load a model within a limit.
pub(crate) struct Fit {
    /// The context that was wished for.
    pub wished: u32,
    /// Best first. Where none fits, the least.
    pub contexts: Vec<u32>,
    /// The bytes that the limit then lacks.
    pub missing: u64,
}

impl Limit {
    /// For a device that is not known.
    pub fn of_host(options: &ModelOptions) -> Self {
        Self { gb: options.gb, ..Self::default() }
    }

    pub(crate) fn of_pledge(bytes: u64, on_cpu: bool) -> Self {
        let gb = Some(((bytes as f64 / 1e9) as f32).next_up());
        Self { gb, cpu_gb: gb.filter(|_| on_cpu), lent: 0 }
    }

    pub(crate) fn bytes(self) -> u64 {
        self.gb.or(self.cpu_gb).map_or(u64::MAX, |gb| (f64::from(gb) * 1e9) as u64)
    }

    /// How far a model may grow by what it can do without.
    pub(crate) fn bytes_with_extras(self) -> u64 {
        let in_wasm_memory = cfg!(target_arch = "wasm32") && self.cpu_gb.is_some();
        if in_wasm_memory { self.bytes().min(WASM_LIMIT) } else { self.bytes() }
    }

    /// For a model that the host cannot hold alone. Until it is dealt, the lenders count as one.
    pub(crate) fn check_pool(self, id: &str, needs: &Needs, context: u32) -> Result<(), Problem> {
        let limit = match self {
            Self { gb: None, cpu_gb: Some(gb), .. } => format!("this CPU can have {gb:.1} GB"),
            _ => format!("`gb` allows {:.2} GB", self.bytes() as f64 / 1e9),
        };
        if needs.host > self.bytes() {
            let message = format!(
                "{id} needs {:.2} GB on the host whoever lends, and {limit}: raise `gb`, or pick a \
                 smaller model.",
                needs.host.div_ceil(10_000_000) as f64 / 100.0
            );
            return Err(Problem::new(Code::RoomShort, message));
        }
        match needs.missing(self.bytes(), [self.lent]) {
            0 => Ok(()),
            missing => {
                let Problem { code, message } = Problem::pledges_short(id, context, missing);
                Err(Problem::new(code, format!("{message} On the host, {limit}.")))
            }
        }
    }
}

pub(crate) fn fit(
    model: &Model,
    rule: Option<ContextRule>,
    options: &ModelOptions,
    limit: Limit,
) -> Fit {
    let all = context::candidates(options.ctx, rule, model.max_context());
    let missing = |&context: &u32| {
        model.memory_needed(&StagePlan::whole(model, context)).saturating_sub(limit.bytes())
    };
    let best = all.iter().position(|context| missing(context) == 0).unwrap_or(all.len() - 1);
    Fit { wished: all[0], contexts: all[best..].into(), missing: missing(&all[best]) }
}

/// The memory of a model as it would be loaded: in the best way within `limit`, or else the least.
pub fn appraise(
    model: &Model,
    rule: Option<ContextRule>,
    options: &ModelOptions,
    limit: Limit,
) -> Appraisal {
    let Fit { contexts, missing, .. } = fit(model, rule, options, limit);
    let (context, plain) = (contexts[0], StagePlan::whole(model, contexts[0]));
    let drafting = wants_draft(model, options).then(|| with_draft(model, &plain, limit)).flatten();
    Appraisal {
        context,
        memory: memory_taken(model, drafting.as_ref().unwrap_or(&plain), limit.bytes_with_extras()),
        least_memory: model.memory_needed(&plain),
        // A model within the CPU's limit may still not fit beside other programs.
        allowed: (limit.gb.is_some() || missing > 0).then(|| limit.bytes()),
        pooled: (limit.gb.is_none() || missing > 0).then(|| model.needs(context)),
        ..Default::default()
    }
}

/// Judges an appraisal that no limit has decided, for a host that should have `spare` bytes.
///
/// A larger model may still fit, so its `allowed` stays unknown. Its `pooled` then has `spare` as
/// the host's part, and only the layers that this leaves to lenders.
pub fn vouch(appraisal: &mut Appraisal, spare: u64) {
    if appraisal.allowed.is_some() {
        return;
    }
    let needs = appraisal.pooled.take();
    if appraisal.least_memory <= spare {
        appraisal.allowed = Some(spare);
    } else if let Some(needs) = needs {
        let held = needs.all_layers().rfind(|&end| needs.of(DeviceId::HOST, 0..end) <= spare);
        let rest = held.map(|held| needs.layers[held as usize..].to_vec());
        appraisal.pooled = rest.map(|layers| Needs { host: spare, layers, ..needs });
    }
}

/// `needs` with the draft layer and slots for one more context, and with the draft layer alone.
pub(crate) fn comforts(model: &Model, needs: &Needs, context: u32, draft: bool) -> Vec<Needs> {
    let whole = StagePlan::whole(model, context);
    let ends = |draft| StagePlan { layers: 0..0, draft, ..whole.clone() };
    let added = model.memory_needed(&ends(draft)) - model.memory_needed(&ends(false));
    let drafting = Needs { host: needs.host + added, ..needs.clone() };
    let slots = |plan| u64::from(context.div_ceil(PAGE) + 1) * model.slot_bytes(&plan);
    let layer = |(at, bytes)| bytes + slots(StagePlan { layers: at..at + 1, ..ends(false) });
    let layers = (0..).zip(&needs.layers).map(layer).collect();
    vec![Needs { host: drafting.host + slots(ends(draft)), layers, ..drafting.clone() }, drafting]
}

/// The plan with the draft layer, if that fits.
pub(crate) fn with_draft(model: &Model, plan: &StagePlan, limit: Limit) -> Option<StagePlan> {
    let drafting = StagePlan { draft: true, ..plan.clone() };
    (model.memory_needed(&drafting) <= limit.bytes_with_extras()).then_some(drafting)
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
    let wished = fitting(SLOT_BUDGET, slot).clamp(pages, SAVED_CONTEXTS * pages) + 1;
    wished.min(fitting(limit.saturating_sub(without_slots(model, plan, limit)), slot)) as u32
}

/// How many copies of recurrent state to keep, where the model has any. Those beyond its need get
/// at most half of what it leaves of `limit`, since they are of no use without their pages.
pub fn checkpoints(model: &Model, plan: &StagePlan, limit: u64) -> Option<u32> {
    let (least, each) = (u64::from(LEAST_CHECKPOINTS), model.checkpoint_bytes(plan));
    let wished = fitting(CHECKPOINT_BUDGET, each).clamp(least, MOST_CHECKPOINTS);
    let spare = limit.saturating_sub(model.memory_needed(plan));
    let count = least + fitting(spare / 2, each).min(wished - least);
    model.is_recurrent().then_some(count as u32)
}

/// A ring has as many slots and checkpoints as its poorest stage. So where a stage's take no bytes,
/// since it has no attention or no recurrent state, any number fits.
fn fitting(bytes: u64, each: u64) -> u64 {
    bytes.checked_div(each).unwrap_or(u64::MAX)
}
