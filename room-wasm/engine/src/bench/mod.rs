//! Measures a loaded model through the passes that generation sends it.

mod asker;
mod report;
pub mod sheet;
pub mod targets;

use std::ops::Range;

use pooled_protocol::options::Quant;
use pooled_protocol::pass::{PAGE, Stage};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::BenchSizes;
use web_time::Instant;

use self::asker::{Asker, Unchecked};
pub use self::report::{BenchReport, GpuFigures, KernelFigures, Profile, Profiles};
use crate::device::AnyExecutor;
pub use crate::gpu::Gpu;
use crate::gpu::{Counters, GpuExecutor, Recording, Span, Tally};
use crate::graph::{Capacity, Executor};
use crate::{Device, LoadedStage, Model, StagePlan};

/// What a dry run takes an adapter to bind. Real ones report from 1 to 4 GiB.
const TYPICAL_BINDING: u64 = 1 << 30;

/// The context that the stage needs for these sizes.
pub fn context_needed(sizes: BenchSizes) -> u32 {
    sizes.depth.saturating_add(sizes.prompt).saturating_add(sizes.decode)
}

/// `stage` holds the whole model. Afterwards it is good only for another benchmark.
pub async fn run(
    model: &Model,
    stage: &mut LoadedStage,
    device: &Device,
    sizes: BenchSizes,
) -> Result<BenchReport, Problem> {
    check(model, sizes)?;
    let gpu = if let Device::Gpu(gpu) = device { Some(gpu) } else { None };
    let mut asker = Asker::new(stage, model.vocabulary());
    warm_up(&mut asker, sizes).await?;
    asker.prefill(0..sizes.depth).await?;
    let (mut report, counted) = time(&mut asker, gpu, sizes).await?;
    if let AnyExecutor::Cpu(cpu) = &stage.executor {
        report.threads = Some(cpu.threads());
    }
    if let Some(gpu) = gpu {
        examine(model, &mut unchecked(stage), gpu, (&mut report, counted)).await?;
    }
    Ok(report)
}

/// The same, but it reaches `sizes.depth` by copying one page of the caches, in a moment.
pub async fn run_deep(
    model: &Model,
    stage: &mut LoadedStage,
    gpu: &Gpu,
    sizes: BenchSizes,
) -> Result<BenchReport, Problem> {
    check(model, sizes)?;
    let mut stage = unchecked(stage);
    let mut asker = Asker::new(&mut stage, model.vocabulary());
    asker.prefill(0..PAGE.min(sizes.depth)).await?;
    asker.stage.repeat_first_page(sizes.depth).await?;
    asker.decode(sizes.depth..sizes.depth + 1).await?;
    let (mut report, counted) = time(&mut asker, Some(gpu), sizes).await?;
    examine(model, &mut stage, gpu, (&mut report, counted)).await?;
    Ok(report)
}

/// What a synthetic model's kernels would move on a real GPU. Any adapter will do, as nothing is run.
pub async fn dry_run(id: &str, quant: Quant, sizes: BenchSizes) -> Result<Profiles, Problem> {
    let model = &Model::synthetic(id, quant)?;
    check(model, sizes)?;
    let (gpu, context) = (Gpu::open().await?.dry_run(TYPICAL_BINDING), context_needed(sizes));
    let capacity = Capacity { context: context as usize, rows: gpu.max_rows() };
    let graph = model.graph(&StagePlan::whole(model, context));
    let executor = &mut GpuExecutor::new(&gpu, &graph, capacity).await?;
    executor.finish_loading().await?;
    let mut stage = Unchecked { executor, max_rows: capacity.rows as u32 };
    profiles(&mut Asker::new(&mut stage, model.vocabulary()), &gpu, sizes).await
}

/// Refuses sizes that the model cannot be measured at.
pub fn check(model: &Model, sizes: BenchSizes) -> Result<(), Problem> {
    if sizes.prompt == 0 || sizes.decode == 0 {
        let message = "There is nothing to measure: give `prompt` and `decode` at least 1 token.";
        return Err(Problem::new(Code::BadOption, message));
    }
    let most = model.max_context();
    if context_needed(sizes) > most {
        let message =
            format!("This model holds {most} tokens: lower `depth`, `prompt` or `decode`.");
        return Err(Problem::new(Code::BadOption, message));
    }
    Ok(())
}

fn unchecked(stage: &mut LoadedStage) -> Unchecked<'_, impl Executor> {
    Unchecked { max_rows: stage.max_rows(), executor: &mut stage.executor }
}

/// Some drivers compile a kernel when it first runs, and a browser optimises what has run.
async fn warm_up(asker: &mut Asker<'_, impl Stage>, sizes: BenchSizes) -> Result<(), Problem> {
    let rows = sizes.prompt.min(asker.stage.max_rows());
    asker.prefill(0..rows).await?;
    asker.decode(rows..rows + sizes.decode.min(2)).await
}

/// By the wall clock, with nothing recorded but the counters of decoding.
async fn time(
    asker: &mut Asker<'_, impl Stage>,
    gpu: Option<&Gpu>,
    sizes: BenchSizes,
) -> Result<(BenchReport, Counters), Problem> {
    let counters = || gpu.map(Gpu::counters).unwrap_or_default();
    let (answer, start) = (sizes.depth + sizes.prompt, Instant::now());
    asker.prefill(sizes.depth..answer).await?;
    let prefill_tok_s = f64::from(sizes.prompt) / start.elapsed().as_secs_f64();

    let (before, start) = (counters(), Instant::now());
    asker.decode(answer..context_needed(sizes)).await?;
    let decode_tok_s = f64::from(sizes.decode) / start.elapsed().as_secs_f64();

    let adapter = gpu.map_or("CPU".into(), Gpu::name);
    let report =
        BenchReport { adapter, threads: None, sizes, prefill_tok_s, decode_tok_s, gpu: None };
    Ok((report, counters().since(before)))
}

/// Adds what only a GPU has to the report.
async fn examine(
    model: &Model,
    stage: &mut impl Stage,
    gpu: &Gpu,
    (report, counted): (&mut BenchReport, Counters),
) -> Result<(), Problem> {
    let sizes = report.sizes;
    let profiles = profiles(&mut Asker::new(stage, model.vocabulary()), gpu, sizes).await?;
    let (bandwidth, (f32_rate, f16_rate)) = (gpu.read_bandwidth().await?, gpu.fma_rates().await?);
    let Profiles { decode_profile: decode, prefill_profile: prefill } = &profiles;
    let bytes = model.bytes_per_token(sizes.depth + sizes.prompt + sizes.decode / 2) as f64;
    let flops = prefill.total().flops.unwrap_or_default() / f64::from(prefill.tokens);
    let of_bandwidth = |tok_s: f64| tok_s * bytes / bandwidth;
    let of_fma = |tok_s: f64| tok_s * flops / f16_rate.unwrap_or(0.0).max(f32_rate);
    let per_token = |count: u64| count as f64 / f64::from(sizes.decode);
    report.gpu = Some(GpuFigures {
        dispatches_per_token: per_token(counted.dispatches),
        submits_per_token: per_token(counted.submits),
        readback_bytes_per_token: per_token(counted.readback_bytes),
        new_buffers_per_token: per_token(counted.buffers),
        new_bind_groups_per_token: per_token(counted.bind_groups),
        bandwidth_fraction: of_bandwidth(report.decode_tok_s),
        device_bandwidth_fraction: decode.device_tok_s().map(of_bandwidth),
        fma_fraction: of_fma(report.prefill_tok_s),
        device_fma_fraction: prefill.device_tok_s().map(of_fma),
        read_gb_s: bandwidth / 1e9,
        f32_gflop_s: f32_rate / 1e9,
        f16_gflop_s: f16_rate.map(|rate| rate / 1e9),
        software: gpu.is_software(),
        profiles,
    });
    Ok(())
}

/// Runs the middle of the prompt and of the answer again: for whole steps, and kernel by kernel.
async fn profiles(
    asker: &mut Asker<'_, impl Stage>,
    gpu: &Gpu,
    sizes: BenchSizes,
) -> Result<Profiles, Problem> {
    let (steps, tokens) = if gpu.is_software() { (1, 2) } else { (2, 16) };
    let prompt = middle(sizes.depth, sizes.prompt, steps * asker.stage.max_rows());
    let answer = middle(sizes.depth + sizes.prompt, sizes.decode, tokens);
    let prefill = profile(gpu, async || asker.prefill(prompt.clone()).await, 1).await?;
    let decode = profile(gpu, async || asker.decode(answer.clone()).await, answer.len()).await?;
    let prefill_profile = Profile { tokens: prompt.len() as u32, ..prefill };
    Ok(Profiles { decode_profile: decode, prefill_profile })
}

fn middle(start: u32, length: u32, most: u32) -> Range<u32> {
    let first = start + length.saturating_sub(most) / 2;
    first..first + length.min(most)
}

/// For one of the `parts` of `work`.
async fn profile(
    gpu: &Gpu,
    mut work: impl AsyncFnMut() -> Result<(), Problem>,
    parts: usize,
) -> Result<Profile, Problem> {
    let mut recording = gpu.record(Span::Submit, work()).await?;
    // A browser's timestamps are coarse enough to give a short step no time at all.
    let seconds = recording.seconds.filter(|&seconds| seconds > 0.0);
    if seconds.is_some() {
        recording = gpu.record(Span::Dispatch, work()).await?;
    }
    let Recording { kernels, .. } = recording;
    let share = 1.0 / parts as f64;
    let figures = |Tally { name, dispatches, cost, seconds }| KernelFigures {
        kernel: name,
        dispatches: dispatches as f64 * share,
        device_ms: seconds.map(|seconds| 1e3 * seconds * share),
        moved_bytes: cost.map(|cost| cost.moved * share),
        least_bytes: cost.map(|cost| cost.least * share),
        flops: cost.map(|cost| cost.flops * share),
    };
    let device_ms = seconds.map(|seconds| 1e3 * seconds * share);
    Ok(Profile { tokens: 1, device_ms, kernels: kernels.into_iter().map(figures).collect() })
}
