//! From the neutral events to a message, whole or as a stream of content blocks.

use pooled_protocol::event::{Ending, Event, Usage};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::ApiError;
use crate::pipeline::{Answer, Block, Cursor, Kind, Sse, Step, Writer};
use crate::signature::sign;
use crate::text::{new_id, without_nulls};

pub struct MessagesWriter {
    id: String,
    /// Otherwise only the signature carries it.
    shows_thinking: bool,
    cursor: Cursor,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "message")]
struct Message<'a> {
    id: &'a str,
    role: &'static str,
    model: &'a str,
    content: Vec<Content<'a>>,
    #[serde(flatten)]
    stop: Value,
    usage: Value,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Thinking {
        thinking: &'a str,
        signature: String,
    },
    Text {
        text: &'a str,
    },
    /// `input` is raw, so that its numbers stay as the model wrote them.
    ToolUse {
        id: String,
        name: &'a str,
        input: &'a RawValue,
        caller: Value,
    },
}

impl Writer for MessagesWriter {
    const LIMIT_FIELDS: &[&str] = &["max_tokens"];

    fn whole(&mut self, answer: &Answer) -> Result<Vec<u8>, ApiError> {
        let blocks = answer.only().blocks.iter().filter(|block| !block.is_cut_call());
        let content = blocks.map(|block| self.content(block, Some(&block.text)));
        let content = content.collect::<Option<_>>().ok_or_else(ApiError::broken_protocol)?;
        Ok(serde_json::to_vec(&self.message(answer, content)).expect("a message has string keys"))
    }

    fn open(&mut self, answer: &Answer, out: &mut Sse) {
        out.event("message_start", &json!({"message": self.message(answer, Vec::new())}));
    }

    fn event(&mut self, event: &Event, answer: &Answer, out: &mut Sse) {
        while let Some((step, block, index)) = self.cursor.next(answer.only()) {
            self.step(step, block, index, out);
        }
        if let Event::Done(_) = event {
            out.event("message_delta", &json!({"delta": stop(answer), "usage": usage(answer)}));
            out.event("message_stop", &json!({}));
        }
    }

    fn keep_alive(&mut self, _: &Answer, out: &mut Sse) {
        out.event("ping", &json!({}));
    }

    fn fail(&mut self, error: &ApiError, answer: &Answer, out: &mut Sse) {
        out.event("error", &json!({"error": error.anthropic(), "request_id": answer.request_id}));
    }
}

impl MessagesWriter {
    pub fn new(shows_thinking: bool) -> Self {
        Self { id: new_id("msg_"), shows_thinking, cursor: Cursor::default() }
    }

    fn message<'a>(&'a self, answer: &'a Answer, content: Vec<Content<'a>>) -> Message<'a> {
        let (stop, usage) = (stop(answer), usage(answer));
        Message { id: &self.id, role: "assistant", model: &answer.model, content, stop, usage }
    }

    /// Without `text`, the block as it starts. None for arguments that are no JSON.
    fn content<'a>(&self, block: &'a Block, text: Option<&'a str>) -> Option<Content<'a>> {
        Some(match &block.kind {
            Kind::Reasoning => Content::Thinking {
                thinking: text.filter(|_| self.shows_thinking).unwrap_or_default(),
                signature: text.map(sign).unwrap_or_default(),
            },
            Kind::Text => Content::Text { text: text.unwrap_or_default() },
            Kind::Call { name } => Content::ToolUse {
                id: format!("toolu_{}", block.id),
                name,
                input: serde_json::from_str(text.filter(|text| !text.is_empty()).unwrap_or("{}"))
                    .ok()?,
                caller: json!({"type": "direct"}),
            },
        })
    }

    fn step(&self, step: Step, block: &Block, index: usize, out: &mut Sse) {
        let mut delta = |kind: &str, key: &str, text: &str| {
            let delta = json!({"index": index, "delta": {"type": kind, key: text}});
            out.event("content_block_delta", &delta);
        };
        match (step, &block.kind) {
            (Step::Open, _) => {
                let start = json!({"index": index, "content_block": self.content(block, None)});
                out.event("content_block_start", &start);
            }
            (Step::Grow(..), Kind::Reasoning) if !self.shows_thinking => {}
            (Step::Grow(text, _), Kind::Reasoning) => delta("thinking_delta", "thinking", text),
            (Step::Grow(text, _), Kind::Text) => delta("text_delta", "text", text),
            (Step::Grow(text, _), Kind::Call { .. }) => {
                delta("input_json_delta", "partial_json", text)
            }
            (Step::Close, kind) => {
                if *kind == Kind::Reasoning {
                    delta("signature_delta", "signature", &sign(&block.text));
                }
                out.event("content_block_stop", &json!({"index": index}));
            }
        }
    }
}

fn stop(answer: &Answer) -> Value {
    let (reason, sequence) = match &answer.only().ending {
        None => (None, None),
        Some(Ending::EndOfTurn) => (Some("end_turn"), None),
        Some(Ending::Stop(sequence)) => (Some("stop_sequence"), Some(sequence)),
        Some(Ending::Calls) => (Some("tool_use"), None),
        Some(Ending::TokenLimit) => (Some("max_tokens"), None),
        Some(Ending::ContextFull) => (Some("model_context_window_exceeded"), None),
    };
    json!({"stop_reason": reason, "stop_sequence": sequence})
}

/// Until the end, the whole prompt counts as new. The SDK fails without the two totals, so unknown
/// is 0 there. An upstream server may never tell the details, and a 0 at the start would then stay.
fn usage(answer: &Answer) -> Value {
    let prompt = answer.count.and_then(|count| count.prompt);
    let so_far = (!answer.is_upstream).then_some(0);
    let counted = Usage { prompt, cached: so_far, reasoning: so_far, ..Usage::default() };
    let Usage { prompt, cached, generated, reasoning, .. } = answer.usage.unwrap_or(counted);
    let [prompt, generated] = [prompt, generated].map(Option::unwrap_or_default);
    without_nulls(json!({
        "input_tokens": prompt.saturating_sub(cached.unwrap_or(0)),
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": cached.and(Some(0)),
        "output_tokens": generated,
        "output_tokens_details": reasoning.map(|it| json!({"thinking_tokens": it})),
    }))
}
