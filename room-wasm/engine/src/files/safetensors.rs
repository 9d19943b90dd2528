//! A folder as transformers saves it: safetensors, a configuration and a tokenizer.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use futures::try_join;
use pooled_protocol::model::{TextAssets, TokenizerAssets};
use pooled_protocol::options::Quant;
use pooled_protocol::problem::Problem;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::refusal::{damaged, missing, unsupported};
use super::shards::Shards;
use super::{Checkpoint, MAX_SMALL_FILE, Stored, hub_config, not_a_model, read};
use crate::graph::WeightType;
use crate::source::{FileInfo, Source};

/// Parts of tensors' names as transformers and as GGUF spell them.
pub const NAMES: [(&str, &str); 15] = [
    ("model.embed_tokens.", "token_embd."),
    ("model.norm.", "output_norm."),
    ("model.layers.", "blk."),
    ("lm_head.", "output."),
    (".input_layernorm.", ".attn_norm."),
    (".self_attn.q_proj.", ".attn_q."),
    (".self_attn.k_proj.", ".attn_k."),
    (".self_attn.v_proj.", ".attn_v."),
    (".self_attn.q_norm.", ".attn_q_norm."),
    (".self_attn.k_norm.", ".attn_k_norm."),
    (".self_attn.o_proj.", ".attn_output."),
    (".post_attention_layernorm.", ".ffn_norm."),
    (".mlp.gate_proj.", ".ffn_gate."),
    (".mlp.up_proj.", ".ffn_up."),
    (".mlp.down_proj.", ".ffn_down."),
];

pub(super) async fn open(source: &impl Source, quant: Quant) -> Result<Checkpoint, Problem> {
    let config = hub_config::parse(&read_text(source, "config.json").await?)?;
    let shards = Shards::find(source).await?;
    let headers = try_join_all(shards.files.iter().map(|&file| read_header(source, file)));
    let (headers, text) = try_join!(headers, read_text_assets(source, config.vocabulary as u32))?;
    let gguf_name = |name: &str| {
        NAMES.iter().fold(name.to_owned(), |name, (hub, gguf)| name.replace(hub, gguf))
    };
    let tensors = shards.tensors(headers.into_iter().flatten(), source.files())?;
    let tensors = tensors.map(|stored| (gguf_name(&stored.name), stored));
    // As transformers does, ignore a stored copy of a tied head, and RoPE's table in old files.
    let ignored = |name: &str| {
        (config.tied_head && name == "output.weight") || name.ends_with("rotary_emb.inv_freq")
    };
    let tensors = tensors.filter(|(name, _)| !ignored(name)).collect();
    Ok(Checkpoint { config, tensors, draft_tensors: BTreeMap::new(), text, quant })
}

/// Offsets are u64, which the `safetensors` crate's are not on wasm32.
#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<u64>,
    data_offsets: [u64; 2],
}

async fn read_header(source: &impl Source, file: usize) -> Result<Vec<Stored>, Problem> {
    /// Holds the header of a few thousand tensors.
    const FIRST_READ: u64 = 256 << 10;

    let FileInfo { name, size } = &source.files()[file];
    let mut bytes = read(source, file, 0..FIRST_READ.min(*size).max(9)).await?;
    let length = u64::from_le_bytes(std::array::from_fn(|n| bytes[n]));
    if length > MAX_SMALL_FILE || bytes[8] != b'{' {
        return Err(not_a_model(name, "safetensors", &bytes));
    }
    let (data, held) = (8 + length, bytes.len() as u64);
    bytes.extend(read(source, file, held..data.max(held)).await?);
    let mut entries: BTreeMap<String, Value> = parse_json(name, &bytes[8..data as usize])?;
    entries.remove("__metadata__");
    let stored = |(tensor, entry): (String, Value)| {
        let entry = Entry::deserialize(entry).ok().filter(Entry::is_consistent);
        let entry =
            entry.ok_or_else(|| damaged(name, format_args!("describes `{tensor}` wrongly")))?;
        let unknown =
            || unsupported(format_args!("the tensor type {} (in `{tensor}`)", entry.dtype));
        let (weight_type, _) = entry.weight_type().ok_or_else(unknown)?;
        let offset = data.saturating_add(entry.data_offsets[0]);
        Ok(Stored { name: tensor, shape: entry.shape, weight_type, file, offset })
    };
    entries.into_iter().map(stored).collect()
}

impl Entry {
    /// With the size of one weight.
    fn weight_type(&self) -> Option<(WeightType, u64)> {
        match self.dtype.as_str() {
            "F32" => Some((WeightType::F32, 4)),
            "F16" => Some((WeightType::F16, 2)),
            "BF16" => Some((WeightType::BF16, 2)),
            _ => None,
        }
    }

    fn is_consistent(&self) -> bool {
        let [start, end] = self.data_offsets;
        self.weight_type().is_none_or(|(_, size)| {
            let bytes = self.shape.iter().try_fold(size, |bytes, &n| bytes.checked_mul(n));
            bytes.and_then(|bytes| start.checked_add(bytes)) == Some(end)
        })
    }
}

async fn read_text_assets(source: &impl Source, rows: u32) -> Result<TextAssets, Problem> {
    const TEMPLATE: &str = "chat_template.jinja";
    let (tokenizer, config) =
        try_join!(read_text(source, "tokenizer.json"), read_text(source, "tokenizer_config.json"))?;
    parse_json::<serde::de::IgnoredAny>("tokenizer.json", tokenizer.as_bytes())?;
    let settings: Value = parse_json("tokenizer_config.json", config.as_bytes())?;
    let chat_template = match find(source.files(), TEMPLATE) {
        Ok(_) => Some(read_text(source, TEMPLATE).await?.replace("\r\n", "\n")),
        Err(_) => default_template(&settings["chat_template"]).map(str::to_owned),
    };
    Ok(TextAssets { tokenizer: TokenizerAssets::Json { tokenizer, config }, chat_template, rows })
}

/// Either a template, or a list of named ones.
fn default_template(templates: &Value) -> Option<&str> {
    let named = || templates.as_array()?.iter().find(|entry| entry["name"] == "default");
    templates.as_str().or_else(|| named()?["template"].as_str())
}

pub(super) async fn read_text(source: &impl Source, name: &str) -> Result<String, Problem> {
    let file = find(source.files(), name)?;
    let size = source.files()[file].size;
    if size > MAX_SMALL_FILE {
        return Err(damaged(name, format_args!("is far too large, at {size} bytes")));
    }
    let mut text = String::from_utf8(read(source, file, 0..size).await?)
        .map_err(|_| damaged(name, "is not UTF-8 text"))?;
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

pub(super) fn parse_json<T: DeserializeOwned>(file: &str, json: &[u8]) -> Result<T, Problem> {
    serde_json::from_slice(json)
        .map_err(|error| damaged(file, format_args!("is malformed ({error})")))
}

pub(super) fn find(files: &[FileInfo], name: &str) -> Result<usize, Problem> {
    files.iter().position(|file| base_name(file) == name).ok_or_else(|| missing(name))
}

pub(super) fn base_name(file: &FileInfo) -> &str {
    file.name.rsplit(['/', '\\']).next().unwrap_or_default()
}
