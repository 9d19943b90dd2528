//! One event of a chat completion's stream. Any field may be missing or null.

use pooled_protocol::event::{Logprob, TokenLogprobs, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::fault::Fault;

#[derive(Deserialize)]
pub struct Chunk {
    pub choices: Option<Vec<Choice>>,
    usage: Option<Tally>,
    /// These two are `llama-server`'s.
    timings: Option<Timings>,
    pub prompt_progress: Option<Progress>,
}

#[derive(Deserialize)]
pub struct Choice {
    pub delta: Option<Delta>,
    pub logprobs: Option<Logprobs>,
    pub finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct Delta {
    pub content: Option<String>,
    pub reasoning_content: Option<String>,
    /// vLLM's name for it. Some versions send both.
    pub reasoning: Option<String>,
    pub tool_calls: Option<Vec<CallDelta>>,
}

#[derive(Deserialize)]
pub struct CallDelta {
    pub index: Option<i64>,
    pub id: Option<String>,
    pub function: Option<FunctionDelta>,
}

#[derive(Default, Deserialize)]
pub struct FunctionDelta {
    pub name: Option<String>,
    pub arguments: Option<String>,
}

#[derive(Deserialize)]
pub struct Logprobs {
    content: Option<Vec<Token>>,
}

#[derive(Deserialize)]
struct Token {
    token: Option<String>,
    bytes: Option<Vec<u8>>,
    /// Null stands for minus infinity.
    logprob: Option<f32>,
    top_logprobs: Option<Vec<Token>>,
}

#[derive(Deserialize)]
struct Tally {
    prompt_tokens: Option<u32>,
    completion_tokens: Option<u32>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
}

#[derive(Deserialize)]
struct Details {
    cached_tokens: Option<u32>,
    reasoning_tokens: Option<u32>,
}

#[derive(Deserialize)]
struct Timings {
    cache_n: Option<i64>,
    prompt_n: Option<i64>,
    predicted_n: Option<i64>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Progress {
    pub total: u32,
    pub cache: u32,
    pub processed: u32,
}

impl Chunk {
    pub fn read(data: &str) -> Result<Self, Fault> {
        let event: Value = serde_json::from_str(data).map_err(|_| Fault::Foreign)?;
        if !event["error"].is_null() || event["object"] == "error" {
            return Err(Fault::in_stream(&event));
        }
        serde_json::from_value(event).map_err(|_| Fault::Foreign)
    }

    /// So far, with the hidden prefix.
    pub fn usage(&self) -> Option<Usage> {
        if let Some(tally) = &self.usage {
            return Some(Usage {
                prompt: tally.prompt_tokens,
                cached: tally.prompt_tokens_details.as_ref().and_then(|it| it.cached_tokens),
                generated: tally.completion_tokens,
                reasoning: tally
                    .completion_tokens_details
                    .as_ref()
                    .and_then(|it| it.reasoning_tokens),
                tokens_per_second: None,
            });
        }
        let Timings { cache_n, prompt_n, predicted_n } = *self.timings.as_ref()?;
        let [cached, read, generated] =
            [cache_n, prompt_n, predicted_n].map(|count| u32::try_from(count?).ok());
        let prompt = cached.zip(read).map(|(cached, read)| cached.saturating_add(read));
        Some(Usage { prompt, cached, generated, ..Usage::default() })
    }
}

impl Choice {
    /// A stream's first delta holds only the role, and may come before the prompt is read.
    pub fn has_token(&self) -> bool {
        self.delta.as_ref().is_some_and(|delta| {
            let texts = [&delta.content, &delta.reasoning_content, &delta.reasoning];
            texts.into_iter().flatten().any(|text| !text.is_empty())
                || delta.tool_calls.as_ref().is_some_and(|calls| !calls.is_empty())
        })
    }
}

impl Logprobs {
    pub fn with_top(self, top: u8) -> Vec<TokenLogprobs> {
        let convert = |mut token: Token| {
            let others = token.top_logprobs.take().into_iter().flatten().take(top.into());
            TokenLogprobs { chosen: token.into(), top: others.map(Into::into).collect() }
        };
        self.content.into_iter().flatten().map(convert).collect()
    }
}

impl From<Token> for Logprob {
    fn from(token: Token) -> Self {
        /// OpenAI's figure for a token that is very unlikely.
        const LEAST: f32 = -9999.0;
        let bytes = token.bytes.or(token.token.map(String::into_bytes)).unwrap_or_default();
        Self { bytes, logprob: token.logprob.unwrap_or(LEAST) }
    }
}
