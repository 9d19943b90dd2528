//! `config.json`, as old and new versions of transformers write it and with their defaults.

use pooled_protocol::problem::Problem;
use serde::Deserialize;
use serde_json::Value;

use super::refusal::{damaged, unsupported};
use super::safetensors::parse_json;
use crate::architecture::{Architecture, Config};
use crate::graph::{Pairs, Rope};

const FILE: &str = "config.json";

#[derive(Deserialize)]
struct Sizes {
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: Option<f32>,
    vocab_size: usize,
    tie_word_embeddings: Option<bool>,
    max_position_embeddings: Option<usize>,
}

pub fn parse(text: &str) -> Result<Config, Problem> {
    let json: Value = parse_json(FILE, text.as_bytes())?;
    let model_type =
        json["model_type"].as_str().ok_or_else(|| damaged(FILE, "lacks `model_type`"))?;
    let architecture = Architecture::named(model_type)?;
    refuse_extensions(&json)?;
    let sizes: Sizes = parse_json(FILE, text.as_bytes())?;
    let (default_head_size, default_context) = match architecture {
        Architecture::Llama => (sizes.hidden_size / sizes.num_attention_heads.max(1), 2_048),
        Architecture::Qwen3 => (128, 32_768),
        Architecture::Qwen35 | Architecture::Qwen35Moe => {
            return Err(unsupported(format_args!("`{model_type}` weights outside a GGUF file")));
        }
    };
    let head_size = sizes.head_dim.unwrap_or(default_head_size);
    let base = rope_setting(&json, "rope_theta").map_or(Some(10_000.0), Value::as_f64);
    let base = base.ok_or_else(|| damaged(FILE, "has a `rope_theta` that is not a number"))?;
    Ok(Config {
        architecture,
        layers: sizes.num_hidden_layers,
        width: sizes.hidden_size,
        ffn_width: sizes.intermediate_size,
        heads: sizes.num_attention_heads,
        kv_heads: sizes.num_key_value_heads.unwrap_or(sizes.num_attention_heads),
        head_size,
        rope: Rope { base: base as f32, size: head_size, pairs: Pairs::Halves },
        epsilon: sizes.rms_norm_eps.unwrap_or(1e-6),
        vocabulary: sizes.vocab_size,
        tied_head: sizes.tie_word_embeddings.unwrap_or(false),
        max_context: sizes.max_position_embeddings.unwrap_or(default_context),
        recurrence: None,
        mixture: None,
        draft: false,
    })
}

/// Settings that change the maths without adding a tensor.
fn refuse_extensions(json: &Value) -> Result<(), Problem> {
    let scaling = rope_setting(json, "rope_type").or(rope_setting(json, "type"));
    let rotated = rope_setting(json, "partial_rotary_factor");
    let mut layer_types = json["layer_types"].as_array().into_iter().flatten();
    let extensions = [
        ("RoPE scaling", scaling.filter(|&kind| kind != "default")),
        ("`partial_rotary_factor`", rotated.filter(|share| share.as_f64() != Some(1.0))),
        ("`hidden_act`", json.get("hidden_act").filter(|&name| name != "silu" && name != "swish")),
        ("`use_sliding_window`", json.get("use_sliding_window").filter(|&used| used == true)),
        ("`layer_types`", layer_types.find(|&kind| kind != "full_attention")),
        ("`quantization_config`", json["quantization_config"].get("quant_method")),
    ];
    match extensions.into_iter().find_map(|(name, value)| Some((name, value?))) {
        Some((name, value)) => Err(unsupported(format_args!("{name} {value}"))),
        None => Ok(()),
    }
}

/// Version 5 gathers in `rope_parameters` what version 4 has in `rope_scaling` and at the top.
fn rope_setting<'a>(json: &'a Value, key: &str) -> Option<&'a Value> {
    let places = [&json["rope_scaling"], &json["rope_parameters"], json];
    places.into_iter().map(|place| &place[key]).find(|value| !value.is_null())
}
