//! What the catalogue's models cost a real GPU, counted in a dry run of their true plans.

use futures::executor::block_on;
use pooled_engine::gpu::{Counters, Gpu, GpuExecutor};
use pooled_engine::graph::{Capacity, DraftStep, Executor};
use pooled_engine::{LoadedStage, Model, StagePlan};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::Pick;

use crate::budget::cost;
use crate::twins::open;

/// Real adapters report from 1 to 4 GiB.
const TYPICAL_BINDING: u64 = 1 << 30;
const DEFAULT_BINDING: u64 = 128 << 20;

/// With their largest contexts.
const SMALL: (&str, u32) = ("qwen3-1.7b", 16_384);
const DENSE: (&str, u32) = ("qwen3.8-27b", 32_768);
const MIXTURE: (&str, u32) = ("qwen3.6-35b-moe", 65_536);

struct DryRun {
    gpu: Gpu,
    executor: GpuExecutor,
    estimate: u64,
}

impl DryRun {
    /// All limits but the binding's are WebGPU's defaults.
    fn new((id, context): (&str, u32), draft: bool, largest_binding: u64, rows: usize) -> Self {
        let gpu = open(wgpu::Limits::defaults()).dry_run(largest_binding);
        let model = Model::synthetic(id, Quant::Q8_0).unwrap();
        let plan = StagePlan { draft, ..StagePlan::whole(&model, context) };
        let capacity = Capacity { context: context as usize, rows };
        let executor = block_on(GpuExecutor::new(&gpu, &model.graph(&plan), capacity)).unwrap();
        Self { gpu, executor, estimate: model.memory_needed(&plan) }
    }

    /// Of a step that ends the context.
    fn last_step(model: (&str, u32), largest_binding: u64, rows: usize) -> Counters {
        let Self { gpu, mut executor, .. } = Self::new(model, false, largest_binding, rows);
        block_on(executor.finish_loading()).unwrap();
        cost(&gpu, &mut executor, model.1 as usize - rows, &vec![7; rows])
    }
}

#[test]
fn a_token_is_one_submit_of_few_dispatches() {
    for (model, most) in [(SMALL, 202), (DENSE, 460), (MIXTURE, 320)] {
        let [typical, default] =
            [TYPICAL_BINDING, DEFAULT_BINDING].map(|binding| DryRun::last_step(model, binding, 1));
        println!("{model:?}: {}, or {} by default", typical.dispatches, default.dispatches);
        assert!((most / 2..=most).contains(&typical.dispatches), "{model:?}: {typical:?}");
        for Counters { submits, buffers, readback_bytes, .. } in [typical, default] {
            assert_eq!((submits, buffers, readback_bytes), (1, 0, 8), "{model:?}");
        }
    }
}

#[test]
fn a_draft_layer_adds_little_to_a_step_and_a_guess_is_one_layer() {
    for model in [DENSE, MIXTURE] {
        let DryRun { gpu, mut executor, .. } = DryRun::new(model, true, TYPICAL_BINDING, 1);
        block_on(executor.finish_loading()).unwrap();
        let plain = DryRun::last_step(model, TYPICAL_BINDING, 1).dispatches;
        let pos = model.1 as usize - 4;
        assert_eq!(cost(&gpu, &mut executor, pos - 1, &[7]).dispatches, plain + 5);

        let (before, picks) = (gpu.counters(), &vec![Pick::greedy(65_536); 4]);
        block_on(executor.draft(DraftStep { pos, rejected: 0, token: 7, picks })).unwrap();
        let Counters { dispatches, readback_bytes, .. } = gpu.counters().since(before);
        println!("{model:?}: {} a guess", dispatches / 4);
        assert!(dispatches <= 4 * 16, "{model:?}: {dispatches}");
        assert_eq!(readback_bytes, 4 * 4);
    }
}

#[test]
fn the_estimate_is_within_5_percent_of_what_is_allocated() {
    for (id, largest) in [("smollm2-135m", 8_192), SMALL, DENSE, MIXTURE] {
        for (context, draft) in [(2_048, false), (largest, false), (largest, true)] {
            let DryRun { gpu, mut executor, estimate } =
                DryRun::new((id, context), draft, DEFAULT_BINDING, 256);
            block_on(executor.allocate_checkpoints(LoadedStage::LEAST_CHECKPOINTS as usize))
                .unwrap();
            let allocated = gpu.counters().buffer_bytes;
            println!(
                "{id} at {context}, draft {draft}: {allocated} bytes, estimated as {estimate}"
            );
            assert!(estimate.abs_diff(allocated) <= estimate / 20);
        }
    }
}

/// Before it has timed the device, the executor allows a submit 10¹⁰ multiply-adds.
#[test]
fn the_heaviest_prefill_is_cut_into_short_submits() {
    // The weights that a token uses, and the numbers in its queries.
    for (model, weights, queries) in
        [(DENSE, 24.3e9, 16 * 24 * 256), (MIXTURE, 2.4e9, 10 * 16 * 256)]
    {
        let work = 256.0 * (weights + 2.0 * f64::from(queries) * f64::from(model.1));
        let submits = DryRun::last_step(model, DEFAULT_BINDING, 256).submits;
        println!("{model:?}: {submits} submits");
        assert!((1.0..4.0).contains(&(submits as f64 * 1e10 / work)), "{model:?}: {submits}");
    }
}
