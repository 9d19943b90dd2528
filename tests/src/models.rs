//! The models that tests run.

use pooled_engine::WeightType;
use pooled_engine::fixtures::{self, Arch};
use serde_json::{Value, json};

use crate::question;

/// The folder of SmolLM2-135M-Instruct.
pub fn smollm2() -> String {
    let remedy = "POOLED_TEST_MODEL names the folder that `pooled pull smollm2-135m` prints";
    std::env::var("POOLED_TEST_MODEL").expect(remedy)
}

/// A random Qwen3 in GGUF, with about a token for each byte of text.
pub fn tiny() -> Vec<u8> {
    fixtures::gguf(Arch::Qwen3, WeightType::Q8_0, 1)
}

/// Has the tiny model write the letter `a` exactly `count` times.
pub fn letters(prompt: &str, count: u32) -> Value {
    let mut request = question(prompt, count);
    request["logit_bias"] = json!({b'a'.to_string(): 100});
    request
}
