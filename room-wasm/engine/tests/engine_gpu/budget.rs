//! What a step costs, by counting.

use futures::executor::block_on;
use pooled_engine::gpu::{Counters, Gpu, GpuExecutor};
use pooled_engine::graph::{Capacity, Executor, Input, Step, Wanted};
use pooled_protocol::pass::Pick;

use crate::twins::{Net, each_size, open, values};

const LAYERS: usize = 6;
const CAPACITY: Capacity = Capacity { context: 64, rows: 40 };

pub fn cost(gpu: &Gpu, executor: &mut GpuExecutor, pos: usize, tokens: &[u32]) -> Counters {
    let pick = Pick { temperature: 0.7, top_k: 20, top_p: 0.8, ..Pick::greedy(203) };
    let before = gpu.counters();
    block_on(executor.step(Step::new(pos, Input::Tokens(tokens), Wanted::token(&pick)))).unwrap();
    gpu.counters().since(before)
}

#[test]
fn a_step_makes_nothing_and_decode_is_one_small_submit() {
    each_size(&open(wgpu::Limits::defaults()), |gpu| {
        let mut executor = Net::transformer(LAYERS, 203).on_gpu(gpu, CAPACITY);
        let prefill = cost(gpu, &mut executor, 0, &[7; 40]);
        assert_eq!((prefill.buffers, prefill.bind_groups, prefill.pipelines), (0, 0, 0));

        let dispatches = 7 * LAYERS as u64 + 4;
        let decode = Counters { dispatches, submits: 1, readback_bytes: 8, ..Counters::default() };
        assert_eq!(cost(gpu, &mut executor, 40, &[7]), decode);
    });
}

#[test]
fn prefill_in_many_submits_gives_the_same_bits_and_decode_stays_one() {
    each_size(&open(wgpu::Limits::defaults()), |gpu| {
        let [whole, pieces] = [1e12, 1e4].map(|work| {
            let mut executor =
                Net::transformer(1, 203).on_gpu(&gpu.with_submit_work(work), CAPACITY);
            let (before, tokens) = (gpu.counters(), Vec::from_iter(0..40));
            let (input, want) = (Input::Tokens(&tokens), Wanted::Rows);
            let rows = block_on(executor.step(Step::new(0, input, want)));
            let submits = gpu.counters().since(before).submits;
            assert_eq!(cost(gpu, &mut executor, 40, &[7]).submits, 1);
            (submits, values(rows.unwrap()))
        });
        assert_eq!(whole.0, 1);
        // The layer has seven dispatches, so some were cut.
        assert!(pieces.0 > 16, "{}", pieces.0);
        assert_eq!(whole.1, pieces.1);
    });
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
