//! What the benchmark counts.

use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files};
use pooled_engine::{Device, WeightType, bench};
use pooled_protocol::options::{ModelName, ModelOptions, Quant};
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
fn a_report_counts_the_threads_that_ran() {
    assert_eq!(measure(&Device::Threads(3), SIZES).unwrap().threads, Some(3));
}

#[test]
fn a_report_is_copied_as_a_markdown_table() {
    let (adapter, sizes) = ("A|B".into(), BenchSizes { prompt: 8, decode: 3, depth: 0 });
    let report = bench::BenchReport {
        adapter,
        threads: Some(2),
        sizes,
        prefill_tok_s: 80.04,
        decode_tok_s: 9.0,
        gpu: None,
    };
    let options = ModelOptions { threads: Some(8), ..ModelOptions::new(ModelName::default()) };
    let expected = r"**Speed**

| Measure | Value                               |
| ------- | ----------------------------------- |
| Model   | qwen3-1.7b                          |
| Tokens  | 8 prompt, 3 decoded, 0 cached first |
| Adapter | A\|B                                |
| Threads | 2                                   |
| Prefill | 80.0 tok/s                          |
| Decode  | 9.0 tok/s                           |
";
    assert_eq!(report.sheet(&options).markdown, expected);
}

#[test]
fn there_must_be_something_to_measure() {
    for sizes in [BenchSizes { prompt: 0, ..SIZES }, BenchSizes { decode: 0, ..SIZES }] {
        assert_refused(measure(&Device::Cpu, sizes), Code::BadOption, &["at least 1"]);
    }
}
