//! What a step costs, by counting.

use futures::executor::block_on;
use pooled_engine::gpu::{Counters, Gpu, GpuExecutor};
use pooled_engine::graph::{Capacity, Executor, Input, Step, Wanted};
use pooled_protocol::pass::Pick;

use crate::twins::{Net, each_variant, open};

const LAYERS: usize = 6;
const CAPACITY: Capacity = Capacity { context: 64, rows: 40 };

fn cost(gpu: &Gpu, executor: &mut GpuExecutor, pos: usize, tokens: &[u32]) -> Counters {
    let pick = Pick { temperature: 0.7, top_k: 20, top_p: 0.8, ..Pick::greedy(203) };
    let before = gpu.counters();
    block_on(executor.step(Step {
        pos,
        copies: &[],
        state_copies: &[],
        input: Input::Tokens(tokens),
        want: Wanted::Token(&pick),
    }))
    .unwrap();
    gpu.counters().since(before)
}

#[test]
fn decode_is_one_small_submit_and_prefill_is_several() {
    each_variant(&open(wgpu::Limits::defaults()), |gpu| {
        let mut executor = Net::transformer(LAYERS, 203).on_gpu(gpu, CAPACITY);
        let prefill = cost(gpu, &mut executor, 0, &[7; 40]);
        assert!((2..=LAYERS as u64).contains(&prefill.submits), "{prefill:?}");
        assert_eq!((prefill.buffers, prefill.bind_groups, prefill.pipelines), (0, 0, 0));

        let dispatches = 7 * LAYERS as u64 + 4;
        let decode = Counters { dispatches, submits: 1, readback_bytes: 8, ..Counters::default() };
        assert_eq!(cost(gpu, &mut executor, 40, &[7]), decode);
    });
}

#[test]
fn deep_in_the_context_prefill_submits_each_layer_and_decode_still_once() {
    let gpu = open(wgpu::Limits::defaults());
    let capacity = Capacity { context: 10_003, rows: 2 };
    let mut executor = Net::transformer(LAYERS, 203).on_gpu(&gpu, capacity);
    assert!(cost(&gpu, &mut executor, 10_000, &[7; 2]).submits >= LAYERS as u64);
    assert_eq!(cost(&gpu, &mut executor, 10_002, &[7]).submits, 1);
}

#[test]
fn layers_share_their_pipelines() {
    let [one, many] = [1, LAYERS].map(|layers| {
        let gpu =
            open(wgpu::Limits::defaults()).with_variant(pooled_engine::gpu::Variant::all()[0]);
        Net::transformer(layers, 203).on_gpu(&gpu, CAPACITY);
        gpu.counters().pipelines
    });
    assert!(one > 0);
    assert_eq!(one, many);
}
