//! A tokenizer and a template for tests, whose tokens can be read by eye.

use pooled_protocol::model::{GgufTokenizer, TextAssets, TokenizerAssets};

use crate::tokenizer::alphabet;

pub const END_OF_TEXT: u32 = 256;
pub const IM_START: u32 = 257;
/// Ends a turn.
pub const IM_END: u32 = 258;
pub const THINK: u32 = 259;
pub const END_THINK: u32 = 260;
/// The ids from here to [`ROWS`] are padding.
pub const TOKENS: u32 = 261;
pub const ROWS: u32 = 288;

/// ChatML with nothing added. The prompt opens the reasoning when that is on.
pub const TEMPLATE: &str = "\
{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}
<|im_start|>assistant
{% if enable_thinking %}
<think>
{% endif %}";

/// Each byte is the token of its own number. One user message of `n` bytes makes `n + 19` tokens.
pub fn assets() -> TextAssets {
    let tokenizer = TokenizerAssets::Gguf(tokenizer());
    TextAssets { tokenizer, chat_template: Some(TEMPLATE.into()), rows: ROWS }
}

pub fn tokenizer() -> GgufTokenizer {
    let bytes = (0..=u8::MAX).map(|byte| (alphabet::spell(byte).to_string(), 1));
    let control = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"].map(|text| (text.into(), 3));
    let user_defined = ["<think>", "</think>"].map(|text| (text.into(), 4));
    let padding = (TOKENS..ROWS).map(|id| (format!("[PAD{id}]"), 5));
    let (tokens, token_types) = bytes.chain(control).chain(user_defined).chain(padding).unzip();
    GgufTokenizer {
        model: "gpt2".into(),
        pre: "gpt-2".into(),
        tokens,
        token_types,
        merges: Vec::new(),
        bos: Some(END_OF_TEXT),
        eos: Some(IM_END),
        add_bos: false,
    }
}
