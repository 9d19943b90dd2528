//! What is compared with llama.cpp. The `engine_oracle` example writes the answers in `expected/`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pooled_engine::fixtures::Arch;
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::Stage;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::ring::{Ring, largest_difference, prompt};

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
    /// The last two are neighbours, so the last token is decoded alone.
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
    /// The same for its floats from [`hard_blocks`].
    pub dequantized: BTreeMap<String, String>,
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

    /// How far the ring's logits are from `expected`. With recurrent state the last token is run
    /// twice, the second time from a restored checkpoint.
    pub fn error(&self, ring: &mut Ring, expected: &[f32]) -> f32 {
        let error = |logits: &[Vec<f32>]| largest_difference(&self.extract(logits), expected);
        if ring.0[0].checkpoints().is_none() {
            return error(&ring.logits_at(&self.tokens, &self.positions));
        }
        let (&last, earlier) = self.positions.split_last().unwrap();
        let earlier = ring.logits_at(&self.tokens, earlier);
        let lasts = ring.logits_before_and_after_a_rewind(last, self.tokens[last]);
        let errors = lasts.map(|last| error(&[&earlier[..], &[last]].concat()));
        errors.into_iter().max_by(f32::total_cmp).unwrap()
    }

    /// `logits` has a row for each position.
    pub fn extract(&self, logits: &[Vec<f32>]) -> Vec<f32> {
        logits.iter().flat_map(|row| row.iter().step_by(self.stride)).copied().collect()
    }
}

/// Floats go through an f16 cache; the CPU also quantizes what a quantized matrix multiplies.
pub fn tolerance(device: &Device, quantized: bool, own_error: f32) -> f32 {
    if matches!(device, Device::Cpu) && quantized { 2.0 * own_error } else { 0.05 }
}

/// Only the hybrids' rows are whole blocks of every type.
pub fn types_of(arch: Arch) -> &'static [WeightType] {
    if arch.is_hybrid() { &WeightType::ALL } else { &WeightType::AS_GGML_ROUNDS }
}

pub fn case_name(model: &str, weight_type: WeightType) -> String {
    format!("{model} {weight_type:?}")
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The two zeros count as one.
pub fn sha256_of_floats(values: &[f32]) -> String {
    sha256(&values.iter().flat_map(|value| (value + 0.0).to_le_bytes()).collect::<Vec<_>>())
}

pub const HARD_WEIGHTS: usize = 1 << 17;

/// Random bits under finite scales of every size and sign.
pub fn hard_blocks(weight_type: WeightType) -> Vec<u8> {
    pooled_engine::fixtures::random_blocks(weight_type, HARD_WEIGHTS, 0..0x7c00)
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
