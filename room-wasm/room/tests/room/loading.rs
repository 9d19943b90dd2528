use std::ops::Range;

use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files, Gguf};
use pooled_engine::{FileInfo, Model, Source, StagePlan, WeightType};
use pooled_protocol::options::{ExecutorChoice, ModelName, ModelOptions, Quant, Speculate};
use pooled_protocol::pass::Stage;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{ModelView, Progress};
use pooled_room::budget::{Limit, appraise, checkpoints, memory_taken, slots, vouch};
use pooled_room::hub::Surveyor;
use pooled_room::loading::{Machine, load};

/// Has a tiny model, whatever is asked for.
pub struct Tiny(Vec<u8>);

impl Tiny {
    pub fn new(arch: Arch) -> Self {
        Self(fixtures::gguf(arch, WeightType::Q8_0, 1))
    }

    fn model(&self) -> Model {
        block_on(Model::open(&Files::gguf(self.0.clone()), Quant::Q8_0)).unwrap()
    }
}

impl Machine for Tiny {
    type Files = Files;

    async fn obtain(
        &self,
        _: &ModelOptions,
        _: Limit,
        _: &impl Fn(Progress),
    ) -> Result<(Files, Option<String>), Problem> {
        Ok((Files::gguf(self.0.clone()), None))
    }

    fn cpu_gb(&self) -> f32 {
        0.5
    }

    async fn breathe(&self) {}
}

/// Just enough for `bytes`.
fn gb_for(bytes: u64) -> f32 {
    ((bytes as f64 / 1e9) as f32).next_up()
}

fn on_cpu(gb: Option<f32>) -> ModelOptions {
    ModelOptions { gb, executor: ExecutorChoice::Cpu, ..ModelOptions::new(ModelName::default()) }
}

/// Outside the catalogue, which would cap the context.
fn of_path(ctx: u32) -> ModelOptions {
    ModelOptions { model: ModelName::Path("tiny".into()), ctx: Some(ctx), ..on_cpu(None) }
}

/// Under the name of `qwen3-1.7b`, with just the memory for a context of `affordable`.
fn start(ctx: Option<u32>, affordable: u32) -> Result<ModelView, Problem> {
    let model = Tiny::new(Arch::Qwen3).model();
    let gb = gb_for(model.memory_needed(&StagePlan::whole(&model, affordable)));
    let options = ModelOptions { ctx, ..on_cpu(Some(gb)) };
    block_on(load(&Tiny::new(Arch::Qwen3), &options, 0, &|_| {}, drop)).map(|loaded| loaded.view)
}

#[test]
fn short_memory_halves_the_default_context_and_says_so() {
    let view = start(None, 16_384).unwrap();
    assert_eq!((view.context, view.notices.len()), (Some(16_384), 0));
    let view = start(None, 12_288).unwrap();
    assert_eq!(view.context, Some(8_192));
    assert!(view.notices[0].contains("short for a context of 16384"));
}

#[test]
fn short_memory_never_overrides_the_hosts_context() {
    let problem = start(Some(16_384), 12_288).unwrap_err();
    assert!(matches!(problem.code, Code::PledgesShort { .. }));
    assert!(problem.message.contains("GB more"));
}

#[test]
fn slots_hold_four_small_contexts_or_one_large() {
    let cases = [
        ("smollm2-135m", 8192, 4 * 32 + 1),
        ("smollm2-360m", 8192, 4 * 32 + 1),
        ("qwen3-1.7b", 8192, 69),
        ("qwen3-1.7b", 16_384, 69),
        ("qwen3-4b", 16_384, 64 + 1),
        ("qwen3-4b", 32_768, 128 + 1),
    ];
    for (id, context, expected) in cases {
        let model = Model::synthetic(id, Quant::Q8_0).unwrap();
        assert_eq!(
            slots(&model, &StagePlan::whole(&model, context), u64::MAX),
            expected,
            "{id} at {context}"
        );
    }
}

#[test]
fn slots_take_only_what_the_context_leaves_of_the_hosts_limit() {
    let model = Tiny::new(Arch::Qwen3).model();
    let plan = StagePlan::whole(&model, 16_384);
    let (needed, slot) = (model.memory_needed(&plan), model.slot_bytes(&plan));
    for (room, expected) in [(Some(0), 0), (Some(11 * slot / 2), 5), (None, 4 * 64 + 1)] {
        let options = on_cpu(room.map(|spare| gb_for(needed + spare)));
        let loaded = block_on(load(&Tiny::new(Arch::Qwen3), &options, 0, &|_| {}, drop)).unwrap();
        assert_eq!(
            (loaded.opened.context, loaded.stage.as_ref().unwrap().slots()),
            (16_384, expected)
        );
    }
}

#[test]
fn the_cpu_is_held_to_the_machines_memory_unless_the_host_says_otherwise() {
    let options = of_path(262_144);
    let refusal =
        block_on(load(&Tiny::new(Arch::Qwen3), &options, 0, &|_| {}, drop)).err().unwrap();
    assert!(refusal.message.contains("this CPU can have 0.5 GB"), "{refusal}");
    let insisting = ModelOptions { gb: Some(1.0), ..options };
    assert_eq!(
        block_on(load(&Tiny::new(Arch::Qwen3), &insisting, 0, &|_| {}, drop))
            .unwrap()
            .opened
            .context,
        262_144
    );
}

#[test]
fn checkpoints_take_little_over_a_gigabyte() {
    let cases = [("qwen3-1.7b", None), ("qwen3.8-27b", Some(8)), ("qwen3.6-35b-moe", Some(16))];
    for (id, expected) in cases {
        let model = Model::synthetic(id, Quant::Q4_0).unwrap();
        assert_eq!(
            checkpoints(&model, &StagePlan::whole(&model, 16_384), u64::MAX),
            expected,
            "{id}"
        );
    }
}

#[test]
fn three_checkpoints_are_needed_and_more_share_what_is_left_with_the_slots() {
    let model = Tiny::new(Arch::Qwen35).model();
    let plan = StagePlan::whole(&model, 16_384);
    let (needed, each) = (model.memory_needed(&plan), model.checkpoint_bytes(&plan));
    for (spare, expected) in [(0, 3), (9 * each, 7), (1 << 30, 16)] {
        let options = on_cpu(Some(gb_for(needed + spare)));
        let loaded = block_on(load(&Tiny::new(Arch::Qwen35), &options, 0, &|_| {}, drop)).unwrap();
        assert_eq!(
            (loaded.opened.context, loaded.stage.as_ref().unwrap().checkpoints()),
            (16_384, Some(expected))
        );
        let slots = u64::from(loaded.stage.as_ref().unwrap().slots()) * model.slot_bytes(&plan);
        let cache = slots + u64::from(expected - 3) * each;
        assert!(cache <= spare);
        assert_eq!(memory_taken(&model, &plan, needed + spare), needed + cache);
    }
}

#[test]
fn a_stage_sets_no_bound_on_slots_or_checkpoints_that_cost_it_nothing() {
    let model = Tiny::new(Arch::Qwen35).model();
    // No layer, only recurrent ones, and only attention; each with not a byte to spare.
    for (layers, expected) in [(0..0, (257, 16)), (0..3, (257, 3)), (3..4, (0, 16))] {
        let plan =
            StagePlan { ends: layers.start == 0, layers, ..StagePlan::whole(&model, 16_384) };
        let limit = model.memory_needed(&plan);
        let counts = (slots(&model, &plan, limit), checkpoints(&model, &plan, limit).unwrap());
        assert_eq!((counts, memory_taken(&model, &plan, limit)), (expected, limit), "{plan:?}");
    }
}

#[test]
fn the_draft_layer_is_loaded_only_where_it_costs_no_context() {
    let tiny = Tiny(Gguf::with_draft(Arch::Qwen35, WeightType::Q8_0, 1).to_bytes());
    let model = tiny.model();
    let just = |context, draft| {
        Some(gb_for(model.memory_needed(&StagePlan { draft, ..StagePlan::whole(&model, context) })))
    };
    let cases = [
        (None, Speculate::Auto, (16_384, true, false)),
        (None, Speculate::Off, (16_384, false, false)),
        (just(16_384, true), Speculate::Auto, (16_384, true, false)),
        (just(16_384, false), Speculate::Auto, (16_384, false, true)),
        (just(8_192, false), Speculate::Auto, (8_192, false, true)),
    ];
    for (gb, speculate, expected) in cases {
        let loaded =
            block_on(load(&tiny, &ModelOptions { speculate, ..on_cpu(gb) }, 0, &|_| {}, drop))
                .unwrap();
        let told = loaded.view.notices.iter().any(|it| it.contains("short for the model's draft"));
        assert_eq!(
            (loaded.opened.context, loaded.stage.as_ref().unwrap().can_draft(), told),
            expected,
            "{gb:?}"
        );
    }
    // The CPU's own 0.5 GB hold one layer's cache of this context, and not two.
    let loaded = block_on(load(&tiny, &of_path(150_016), 0, &|_| {}, drop)).unwrap();
    assert_eq!(
        (loaded.opened.context, loaded.stage.as_ref().unwrap().can_draft()),
        (150_016, false)
    );
}

#[test]
fn a_damaged_draft_layer_is_left_out_and_a_damaged_trunk_refused() {
    let with_nan_in = |name: &str| {
        let mut file = Gguf::with_draft(Arch::Qwen35, WeightType::Q8_0, 1);
        file.tensors.iter_mut().find(|tensor| tensor.name == name).unwrap().bytes.fill(0xff);
        block_on(load(&Tiny(file.to_bytes()), &on_cpu(None), 0, &|_| {}, drop))
    };
    let loaded = with_nan_in("blk.4.attn_k.weight").unwrap();
    assert!(
        !loaded.stage.as_ref().unwrap().can_draft() && loaded.view.notices[0].contains("damaged")
    );
    assert_eq!(with_nan_in("blk.3.attn_k.weight").err().unwrap().code, Code::ModelDamaged);
}

/// Runs out of memory at the file's last tensor, which is the draft layer's.
struct Cramped(Files);

impl Source for Cramped {
    fn files(&self) -> &[FileInfo] {
        self.0.files()
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        if range.end == self.files()[file].size {
            return Err(Problem::new(Code::OutOfMemory, "Full."));
        }
        self.0.read(file, range).await
    }
}

impl Machine for Cramped {
    type Files = Self;

    async fn obtain(
        &self,
        _: &ModelOptions,
        _: Limit,
        _: &impl Fn(Progress),
    ) -> Result<(Self, Option<String>), Problem> {
        Ok((Self(Files::gguf(self.0.read(0, 0..self.files()[0].size).await?)), None))
    }

    fn cpu_gb(&self) -> f32 {
        f32::INFINITY
    }

    async fn breathe(&self) {}
}

#[test]
fn memory_that_runs_out_costs_the_draft_layer_before_the_context() {
    let file = Gguf::with_draft(Arch::Qwen35, WeightType::Q8_0, 1).to_bytes();
    let loaded =
        block_on(load(&Cramped(Files::gguf(file)), &on_cpu(None), 0, &|_| {}, drop)).unwrap();
    assert_eq!(
        (loaded.opened.context, loaded.stage.as_ref().unwrap().can_draft()),
        (16_384, false)
    );
    assert!(loaded.view.notices[0].contains("short for the model's draft layer"));
}

#[test]
fn the_picker_counts_the_draft_layer_and_the_cpus_limit() {
    let of_27b = |options: ModelOptions, cpu_gb| {
        let limit = block_on(Surveyor::default().limit(&options, cpu_gb));
        appraise(&Model::synthetic("qwen3.8-27b", Quant::Q4_0).unwrap(), None, &options, limit)
    };
    let drafting = of_27b(on_cpu(None), 64.0);
    let plain = of_27b(ModelOptions { speculate: Speculate::Off, ..on_cpu(None) }, 64.0);
    assert!(drafting.memory > plain.memory + 250_000_000);
    assert_eq!((drafting.least_memory, drafting.allowed), (plain.least_memory, None));

    let short = of_27b(on_cpu(None), 8.0);
    assert_eq!((short.allowed, short.pooled.is_some()), (Some(8_000_000_000), true));
    let ample = of_27b(on_cpu(Some(64.0)), 8.0);
    assert_eq!((ample.allowed, ample.pooled), (Some(64_000_000_000), None));
    let on_gpu = ModelOptions { executor: ExecutorChoice::Gpu, ..on_cpu(None) };
    assert_eq!(of_27b(on_gpu, 8.0).allowed, None);
}

#[test]
fn an_estimate_vouches_for_a_model_or_says_what_lenders_must_hold() {
    let model = Model::synthetic("qwen3.8-27b", Quant::Q4_0).unwrap();
    let vouched = |spare| {
        let mut appraisal = appraise(&model, None, &on_cpu(None), Limit::default());
        vouch(&mut appraisal, spare);
        appraisal
    };
    let (ample, none, some) = (vouched(64_000_000_000), vouched(0), vouched(8_000_000_000));
    assert_eq!((ample.allowed, ample.pooled), (Some(64_000_000_000), None));
    assert_eq!((none.allowed, none.pooled, some.allowed), (None, None, None));
    let (rest, whole) = (some.pooled.unwrap(), model.needs(some.context));
    assert_eq!(rest.missing(rest.host, []), whole.missing(8_000_000_000, []));
}
