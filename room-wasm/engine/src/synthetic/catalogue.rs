//! The sizes of the catalogue's models, and the types in its files.

use pooled_protocol::catalogue::{self, CATALOGUE};
use pooled_protocol::problem::{Code, Problem};

use crate::architecture::{Architecture, Config, Mixture, Recurrence, Weight};
use crate::graph::{Pairs, Rope, WeightType};

/// Each matrix's type in a published file.
pub type Mix = fn(&Weight) -> WeightType;

pub fn shapes(id: &str) -> Result<(Config, Option<Mix>), Problem> {
    Ok(match catalogue::find(id).map(|entry| entry.id) {
        Some("smollm2-135m") => (smollm2(30, 576, 1536, 9), None),
        Some("smollm2-360m") => (smollm2(32, 960, 2560, 15), None),
        Some("qwen3-0.6b") => (qwen3(28, 1024, 3072, 16), None),
        Some("qwen3-1.7b") => (qwen3(28, 2048, 6144, 16), None),
        Some("qwen3-4b") => (qwen3(36, 2560, 9728, 32), None),
        Some("qwen3.8-27b") => (
            Config { draft: true, ..qwen35(64, 5120, 17_408, [24, 4], [16, 48]) },
            Some(mix_of_27b),
        ),
        Some("qwen3.6-35b-moe") => {
            let experts = Mixture { count: 256, used: 8, expert_width: 512 };
            let dense = Config { draft: true, ..qwen35(40, 2048, 512, [16, 2], [16, 32]) };
            (with_experts(dense, experts), Some(mix_of_moe))
        }
        _ => {
            let ids = CATALOGUE.iter().map(|entry| entry.id).collect::<Vec<_>>().join(", ");
            let message = format!("There is no synthetic model `{id}`: choose one of {ids}.");
            return Err(Problem::new(Code::BadOption, message));
        }
    })
}

pub fn smollm2(layers: usize, width: usize, ffn_width: usize, heads: usize) -> Config {
    Config {
        architecture: Architecture::Llama,
        layers,
        width,
        ffn_width,
        heads,
        kv_heads: heads / 3,
        head_size: 64,
        rope: Rope { base: 1e5, size: 64, pairs: Pairs::Halves },
        epsilon: 1e-5,
        vocabulary: 49_152,
        tied_head: true,
        max_context: 8_192,
        recurrence: None,
        mixture: None,
        draft: false,
    }
}

pub fn qwen3(layers: usize, width: usize, ffn_width: usize, heads: usize) -> Config {
    Config {
        architecture: Architecture::Qwen3,
        kv_heads: 8,
        head_size: 128,
        rope: Rope { base: 1e6, size: 128, pairs: Pairs::Halves },
        epsilon: 1e-6,
        vocabulary: 151_936,
        max_context: 40_960,
        ..smollm2(layers, width, ffn_width, heads)
    }
}

pub fn qwen35(
    layers: usize,
    width: usize,
    ffn_width: usize,
    [heads, kv_heads]: [usize; 2],
    [key_heads, value_heads]: [usize; 2],
) -> Config {
    let pattern = Recurrence::pattern(layers, 4);
    let recurrence =
        Recurrence { layers: pattern, key_heads, value_heads, head_size: 128, taps: 4 };
    Config {
        architecture: Architecture::Qwen35,
        kv_heads,
        head_size: 256,
        rope: Rope { base: 1e7, size: 64, pairs: Pairs::Halves },
        vocabulary: 248_320,
        tied_head: false,
        max_context: 262_144,
        recurrence: Some(recurrence),
        ..qwen3(layers, width, ffn_width, heads)
    }
}

/// The dense model's network becomes the shared expert.
pub fn with_experts(dense: Config, experts: Mixture) -> Config {
    Config { architecture: Architecture::Qwen35Moe, mixture: Some(experts), ..dense }
}

fn mix_of_27b(weight: &Weight) -> WeightType {
    match (weight.part(), weight.layer()) {
        ("ssm_alpha" | "ssm_beta", _) => WeightType::F32,
        ("output", _) => WeightType::Q6_K,
        ("ssm_out", _) => WeightType::Q5_K,
        ("nextn", _) => WeightType::Q8_0,
        ("ffn_down", Some(0..8)) => WeightType::Q4_1,
        _ => WeightType::Q4_0,
    }
}

/// How many layers have each of the wider types is known, but not which layers they are.
fn mix_of_moe(weight: &Weight) -> WeightType {
    match (weight.part(), weight.layer()) {
        ("ffn_gate_inp", Some(40)) => WeightType::BF16,
        (_, Some(40)) => WeightType::Q8_0,
        ("ssm_alpha" | "ssm_beta" | "ffn_gate_inp", _) => WeightType::F32,
        ("output", _) | ("attn_q", Some(0..16)) => WeightType::Q6_K,
        ("ffn_down_exps", Some(0..5)) => WeightType::Q4_1,
        ("attn_k" | "attn_v", _) | ("ssm_out", Some(0..18)) => WeightType::Q8_0,
        (part, Some(0..20)) if part.ends_with("_shexp") => WeightType::Q8_0,
        (part, _) if part.ends_with("_shexp") => WeightType::Q5_0,
        _ => WeightType::Q4_0,
    }
}
