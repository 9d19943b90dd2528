//! Measures a loaded model through the passes that generation sends it.

use std::ops::Range;

use pooled_protocol::pass::{CacheOp, Outcome, Pass, Pick, Rows, Stage, Want};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::{BenchReport, BenchSizes, GpuFigures};
use web_time::Instant;

use crate::gpu::Counters;
use crate::{Device, LoadedStage, Model};

/// The context that the stage needs for these sizes.
pub fn context_needed(sizes: BenchSizes) -> u32 {
    sizes.depth.saturating_add(sizes.prompt).saturating_add(sizes.decode)
}

/// `stage` holds the whole model. Its caches are overwritten.
pub async fn run(
    model: &Model,
    stage: &mut LoadedStage,
    device: &Device,
    sizes: BenchSizes,
) -> Result<BenchReport, Problem> {
    if sizes.prompt == 0 || sizes.decode == 0 {
        let message = "There is nothing to measure: give `prompt` and `decode` at least 1 token.";
        return Err(Problem::new(Code::BadOption, message));
    }
    let end = context_needed(sizes);
    let answer = sizes.depth.saturating_add(sizes.prompt);
    let mut asker =
        Asker { stage, vocabulary: model.vocabulary(), rng: fastrand::Rng::with_seed(1) };
    let gpu = if let Device::Gpu(gpu) = device { Some(gpu) } else { None };

    // Some drivers compile a kernel when it first runs.
    let warm = sizes.prompt.min(asker.stage.max_rows());
    let token = asker.prefill(0..warm).await?;
    asker.decode(token, warm..warm + 1).await?;
    asker.prefill(0..sizes.depth).await?;

    let start = Instant::now();
    let token = asker.prefill(sizes.depth..answer).await?;
    let prefill_tok_s = f64::from(sizes.prompt) / start.elapsed().as_secs_f64();

    let (before, start) = (gpu.map(|gpu| gpu.counters()), Instant::now());
    asker.decode(token, answer..end).await?;
    let decode_tok_s = f64::from(sizes.decode) / start.elapsed().as_secs_f64();

    let mut report = BenchReport { adapter: "CPU".into(), prefill_tok_s, decode_tok_s, gpu: None };
    if let Some((gpu, before)) = gpu.zip(before) {
        let counted = gpu.counters().since(before);
        let bytes_a_second = model.bytes_per_token(answer + sizes.decode / 2) as f64 * decode_tok_s;
        let fraction = bytes_a_second / gpu.read_bandwidth().await?;
        report.adapter = gpu.name();
        report.gpu = Some(figures(counted, sizes.decode, fraction));
    }
    Ok(report)
}

fn figures(counted: Counters, tokens: u32, bandwidth_fraction: f64) -> GpuFigures {
    let per_token = |count: u64| count as f64 / f64::from(tokens);
    GpuFigures {
        dispatches_per_token: per_token(counted.dispatches),
        submits_per_token: per_token(counted.submits),
        readback_bytes_per_token: per_token(counted.readback_bytes),
        new_buffers_per_token: per_token(counted.buffers),
        new_bind_groups_per_token: per_token(counted.bind_groups),
        bandwidth_fraction,
    }
}

struct Asker<'a> {
    stage: &'a mut LoadedStage,
    vocabulary: u32,
    rng: fastrand::Rng,
}

impl Asker<'_> {
    /// Fills these positions with random tokens, and returns the one that follows.
    async fn prefill(&mut self, positions: Range<u32>) -> Result<u32, Problem> {
        let (max_rows, mut next) = (self.stage.max_rows(), 0);
        for pos in positions.clone().step_by(max_rows as usize) {
            let end = pos.saturating_add(max_rows).min(positions.end);
            let tokens = (pos..end).map(|_| self.rng.u32(..self.vocabulary)).collect();
            let want = if end == positions.end { self.sample() } else { Want::Nothing };
            next = self.pass(pos, tokens, want).await?;
        }
        Ok(next)
    }

    async fn decode(&mut self, mut token: u32, positions: Range<u32>) -> Result<(), Problem> {
        for pos in positions {
            let want = self.sample();
            token = self.pass(pos, vec![token], want).await?;
        }
        Ok(())
    }

    /// As Qwen's models do by default.
    fn sample(&mut self) -> Want {
        let (random, greedy) = (self.rng.u64(..), Pick::greedy(self.vocabulary));
        Want::token(Pick { temperature: 0.7, top_k: 20, top_p: 0.8, random, ..greedy })
    }

    /// Returns the token where one is wanted.
    async fn pass(&mut self, pos: u32, tokens: Vec<u32>, want: Want) -> Result<u32, Problem> {
        let pass =
            Pass { pos, ops: vec![CacheOp::RollBack(pos)], rows: Rows::Tokens(tokens), want };
        match self.stage.run(pass).await? {
            Outcome::Tokens(picked) => Ok(picked[0].token),
            Outcome::Cached => Ok(0),
            _ => Err(Problem::new(Code::Internal, "Only a whole model can be measured.")),
        }
    }
}
