//! From a model's name to its layers on a device.

use pooled_engine::{Device, LoadedStage, Model, NoFiles, Source, StagePlan, bench};
use pooled_generate::{Prompter, Vocabulary};
use pooled_protocol::model::TextAssets;
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::pass::Stage;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::BenchSizes;
use pooled_protocol::view::{ModelView, Phase, Progress};

use crate::{budget, context};

/// What a platform provides to the side that runs the model.
pub trait Machine {
    type Files: Source;

    /// The model's files, downloaded if need be, and anything the host should know about them.
    async fn obtain(
        &self,
        options: &ModelOptions,
        progress: &impl Fn(Progress),
    ) -> Result<(Self::Files, Option<String>), Problem>;

    /// The memory that a model on the CPU may take unless the host sets `gb`. Allocations there
    /// succeed beyond it, and the process is killed later.
    fn cpu_gb(&self) -> f32;

    /// Lets messages in. A Worker hears none while it computes.
    async fn breathe(&self);

    /// What the generator drives. Tests put their hand in here, to choose the tokens.
    fn stage(&self, loaded: LoadedStage, _: Vocabulary) -> impl Stage {
        loaded
    }
}

pub struct Loaded {
    pub stage: LoadedStage,
    pub context: u32,
    pub text: TextAssets,
    pub view: ModelView,
}

/// A model that this room can run, as far as its headers tell.
pub struct Vetted {
    pub(crate) model: Model,
    text: TextAssets,
    /// The context that was wished for, and those within the host's memory limit, best first.
    wished: u32,
    contexts: Vec<u32>,
}

/// Reads no weights, so it can run before a download.
pub async fn vet(files: &impl Source, options: &ModelOptions) -> Result<Vetted, Problem> {
    let mut model = Model::open(files, options.quant).await?;
    let text = model.take_text().expect("a model from files has a tokenizer");
    Prompter::check_assets(&text)?;
    let rule = options.model.entry().map(|entry| entry.context);
    let mut contexts = context::candidates(options.ctx, rule, model.max_context());
    let (wished, least) = (contexts[0], contexts[contexts.len() - 1]);
    let needs = |context| model.memory_needed(&StagePlan::whole(&model, context)) as f32 / 1e9;
    if let Some(gb) = options.gb {
        contexts.retain(|&context| needs(context) <= gb);
        if contexts.is_empty() {
            let (id, needed) = (options.model.id(), needs(least));
            let message = format!(
                "{id} needs {needed:.2} GB at a context of {least}, {:.2} GB more than `gb` \
                 allows: raise `gb` or lower `ctx`.",
                needed - gb
            );
            return Err(Problem::new(Code::RoomShort, message));
        }
    }
    Ok(Vetted { model, text, wished, contexts })
}

pub async fn load(
    machine: &impl Machine,
    options: &ModelOptions,
    progress: &impl Fn(Progress),
) -> Result<Loaded, Problem> {
    // The device first: nobody should download gigabytes to learn that there is no GPU.
    let (device, device_notice) = Device::choose(options.executor).await?;
    let device = device.with_threads(options.threads);
    let own_limit = (device.is_cpu() && options.gb.is_none()).then(|| machine.cpu_gb());
    let options = &ModelOptions { gb: options.gb.or(own_limit), ..options.clone() };
    let explain = |problem: Problem| match own_limit {
        Some(gb) if problem.code == Code::RoomShort => {
            too_large_for_cpu(options, gb, &device_notice)
        }
        _ => problem,
    };
    let (files, files_notice) = machine.obtain(options, progress).await.map_err(explain)?;
    let Vetted { model, text, wished, contexts } = vet(&files, options).await.map_err(explain)?;
    let mut contexts = contexts.into_iter().peekable();
    let (mut stage, context) = loop {
        let context = contexts.next().expect("the last context ends the loop");
        match load_whole(&model, &files, context, &device, progress).await {
            Err(problem) if problem.code == Code::OutOfMemory && contexts.peek().is_some() => {}
            result => break (result?, context),
        }
    };
    // Last, so that they never cost the model its context.
    budget::allocate(&mut stage, &model, context, budget::limit(options, device.is_cpu())).await?;
    let context_notice = match options.ctx {
        None if context < wished => {
            Some(format!("Memory is short for a context of {wished}, so it is {context}."))
        }
        Some(asked) if asked != context => {
            Some(format!("The context is {context}, the nearest to {asked} that this model takes."))
        }
        _ => None,
    };
    let view = ModelView {
        id: options.model.id(),
        context: Some(context),
        device: device.describe(),
        notices: [device_notice, files_notice, context_notice].into_iter().flatten().collect(),
    };
    Ok(Loaded { stage, context, text, view })
}

fn too_large_for_cpu(options: &ModelOptions, gb: f32, why_cpu: &Option<String>) -> Problem {
    let message = format!(
        "{} needs more than the {gb:.1} GB that it can have on this CPU: lower `ctx`, or pick a \
         smaller model. {}",
        options.model.id(),
        why_cpu.as_deref().unwrap_or_default()
    );
    Problem::new(Code::RoomShort, message.trim_end())
}

/// Loads a model, or the shapes of `synthetic:ID`, and times it.
pub async fn measure(
    machine: &impl Machine,
    options: &ModelOptions,
    sizes: BenchSizes,
    progress: &impl Fn(Progress),
) -> Result<bench::BenchReport, Problem> {
    if sizes.prompt == 0 || sizes.decode == 0 {
        return Err(Problem::new(Code::BadOption, "`prompt` and `decode` must each be 1 or more."));
    }
    let (device, _) = Device::choose(options.executor).await?;
    let device = device.with_threads(options.threads);
    let context = bench::context_needed(sizes);
    let (model, mut stage);
    if let ModelName::Path(name) = &options.model
        && let Some(id) = name.strip_prefix("synthetic:")
    {
        model = Model::synthetic(id, options.quant)?;
        check_sizes(&model, context)?;
        stage = load_whole(&model, &NoFiles, context, &device, progress).await?;
    } else {
        let (files, _) = machine.obtain(options, progress).await?;
        model = Model::open(&files, options.quant).await?;
        check_sizes(&model, context)?;
        stage = load_whole(&model, &files, context, &device, progress).await?;
    }
    bench::run(&model, &mut stage, &device, sizes).await
}

fn check_sizes(model: &Model, context: u32) -> Result<(), Problem> {
    let most = model.max_context();
    let message = format!("This model holds {most} tokens: lower `depth`, `prompt` or `decode`.");
    if context > most { Err(Problem::new(Code::BadOption, message)) } else { Ok(()) }
}

async fn load_whole(
    model: &Model,
    files: &impl Source,
    context: u32,
    device: &Device,
    progress: &impl Fn(Progress),
) -> Result<LoadedStage, Problem> {
    let loaded = |done, total| progress(Progress { phase: Phase::Loading, done, total });
    LoadedStage::load(model, files, &StagePlan::whole(model, context), device, loaded).await
}
