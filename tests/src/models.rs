//! Tiny models, and requests whose answers are known.

use pooled_engine::WeightType;
use pooled_engine::fixtures::{self, Arch, Gguf};
use serde_json::{Value, json};

use crate::question;

/// A random Qwen3 in GGUF, with about a token for each byte of text.
pub fn tiny() -> Vec<u8> {
    fixtures::gguf(Arch::Qwen3, WeightType::Q8_0, 1)
}

/// The same as safetensors, with a template that knows reasoning.
pub fn tiny_reasoner() -> Vec<(String, Vec<u8>)> {
    let switch = "{% if not enable_thinking %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}";
    let template =
        ("chat_template.jinja".into(), [fixtures::CHAT_TEMPLATE, switch].concat().into());
    fixtures::safetensors(Arch::Qwen3, 1).into_iter().chain([template]).collect()
}

/// The first, but for one matrix that claims to be IQ4_NL.
pub fn unsupported() -> Vec<u8> {
    let mut gguf = Gguf::new(Arch::Qwen3, WeightType::Q8_0, 1);
    gguf.tensors[0].ggml_id = 20;
    gguf.to_bytes()
}

/// Long enough to be fetched in three ranges.
pub fn padded(mut gguf: Vec<u8>) -> Vec<u8> {
    gguf.resize(40 << 20, 0);
    gguf
}

/// Has a tiny model write so many letters of its own choice. They are drawn with a seed, so a text
/// hardly repeats itself, and one that is lost or doubled shows.
pub fn scrawl(prompt: &str, count: u32) -> Value {
    let mut request = question(prompt, count);
    request["logit_bias"] = (b'a'..=b'z').map(|letter| (letter.to_string(), 100)).collect();
    (request["temperature"], request["seed"]) = (json!(1.5), json!(7));
    request
}

/// Has the tiny model write the letter `a` exactly `count` times.
pub fn letters(prompt: &str, count: u32) -> Value {
    let mut request = question(prompt, count);
    request["logit_bias"] = json!({b'a'.to_string(): 100});
    request
}
