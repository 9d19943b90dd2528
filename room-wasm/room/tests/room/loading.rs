use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files};
use pooled_engine::{Model, StagePlan, WeightType};
use pooled_protocol::options::{ExecutorChoice, ModelName, ModelOptions, Quant};
use pooled_protocol::pass::Stage;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{ModelView, Progress};
use pooled_room::budget::{checkpoints, memory_taken, slots};
use pooled_room::loading::{Machine, load};

/// Has a tiny model, whatever is asked for.
pub struct Tiny(pub Arch);

impl Machine for Tiny {
    type Files = Files;

    async fn obtain(
        &self,
        _: &ModelOptions,
        _: &impl Fn(Progress),
    ) -> Result<(Files, Option<String>), Problem> {
        Ok((files(self.0), None))
    }

    fn cpu_gb(&self) -> f32 {
        0.5
    }

    async fn breathe(&self) {}
}

fn files(arch: Arch) -> Files {
    Files::gguf(fixtures::gguf(arch, WeightType::Q8_0, 1))
}

/// Under the name of `qwen3-1.7b`, with just the memory for a context of `affordable`.
fn start(ctx: Option<u32>, affordable: u32) -> Result<ModelView, Problem> {
    let model = block_on(Model::open(&files(Arch::Qwen3), Quant::Q8_0)).unwrap();
    let gb = model.memory_needed(&StagePlan::whole(&model, affordable)) as f32 / 1e9;
    let defaults = ModelOptions::new(ModelName::default());
    let options = ModelOptions { ctx, gb: Some(gb), executor: ExecutorChoice::Cpu, ..defaults };
    block_on(load(&Tiny(Arch::Qwen3), &options, &|_| {})).map(|loaded| loaded.view)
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
    assert_eq!(problem.code, Code::RoomShort);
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
        assert_eq!(slots(&model, context, u64::MAX), expected, "{id} at {context}");
    }
}

#[test]
fn slots_take_only_what_the_context_leaves_of_the_hosts_limit() {
    let model = block_on(Model::open(&files(Arch::Qwen3), Quant::Q8_0)).unwrap();
    let plan = StagePlan::whole(&model, 16_384);
    let (needed, slot) = (model.memory_needed(&plan) as f32, model.slot_bytes(&plan) as f32);
    for (room, expected) in [(Some(0.0), 0), (Some(5.5), 5), (None, 4 * 64 + 1)] {
        let gb = room.map(|slots| (needed + slots * slot) / 1e9);
        let defaults = ModelOptions::new(ModelName::default());
        let options = ModelOptions { gb, executor: ExecutorChoice::Cpu, ..defaults };
        let loaded = block_on(load(&Tiny(Arch::Qwen3), &options, &|_| {})).unwrap();
        assert_eq!((loaded.context, loaded.stage.slots()), (16_384, expected));
    }
}

#[test]
fn the_cpu_is_held_to_the_machines_memory_unless_the_host_says_otherwise() {
    let defaults = ModelOptions::new(ModelName::Path("tiny".into()));
    let options = ModelOptions { ctx: Some(262_144), executor: ExecutorChoice::Cpu, ..defaults };
    let refusal = block_on(load(&Tiny(Arch::Qwen3), &options, &|_| {})).err().unwrap();
    assert!(refusal.message.contains("more than the 0.5 GB that it can have"), "{refusal}");
    let insisting = ModelOptions { gb: Some(1.0), ..options };
    assert_eq!(block_on(load(&Tiny(Arch::Qwen3), &insisting, &|_| {})).unwrap().context, 262_144);
}

#[test]
fn checkpoints_take_little_over_a_gigabyte() {
    let cases = [("qwen3-1.7b", None), ("qwen3.8-27b", Some(8)), ("qwen3.6-35b-moe", Some(16))];
    for (id, expected) in cases {
        let model = Model::synthetic(id, Quant::Q4_0).unwrap();
        assert_eq!(checkpoints(&model, 16_384, u64::MAX), expected, "{id}");
    }
}

#[test]
fn three_checkpoints_are_needed_and_more_share_what_is_left_with_the_slots() {
    let model = block_on(Model::open(&files(Arch::Qwen35), Quant::Q8_0)).unwrap();
    let plan = StagePlan::whole(&model, 16_384);
    let (needed, each) = (model.memory_needed(&plan), model.checkpoint_bytes(&plan));
    for (spare, expected) in [(0, 3), (9 * each, 7), (1 << 30, 16)] {
        let (gb, executor) = (Some((needed + spare) as f32 / 1e9), ExecutorChoice::Cpu);
        let options = ModelOptions { gb, executor, ..ModelOptions::new(ModelName::default()) };
        let loaded = block_on(load(&Tiny(Arch::Qwen35), &options, &|_| {})).unwrap();
        assert_eq!((loaded.context, loaded.stage.checkpoints()), (16_384, Some(expected)));
        let slots = u64::from(loaded.stage.slots()) * model.slot_bytes(&plan);
        let cache = slots + u64::from(expected - 3) * each;
        assert!(cache <= spare);
        assert_eq!(memory_taken(&model, 16_384, needed + spare), needed + cache);
    }
}
