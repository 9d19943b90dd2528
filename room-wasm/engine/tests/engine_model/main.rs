//! Models on both executors: their files, their logits and their stages; and the CPU's kernels.

mod accuracy;
mod bench;
mod cases;
mod checkpoints;
mod draft_layer;
mod drafts;
mod gguf_files;
mod guesses;
mod hybrid_files;
mod hybrid_kernels;
mod kernels;
mod laps;
mod loading;
mod needs;
mod passes;
mod published;
mod random_passes;
mod ring;
mod safetensors_files;
mod sampling;
mod slots;
mod split_files;
mod stages;
mod teams;
mod weight_types;

use std::sync::LazyLock;

use futures::executor::block_on;
use pooled_engine::fixtures::Files;
use pooled_engine::gpu::Gpu;
use pooled_engine::{Device, Model};
use pooled_protocol::options::Quant;
use pooled_protocol::problem::{Code, Problem};

static GPU: LazyLock<Device> = LazyLock::new(|| Device::Gpu(open_gpu()));

fn open_gpu() -> Gpu {
    block_on(Gpu::open()).expect("an adapter").in_floats()
}

fn both_devices() -> [Device; 2] {
    [Device::Cpu, GPU.clone()]
}

fn open(files: &Files) -> Result<Model, Problem> {
    block_on(Model::open(files, Quant::None))
}

/// The result must be a problem of this code, whose message has all these words.
#[track_caller]
fn assert_refused<T>(result: Result<T, Problem>, code: Code, words: &[&str]) {
    let Err(problem) = result else { panic!("not refused, but should be for {words:?}") };
    assert_eq!(problem.code, code, "{problem}");
    assert!(words.iter().all(|word| problem.message.contains(word)), "{problem} lacks {words:?}");
}
