//! What the benchmark counts.

use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files};
use pooled_engine::{Device, WeightType, bench};
use pooled_protocol::options::Quant;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::BenchSizes;

use crate::ring::Ring;
use crate::{assert_refused, open, open_gpu};

/// Deep enough that attention is split, and so merged.
const SIZES: BenchSizes = BenchSizes { prompt: 20, decode: 4, depth: 20 };

fn measure(device: &Device, sizes: BenchSizes) -> Result<bench::BenchReport, Problem> {
    let files = Files::gguf(fixtures::gguf(Arch::Qwen3, WeightType::Q8_0, 0));
    let Ring(mut stages) = Ring::whole(&files, Quant::None, device);
    block_on(bench::run(&open(&files)?, &mut stages[0], device, sizes))
}

#[test]
fn a_model_of_three_layers_decodes_within_its_budget() {
    // A device of its own, so that no other test's work is counted.
    let figures = measure(&Device::Gpu(open_gpu()), SIZES).unwrap().gpu.unwrap();
    assert_eq!(figures.dispatches_per_token, 7.0 * 3.0 + 4.0);
    assert_eq!((figures.submits_per_token, figures.readback_bytes_per_token), (1.0, 8.0));
    assert_eq!((figures.new_buffers_per_token, figures.new_bind_groups_per_token), (0.0, 0.0));
}

#[test]
fn the_cpu_has_no_counts() {
    let report = measure(&Device::Cpu, SIZES).unwrap();
    assert!(report.adapter == "CPU" && report.gpu.is_none());
}

#[test]
fn there_must_be_something_to_measure() {
    for sizes in [BenchSizes { prompt: 0, ..SIZES }, BenchSizes { decode: 0, ..SIZES }] {
        assert_refused(measure(&Device::Cpu, sizes), Code::BadOption, &["at least 1"]);
    }
}
