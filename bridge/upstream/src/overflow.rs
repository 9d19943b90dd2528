//! The figures in a server's refusal of a request that is too long.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

/// Of vLLM, SGLang and OpenAI, in lower case. A message with "at least" gives no prompt's size.
const LIMIT: &str = r"(?:maximum context length|model's context length|maximum allowed length|supports at most) (?:is |of |\()?(\d+)";
const PROMPT: &str = r"(?:input length \(|the input \(|prompt contains |request has |resulted in )(\d+)(?:\)| tokens| input tokens)|(\d+) (?:tokens from the input|in the messages)";

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Overflow {
    /// Of prompt and answer together.
    pub context: Option<u32>,
    pub prompt: Option<u32>,
}

impl Overflow {
    /// `message` is the error's, in lower case.
    pub fn read(error: &Value, message: &str) -> Option<Self> {
        static PATTERNS: LazyLock<[Regex; 2]> =
            LazyLock::new(|| [LIMIT, PROMPT].map(|pattern| Regex::new(pattern).unwrap()));
        let [limit, prompt] = PATTERNS.each_ref().map(|pattern| {
            pattern.captures(message)?.iter().skip(1).flatten().next()?.as_str().parse().ok()
        });
        let context = crate::figure(&error["n_ctx"]).or(limit);
        let prompt = crate::figure(&error["n_prompt_tokens"]).or(prompt);
        let is_named = error["code"] == "context_length_exceeded"
            || error["type"] == "exceed_context_size_error";
        (is_named || context.is_some()).then_some(Self { context, prompt })
    }

    /// The tokens that are left for an answer.
    pub fn room(self) -> Option<u32> {
        Some(self.context?.saturating_sub(self.prompt?))
    }
}
