//! What is compared with llama.cpp. The `engine_oracle` example writes the answers in `expected/`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pooled_engine::fixtures::Arch;
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::Quant;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::ring::prompt;

pub const SEED: u64 = 1;
/// What each `--quant` makes of SmolLM2's matrices.
pub const SMOLLM2_TYPES: [(Quant, WeightType); 3] = [
    (Quant::None, WeightType::BF16),
    (Quant::Q8_0, WeightType::Q8_0),
    (Quant::Q4_0, WeightType::Q4_0),
];

/// A prompt, and which of its logits are kept.
pub struct Probe {
    pub tokens: Vec<u32>,
    pub positions: Vec<usize>,
    /// Every so many ids.
    pub stride: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Expected {
    /// Of the model's weights file.
    pub sha256: String,
    /// How far llama.cpp on the file itself is from `logits`.
    pub own_error: f32,
    /// llama.cpp's, on an F32 copy of the file.
    pub logits: Vec<f32>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Answers {
    pub models: BTreeMap<String, Expected>,
    /// For each type, the hash of what ggml makes of [`hard_values`].
    pub quantized: BTreeMap<String, String>,
}

impl Answers {
    pub fn kept() -> anyhow::Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(Self::path())?)?)
    }

    pub fn path() -> PathBuf {
        [env!("CARGO_MANIFEST_DIR"), "tests/engine_model/expected/llama_cpp.json"].iter().collect()
    }
}

impl Probe {
    /// From 32 tokens on llama.cpp multiplies floats with BLAS, and its own error would not show
    /// what quantized activations cost.
    pub fn tiny() -> Self {
        Self { tokens: prompt(31), positions: vec![0, 9, 29, 30], stride: 4 }
    }

    /// "The capital of France is Paris."
    pub fn smollm2() -> Self {
        Self {
            tokens: vec![504, 3575, 282, 4649, 314, 7042, 30],
            positions: vec![4, 5, 6],
            stride: 251,
        }
    }

    /// `logits` has a row for each position.
    pub fn extract(&self, logits: &[Vec<f32>]) -> Vec<f32> {
        logits.iter().flat_map(|row| row.iter().step_by(self.stride)).copied().collect()
    }
}

/// Floats go through an f16 cache; the CPU also quantizes what a quantized matrix multiplies.
pub fn tolerance(device: &Device, weight_type: WeightType, own_error: f32) -> f32 {
    if matches!(device, Device::Cpu) && weight_type.is_quantized() { 2.0 * own_error } else { 0.05 }
}

pub fn tiny_cases() -> impl Iterator<Item = (Arch, WeightType)> {
    Arch::ALL.into_iter().flat_map(|arch| WeightType::ALL.map(|weight_type| (arch, weight_type)))
}

pub fn case_name(model: &str, weight_type: WeightType) -> String {
    format!("{model} {weight_type:?}")
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Blocks of zeros, of exact halves, of equal extremes with either sign first, and of many sizes.
pub fn hard_values() -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(SEED);
    let zeros = [0.0, -0.0].into_iter().flat_map(|zero| [zero; 32]);
    let halves = (0..32).map(|n| if n == 0 { 127.0 } else { n as f32 - 15.5 });
    let extremes = [3.0, -3.0].into_iter().flat_map(|x| [x, 1.0, -x, 0.5].repeat(8));
    let sizes = (0..8_192).map(|n| (rng.f32() - 0.5) * (1 << (n / 32 % 30)) as f32 / 1e6);
    zeros.chain(halves).chain(extremes).chain(sizes).collect()
}
