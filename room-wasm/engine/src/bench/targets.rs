//! What the engine should reach on a real GPU, and whether it does.

use pooled_protocol::options::Quant;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{BenchSizes, Table};
use serde::Serialize;

use super::sheet::{percent, table};
use super::{BenchReport, context_needed, run, run_deep};
use crate::gpu::Gpu;
use crate::{Device, LoadedStage, Model, NoFiles, StagePlan};

/// The quickest first, and then the one with the most to show.
pub const TRIALS: [Trial; 3] = [
    Trial { model: "qwen3-1.7b", bandwidth: 0.5, sizes: SIZES, deep: None },
    Trial { model: "qwen3.6-35b-moe", bandwidth: 0.5, sizes: SIZES, deep: Some(32_768) },
    Trial { model: "qwen3.8-27b", bandwidth: 0.7, sizes: SIZES, deep: None },
];

/// Takes the same path in seconds on a software adapter, where the others would take hours.
pub const STAND_IN: Trial = Trial {
    model: "smollm2-135m",
    bandwidth: 0.5,
    sizes: BenchSizes { prompt: 8, decode: 2, depth: 0 },
    deep: Some(32),
};

const SIZES: BenchSizes = BenchSizes { prompt: 512, decode: 64, depth: 0 };
/// Prefill's share of a plain kernel's rate.
const FMA_SHARE: f64 = 0.5;
/// Deep decoding's share of the speed at depth 0.
const DEEP_SHARE: f64 = 0.75;

/// One synthetic model's part of the targets.
#[derive(Debug, Clone, Copy)]
pub struct Trial {
    pub model: &'static str,
    /// Decode's share of the read bandwidth.
    bandwidth: f64,
    sizes: BenchSizes,
    deep: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Verdict {
    pub model: &'static str,
    pub measure: String,
    pub target: f64,
    pub by_device: Option<f64>,
    pub by_wall: Option<f64>,
    pub verdict: String,
}

impl Trial {
    /// One report at depth 0, and another if the trial goes deep.
    pub async fn run(
        self,
        gpu: &Gpu,
        progress: impl FnMut(u64, u64),
    ) -> Result<Vec<BenchReport>, Problem> {
        let (model, device) =
            (Model::synthetic(self.model, Quant::Q8_0)?, Device::Gpu(gpu.clone()));
        let deep = self.deep.map(|depth| BenchSizes { depth, ..self.sizes });
        let plan = StagePlan::whole(&model, context_needed(deep.unwrap_or(self.sizes)));
        let mut stage = LoadedStage::load(&model, &NoFiles, &plan, &device, progress).await?;
        let mut reports = vec![run(&model, &mut stage, &device, self.sizes).await?];
        if let Some(deep) = deep {
            reports.push(run_deep(&model, &mut stage, gpu, deep).await?);
        }
        Ok(reports)
    }

    /// `outcome` has the reports of [`Self::run`], or why there are none. The device's time decides
    /// where it is known.
    pub fn verdicts(self, outcome: Result<&[BenchReport], &str>) -> Vec<Verdict> {
        let report = |index: usize| {
            let report = outcome.ok()?.get(index)?;
            Some((report.decode_tok_s, report.gpu.as_ref()?))
        };
        let decode =
            report(0).map(|(_, gpu)| (gpu.device_bandwidth_fraction, gpu.bandwidth_fraction));
        let prefill = report(0).map(|(_, gpu)| (gpu.device_fma_fraction, gpu.fma_fraction));
        let kept = report(0).zip(report(1)).map(|((shallow, at_0), (deep, at_depth))| {
            let [before, after] = [at_0, at_depth].map(|gpu| gpu.profiles.decode_profile.device_ms);
            (before.zip(after).map(|(before, after)| before / after), deep / shallow)
        });
        let prompt = self.sizes.prompt;
        let mut rows = vec![
            ("Decode, share of read bandwidth".into(), self.bandwidth, decode),
            (format!("Prefill of {prompt}, share of the FMA rate"), FMA_SHARE, prefill),
        ];
        let deep = |depth| (format!("Decode at depth {depth}, share of depth 0"), DEEP_SHARE, kept);
        rows.extend(self.deep.map(deep));
        let verdict = |(measure, target, found): (String, f64, Option<(Option<f64>, f64)>)| {
            let verdict = match found.map(|(device, wall)| device.unwrap_or(wall) >= target) {
                Some(true) => "met".into(),
                Some(false) => "missed".into(),
                None => format!("not measured: {}", outcome.err().unwrap_or("no GPU")),
            };
            let (by_device, by_wall) = (found.and_then(|both| both.0), found.map(|both| both.1));
            Verdict { model: self.model, measure, target, by_device, by_wall, verdict }
        };
        rows.into_iter().map(verdict).collect()
    }
}

pub fn verdict_table(verdicts: &[Verdict]) -> Table {
    let row = |row: &Verdict| {
        let shares = [Some(row.target), row.by_device, row.by_wall];
        let [target, device, wall] = shares.map(|share| share.map_or(String::new(), percent));
        vec![row.model.into(), row.measure.clone(), target, device, wall, row.verdict.clone()]
    };
    let columns = ["Model", "Measure", "Target", "By device time", "By wall time", "Verdict"];
    table("Targets on a real GPU", &columns, verdicts.iter().map(row).collect())
}
