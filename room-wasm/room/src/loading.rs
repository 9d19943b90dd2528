//! From a model's name to its layers on a device.

use pooled_engine::{Device, LoadedStage, Model, NoFiles, Source, StagePlan, bench};
use pooled_generate::{Prompter, Vocabulary};
use pooled_protocol::model::TextAssets;
use pooled_protocol::options::{ModelName, ModelOptions, Split};
use pooled_protocol::pass::{Outcome, Pass, Stage};
use pooled_protocol::pool::{DeviceId, Pledge};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::BenchSizes;
use pooled_protocol::view::{ModelView, Phase, Progress};
use pooled_protocol::weights::Provenance;
use web_time::Instant;

use crate::budget::{self, Fit, Limit};
use crate::layers::Layers;
use crate::runner::Opened;
use crate::weights;

/// What a platform provides to the side that runs the model.
pub trait Machine {
    type Files: Source;

    /// The model's files, downloaded if need be, and anything the host should know about them.
    /// A model beyond `limit` is not downloaded.
    async fn obtain(
        &self,
        options: &ModelOptions,
        limit: Limit,
        progress: &impl Fn(Progress),
    ) -> Result<(Self::Files, Option<String>), Problem>;

    /// Where else lenders can have these files.
    fn provenance(&self, _: &Self::Files) -> Provenance {
        Provenance::default()
    }

    /// The memory that a model on the CPU may take unless the host sets `gb`. Allocations there
    /// succeed beyond it, and the process is killed later.
    fn cpu_gb(&self) -> f32;

    /// Holds a CPU to the `threads` option.
    fn with_threads(&self, device: Device, threads: Option<u32>) -> Device {
        device.with_threads(threads)
    }

    /// Lets messages in. A Worker hears none while it computes.
    async fn breathe(&self);

    /// A pass through this device's layers. Benchmarks put their hand in here, to set its speed.
    async fn run(&self, layers: &mut LoadedStage, pass: Pass) -> Result<Outcome, Problem> {
        layers.run(pass).await
    }

    /// What a device is timed by. A simulation's deals must not depend on the real clock.
    fn micros_since(&self, start: Instant) -> u32 {
        start.elapsed().as_micros().try_into().unwrap_or(u32::MAX)
    }

    /// What the generator drives. Tests put their hand in here, to choose the tokens.
    fn stage(&self, ring: impl Stage, _: Vocabulary) -> impl Stage {
        ring
    }
}

pub struct Loaded<F> {
    pub files: F,
    pub layers: Layers,
    /// The whole model, unless it is to be dealt.
    pub stage: Option<LoadedStage>,
    pub opened: Opened,
    pub view: ModelView,
}

/// A model that this room can run, as far as its headers tell.
pub struct Vetted {
    pub(crate) model: Model,
    text: TextAssets,
    fit: Fit,
}

/// Reads no weights, so it can run before a download.
pub async fn vet(
    files: &impl Source,
    options: &ModelOptions,
    limit: Limit,
) -> Result<Vetted, Problem> {
    let mut model = Model::open(files, options.quant).await?;
    let text = model.take_text().expect("a model from files has a tokenizer");
    Prompter::check_assets(&text)?;
    let rule = options.model.entry().map(|entry| entry.context);
    let fit = budget::fit(&model, rule, options, limit);
    if fit.missing > 0 {
        limit.check_pool(&options.model.id(), &model.needs(fit.contexts[0]), fit.contexts[0])?;
    }
    Ok(Vetted { model, text, fit })
}

/// Opens a model, and loads it whole where the host is to run it alone and can. `lent` is the sum
/// of the lenders' pledges. `on_text` is called before any weight is read, so that another thread
/// can build the tokenizer meanwhile.
pub async fn load<M: Machine>(
    machine: &M,
    options: &ModelOptions,
    lent: u64,
    progress: &impl Fn(Progress),
    on_text: impl FnOnce(TextAssets),
) -> Result<Loaded<M::Files>, Problem> {
    // The device first: nobody should download gigabytes to learn that there is no GPU.
    let (device, device_notice) = Device::choose(options.executor).await?;
    let device = machine.with_threads(device, options.threads);
    let limit = Limit { gb: options.gb, cpu_gb: device.is_cpu().then(|| machine.cpu_gb()), lent };
    let with_device = |problem: Problem| match (&device_notice, problem.code) {
        (Some(why), Code::RoomShort | Code::PledgesShort { .. }) => {
            Problem::new(problem.code, format!("{} {why}", problem.message))
        }
        _ => problem,
    };
    let (files, files_notice) =
        machine.obtain(options, limit, progress).await.map_err(with_device)?;
    let Vetted { model, text, fit } = vet(&files, options, limit).await.map_err(with_device)?;
    on_text(text);
    let mut pledge =
        Pledge { bytes: limit.bytes(), adapter: device.describe(), is_slow: device.is_cpu() };
    let wants_draft = budget::wants_draft(&model, options);
    let layers = Layers { model, device, limit, ends: true, wants_draft };

    let is_alone = fit.missing == 0 && options.devices == 1 && options.split == Split::Speed;
    let (mut context, mut stage, mut notice) = (fit.contexts[0], None, None);
    for &tried in fit.contexts.iter().filter(|_| is_alone) {
        let plan = StagePlan { wire: options.wire, ..StagePlan::whole(&layers.model, tried) };
        context = tried;
        match layers.load(&files, &plan, progress).await {
            Err(problem) if problem.code == Code::OutOfMemory => notice = Some(problem.message),
            result => {
                (stage, notice) = result.map(|(stage, notice)| (Some(stage), notice))?;
                break;
            }
        }
    }
    let needs = layers.model.needs(context);
    let out_of_memory = notice.take_if(|_| stage.is_none());
    if out_of_memory.is_some() {
        pledge.bytes = needs.with_half(DeviceId::HOST, needs.all_layers());
    }
    let manifest = weights::manifest(&files, options.model.id(), machine.provenance(&files));
    let unchecked = manifest.provenance.is_streamed.then(|| weights::UNCHECKED_NOTICE.into());
    let context_notice = context_notice(options.ctx, fit.wished, context);
    let notices = [device_notice, files_notice, unchecked, context_notice, notice];
    let view = ModelView {
        id: options.model.id(),
        context: Some(context),
        device: pledge.adapter.clone(),
        notices: notices.into_iter().flatten().collect(),
    };
    let held = if stage.is_some() { needs.all_layers() } else { 0..0 };
    let comforts = budget::comforts(&layers.model, &needs, context, layers.wants_draft);
    let opened = Opened { context, needs, comforts, manifest, pledge, held, out_of_memory };
    Ok(Loaded { files, layers, stage, view, opened })
}

fn context_notice(asked: Option<u32>, wished: u32, context: u32) -> Option<String> {
    match asked {
        None if context < wished => {
            Some(format!("Memory is short for a context of {wished}, so it is {context}."))
        }
        Some(asked) if asked != context => {
            Some(format!("The context is {context}, the nearest to {asked} that this model takes."))
        }
        _ => None,
    }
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
    let device = machine.with_threads(device, options.threads);
    let context = bench::context_needed(sizes);
    let (model, mut stage);
    if let ModelName::Path(name) = &options.model
        && let Some(id) = name.strip_prefix("synthetic:")
    {
        model = Model::synthetic(id, options.quant)?;
        bench::check(&model, sizes)?;
        stage = load_plan(&model, &NoFiles, &StagePlan::whole(&model, context), &device, progress)
            .await?;
    } else {
        let (files, _) = machine.obtain(options, Limit::of_host(options), progress).await?;
        model = Model::open(&files, options.quant).await?;
        bench::check(&model, sizes)?;
        stage = load_plan(&model, &files, &StagePlan::whole(&model, context), &device, progress)
            .await?;
    }
    bench::run(&model, &mut stage, &device, sizes).await
}

pub(crate) async fn load_plan(
    model: &Model,
    files: &impl Source,
    plan: &StagePlan,
    device: &Device,
    progress: &impl Fn(Progress),
) -> Result<LoadedStage, Problem> {
    let loaded = |done, total| progress(Progress { phase: Phase::Loading, done, total });
    LoadedStage::load(model, files, plan, device, loaded).await
}
