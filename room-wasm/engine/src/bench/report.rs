//! What a benchmark found. The fields are those of `pooled bench --json`.

use pooled_protocol::tab::BenchSizes;
use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct BenchReport {
    pub adapter: String,
    /// On the CPU, those that ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threads: Option<usize>,
    #[serde(flatten)]
    pub sizes: BenchSizes,
    pub prefill_tok_s: f64,
    pub decode_tok_s: f64,
    #[serde(flatten)]
    pub gpu: Option<GpuFigures>,
}

/// Those for a token are counted while decoding.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct GpuFigures {
    pub dispatches_per_token: f64,
    pub submits_per_token: f64,
    pub readback_bytes_per_token: f64,
    pub new_buffers_per_token: f64,
    pub new_bind_groups_per_token: f64,
    /// The bytes that a token must read, a second, over the device's measured read bandwidth.
    pub bandwidth_fraction: f64,
    /// The same by the device's own time, where it has timestamps.
    pub device_bandwidth_fraction: Option<f64>,
    /// The operations that prefill needs, a second, over a plain kernel's: in f16, or else in f32.
    pub fma_fraction: f64,
    pub device_fma_fraction: Option<f64>,
    pub read_gb_s: f64,
    pub f32_gflop_s: f64,
    pub f16_gflop_s: Option<f64>,
    pub software: bool,
    #[serde(flatten)]
    pub profiles: Profiles,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Profiles {
    /// For one token.
    pub decode_profile: Profile,
    /// For all its tokens.
    pub prefill_profile: Profile,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Profile {
    pub tokens: u32,
    /// Of whole steps, so less than the kernels' sum.
    pub device_ms: Option<f64>,
    pub kernels: Vec<KernelFigures>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct KernelFigures {
    pub kernel: String,
    pub dispatches: f64,
    pub device_ms: Option<f64>,
    pub moved_bytes: Option<f64>,
    pub least_bytes: Option<f64>,
    pub flops: Option<f64>,
}

impl Profile {
    /// All its kernels as one.
    pub fn total(&self) -> KernelFigures {
        let sum = |figure: fn(&KernelFigures) -> Option<f64>| {
            self.kernels.iter().filter_map(figure).reduce(|sum, next| sum + next)
        };
        KernelFigures {
            kernel: "All".into(),
            dispatches: self.kernels.iter().map(|kernel| kernel.dispatches).sum(),
            device_ms: sum(|kernel| kernel.device_ms),
            moved_bytes: sum(|kernel| kernel.moved_bytes),
            least_bytes: sum(|kernel| kernel.least_bytes),
            flops: sum(|kernel| kernel.flops),
        }
    }

    pub fn device_tok_s(&self) -> Option<f64> {
        self.device_ms.map(|ms| 1e3 * f64::from(self.tokens) / ms)
    }
}
