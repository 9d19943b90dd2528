//! How much memory goes to cached conversations, beyond what the model needs.

use pooled_engine::{LoadedStage, Model, StagePlan};
use pooled_protocol::options::ModelOptions;
use pooled_protocol::pass::{PAGE, Stage};
use pooled_protocol::problem::Problem;

const SAVED_CONTEXTS: u64 = 4;
const SLOT_BUDGET: u64 = 2_000_000_000;
const LEAST_CHECKPOINTS: u32 = LoadedStage::LEAST_CHECKPOINTS;
const MOST_CHECKPOINTS: u64 = 16;
/// Eight of the 27B's.
const CHECKPOINT_BUDGET: u64 = 1_300_000_000;
/// Of a module's 4 GiB. The rest is for allocations that cannot fail gently, such as a grammar's.
const WASM_LIMIT: u64 = 3 << 30;

pub(crate) async fn allocate(
    stage: &mut LoadedStage,
    model: &Model,
    context: u32,
    limit: u64,
) -> Result<(), Problem> {
    let slots = slots(model, context, limit);
    stage.allocate_slots(slots).await?;
    match checkpoints(model, context, limit) {
        // A device that has refused slots is not asked for more.
        Some(count) if count > LEAST_CHECKPOINTS && stage.slots() == slots => {
            stage.allocate_checkpoints(count).await
        }
        _ => Ok(()),
    }
}

/// The model's need, and the slots and checkpoints that `limit` leaves room for.
pub fn memory_taken(model: &Model, context: u32, limit: u64) -> u64 {
    let slot = model.slot_bytes(&StagePlan::whole(model, context));
    without_slots(model, context, limit) + u64::from(slots(model, context, limit)) * slot
}

fn without_slots(model: &Model, context: u32, limit: u64) -> u64 {
    let plan = StagePlan::whole(model, context);
    let further = checkpoints(model, context, limit).map_or(0, |all| all - LEAST_CHECKPOINTS);
    model.memory_needed(&plan) + u64::from(further) * model.checkpoint_bytes(&plan)
}

/// How many pages of other conversations to keep: four contexts if 2 GB hold them and at least one,
/// with the spare slot that a swap needs. `limit` is in bytes, for them and the model together.
pub fn slots(model: &Model, context: u32, limit: u64) -> u32 {
    let plan = StagePlan::whole(model, context);
    let (pages, slot) = (u64::from(context.div_ceil(PAGE)), model.slot_bytes(&plan));
    // A model whose layers are all recurrent has pages of no bytes.
    let slot = slot.max(1);
    let wished = (SLOT_BUDGET / slot).clamp(pages, SAVED_CONTEXTS * pages) + 1;
    wished.min(limit.saturating_sub(without_slots(model, context, limit)) / slot) as u32
}

/// How many copies of recurrent state to keep, where the model has any. Those beyond its need get
/// at most half of what it leaves of `limit`, since they are of no use without their pages.
pub fn checkpoints(model: &Model, context: u32, limit: u64) -> Option<u32> {
    let plan = StagePlan::whole(model, context);
    let (least, each) = (u64::from(LEAST_CHECKPOINTS), model.checkpoint_bytes(&plan));
    let wished = CHECKPOINT_BUDGET.checked_div(each)?.clamp(least, MOST_CHECKPOINTS);
    let spare = limit.saturating_sub(model.memory_needed(&plan));
    Some(wished.min(least + spare / 2 / each) as u32)
}

pub(crate) fn limit(options: &ModelOptions, on_cpu: bool) -> u64 {
    let hosts = options.gb.map_or(u64::MAX, |gb| (f64::from(gb) * 1e9) as u64);
    let in_wasm_memory = cfg!(target_arch = "wasm32") && on_cpu;
    if in_wasm_memory { hosts.min(WASM_LIMIT) } else { hosts }
}
