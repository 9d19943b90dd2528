//! How weights reach a stage, and what they take there.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use futures::executor::block_on;
use pooled_engine::cpu::CpuExecutor;
use pooled_engine::fixtures::{self, Arch, Files, Gguf};
use pooled_engine::graph::{Capacity, Graph, MatrixShape};
use pooled_engine::{Device, FileInfo, LoadedStage, Model, NoFiles, Source, StagePlan, WeightType};
use pooled_protocol::catalogue::CATALOGUE;
use pooled_protocol::options::{ExecutorChoice, Quant};
use pooled_protocol::pass::{Outcome, Pass, Rows, Stage, Values, Want};
use pooled_protocol::problem::{Code, Problem};

use crate::assert_refused;
use crate::ring::{Ring, prompt};

/// Notes the size of each read, and can come up short.
struct Watched {
    files: Files,
    reads: RefCell<Vec<u64>>,
    lost_bytes: Cell<u64>,
}

impl Source for Watched {
    fn files(&self) -> &[FileInfo] {
        self.files.files()
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        self.reads.borrow_mut().push(range.end - range.start);
        self.files.read(file, range.start..range.end - self.lost_bytes.get()).await
    }
}

fn watched() -> (Watched, Model) {
    let files = Files::gguf(fixtures::gguf(Arch::Llama, WeightType::F32, 0));
    let source = Watched { files, reads: RefCell::default(), lost_bytes: Cell::new(0) };
    let model = block_on(Model::open(&source, Quant::Q8_0)).unwrap();
    assert_eq!(source.reads.take().len(), 1);
    (source, model)
}

#[test]
fn a_stage_reads_only_its_own_weights_in_a_few_bounded_pieces() {
    let (source, model) = watched();
    let layer = 4 * (256 * (512 + 256 + 3 * 352) + 2 * 256);
    let whole = StagePlan::whole(&model, 64);
    let middle = StagePlan { layers: 1..2, ends: false, ..whole.clone() };
    for (plan, pieces, bytes) in
        [(whole, 2, 3 * layer + 4 * 256 * (2 * 384 + 1)), (middle, 1, layer)]
    {
        let mut reports = Vec::new();
        let progress = |done, total| reports.push((done, total));
        block_on(LoadedStage::load(&model, &source, &plan, &Device::Cpu, progress)).unwrap();
        let reads = source.reads.take();
        assert_eq!((reads.len(), reads.iter().sum::<u64>()), (pieces, bytes));
        assert!(reads.iter().all(|&size| size <= 4 << 20) && reports.is_sorted());
        assert_eq!([reports[0], reports[pieces]], [(0, bytes), (bytes, bytes)]);
    }
}

#[test]
fn a_file_that_shrinks_while_loading_is_called_truncated() {
    let (source, model) = watched();
    source.lost_bytes.set(1);
    let plan = StagePlan::whole(&model, 64);
    let loaded = block_on(LoadedStage::load(&model, &source, &plan, &Device::Cpu, |_, _| {}));
    assert_refused(loaded, Code::ModelDamaged, &["truncated"]);
}

#[test]
fn a_weight_that_is_not_finite_is_named() {
    for weight_type in WeightType::ALL {
        let (mut file, mut block) = (Gguf::new(Arch::Qwen3, weight_type, 0), Vec::new());
        weight_type.quantize(&[f32::INFINITY; 256], &mut block);
        file.tensors.last_mut().unwrap().bytes[block.len()..][..block.len()]
            .copy_from_slice(&block);
        let files = Files::gguf(file.to_bytes());
        let model = crate::open(&files).unwrap();
        let plan = StagePlan::whole(&model, 64);
        let loaded = block_on(LoadedStage::load(&model, &files, &plan, &Device::Cpu, |_, _| {}));
        assert_refused(loaded, Code::ModelDamaged, &["not finite", "blk.2.ffn_down.weight"]);
    }
}

#[test]
fn memory_that_cannot_be_had_is_an_error() {
    for rows in [1 << 40, usize::MAX / 2] {
        let matrices = vec![MatrixShape { rows, columns: 1 << 16, weight_type: WeightType::F32 }];
        let executor = CpuExecutor::new(
            &Graph { matrices, ..Graph::default() },
            Capacity { context: 1, rows: 1 },
        );
        assert_refused(executor, Code::OutOfMemory, &["smaller"]);
    }
}

#[test]
fn synthetic_models_have_the_size_of_the_real_files() {
    // A hybrid's file also has a draft layer, so `published` checks those.
    let plain = |id| !Model::synthetic(id, Quant::None).unwrap().is_recurrent();
    for entry in CATALOGUE.iter().filter(|entry| plain(entry.id)) {
        let quant = if entry.file.ends_with("Q8_0.gguf") { Quant::Q8_0 } else { Quant::None };
        let weights = Model::synthetic(entry.id, quant).unwrap().bytes_per_token(0);
        // The rest is the header.
        assert!(entry.bytes.abs_diff(weights) < 6_000_000, "{}: {weights}", entry.id);
    }
    assert_refused(Model::synthetic("gpt", Quant::None), Code::BadOption, &["`gpt`", "qwen3-4b"]);
}

#[test]
fn memory_is_weights_and_caches_and_a_little_scratch() {
    let model = Model::synthetic("qwen3-1.7b", Quant::Q8_0).unwrap();
    let (weights, cache) = (model.bytes_per_token(0), 114_688 * 16_384);
    assert_eq!(model.bytes_per_token(16_384), weights + cache);
    let whole = StagePlan::whole(&model, 16_384);
    let scratch = model.memory_needed(&whole) - weights - cache;
    assert!((10_000_000..100_000_000).contains(&scratch), "{scratch}");
    let half = model.memory_needed(&StagePlan { layers: 14..28, ends: false, ..whole });
    assert!((1_690_000_000..1_790_000_000).contains(&half), "{half}");
}

#[test]
fn a_synthetic_model_gives_well_scaled_logits() {
    let model = Model::synthetic("smollm2-135m", Quant::Q4_0).unwrap();
    let plan = StagePlan::whole(&model, 64);
    let stage =
        block_on(LoadedStage::load(&model, &NoFiles, &plan, &Device::Cpu, |_, _| {})).unwrap();
    let logits = Ring(vec![stage]).logits(0, &prompt(9), 9);
    let deviation = (logits.iter().map(|x| x * x).sum::<f32>() / logits.len() as f32).sqrt();
    assert!((0.7..1.4).contains(&deviation), "{deviation}");
}

#[test]
fn a_synthetic_layer_of_each_hybrid_runs_at_its_true_size() {
    for (id, width) in [("qwen3.8-27b", 5_120), ("qwen3.6-35b-moe", 2_048)] {
        let model = Model::synthetic(id, Quant::Q8_0).unwrap();
        let plan = StagePlan { layers: 2..3, ends: false, ..StagePlan::whole(&model, 64) };
        let stage = block_on(LoadedStage::load(&model, &NoFiles, &plan, &Device::Cpu, |_, _| {}));
        let values = Values::pack(&vec![1.0; 64 * width], plan.wire);
        let rows = Rows::Activations { layer: 2, count: 64, values };
        let pass = Pass { pos: 0, ops: Vec::new(), rows, want: Want::Logits };
        // A stage passes on only finite numbers.
        assert!(matches!(block_on(stage.unwrap().run(pass)), Ok(Outcome::Forward(_))), "{id}");
    }
}

#[test]
fn auto_takes_the_cpu_only_for_a_reason_that_it_gives() {
    let (device, notice) = block_on(Device::choose(ExecutorChoice::Auto)).unwrap();
    let Device::Gpu(gpu) = &*crate::GPU else { panic!("asked for a GPU") };
    assert_eq!(device.describe() == "CPU", gpu.is_software());
    assert_eq!(notice.is_some_and(|notice| notice.contains(&gpu.name())), gpu.is_software());
}
