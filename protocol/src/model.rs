//! What the engine reads out of a model's files for the parts that know text.

use serde::{Deserialize, Serialize};

/// A model's tokenizer and chat template, as its files give them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TextAssets {
    pub tokenizer: TokenizerAssets,
    pub chat_template: Option<String>,
    /// Rows of the embedding, which may be more than the tokenizer has tokens.
    pub rows: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TokenizerAssets {
    Gguf(GgufTokenizer),
    /// The text of `tokenizer.json` and `tokenizer_config.json`.
    Json {
        tokenizer: String,
        config: String,
    },
}

/// The `tokenizer.ggml.` keys.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GgufTokenizer {
    pub model: String,
    pub pre: String,
    pub tokens: Vec<String>,
    pub token_types: Vec<u8>,
    pub merges: Vec<String>,
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    pub add_bos: bool,
}

/// How a model samples when a request does not say.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SamplingDefaults {
    pub plain: Preset,
    pub thinking: Preset,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Preset {
    pub temperature: f32,
    pub top_p: f32,
    /// 0 is off.
    pub top_k: u32,
    /// For the chat alone: agents copy code, which this would punish.
    pub chat_presence_penalty: f32,
}

impl Default for SamplingDefaults {
    /// For a model outside the catalogue.
    fn default() -> Self {
        let preset = Preset { temperature: 0.8, top_p: 1.0, top_k: 40, chat_presence_penalty: 0.0 };
        Self { plain: preset, thinking: preset }
    }
}
