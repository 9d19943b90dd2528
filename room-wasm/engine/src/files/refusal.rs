//! The three ways in which a model's files can be unusable, each with its remedy.

use std::fmt::Display;

use pooled_protocol::problem::{Code, Problem};

pub fn missing(what: impl Display) -> Problem {
    let message = format!(
        "The model has no {what}: give a GGUF file, or a folder with model.safetensors, \
         config.json, tokenizer.json and tokenizer_config.json."
    );
    Problem::new(Code::ModelMissing, message)
}

pub fn missing_part(name: impl Display) -> Problem {
    let message = format!("The model has no {name}, one of its parts: put it beside the others.");
    Problem::new(Code::ModelMissing, message)
}

pub fn damaged(file: &str, fault: impl Display) -> Problem {
    let message = format!("{file} {fault}: delete it and download it again.");
    Problem::new(Code::ModelDamaged, message)
}

pub fn truncated(file: &str, size: u64, needed: u64) -> Problem {
    damaged(file, format_args!("is truncated, with {size} bytes where it needs at least {needed}"))
}

pub fn unsupported(what: impl Display) -> Problem {
    let message = format!(
        "This model has {what}, which Pooled does not run: choose a plain `llama`, `qwen3`, \
         `qwen35` or `qwen35moe` model in F32, F16, BF16, Q8_0, Q6_K, Q5_K, Q5_0, Q4_K, Q4_1 or \
         Q4_0. The last two architectures need a GGUF file."
    );
    Problem::new(Code::ModelUnsupported, message)
}
