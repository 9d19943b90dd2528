//! From the neutral events to a chat completion, whole or in chunks.

use pooled_protocol::event::{Ending, Event, Piece, TokenLogprobs, Usage};
use serde::Serialize;
use serde_json::{Value, json};

use crate::error::ApiError;
use crate::openai;
use crate::pipeline::{Answer, Choice, Kind, Sse, Writer};
use crate::text::without_nulls;

pub struct ChatWriter {
    pub id: String,
    /// Whether `tool_choice` named one function.
    pub named_tool: bool,
    pub logprobs: bool,
    pub stream_usage: bool,
    /// Choices whose first chunk is written.
    pub opened: u8,
}

/// A completion or a chunk of one.
#[derive(Serialize)]
struct Envelope<'a, C> {
    id: &'a str,
    object: &'static str,
    created: u64,
    model: &'a str,
    choices: &'a [C],
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Value>,
}

/// Written for every token, so it borrows rather than builds a tree.
#[derive(Default, Serialize)]
struct Change<'a> {
    index: u8,
    delta: Delta<'a>,
    logprobs: Value,
    finish_reason: Option<&'static str>,
}

#[derive(Default, Serialize)]
struct Delta<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<[Value; 1]>,
}

impl Writer for ChatWriter {
    const LIMIT_FIELDS: &[&str] = &["max_tokens", "max_completion_tokens"];

    fn whole(&mut self, answer: &Answer) -> Result<Vec<u8>, ApiError> {
        let choices = answer.choices.iter().enumerate().map(|(index, choice)| {
            json!({
                "index": index,
                "message": message(choice),
                "logprobs": self.logprobs(choice.blocks.iter().flat_map(|block| &block.logprobs)),
                "finish_reason": choice.ending.as_ref().map(|ending| self.finish_reason(ending)),
            })
        });
        let (choices, usage) = (Vec::from_iter(choices), answer.usage.as_ref().and_then(usage));
        let completion = self.envelope("chat.completion", answer, &choices, usage);
        Ok(serde_json::to_vec(&completion).expect("a completion has string keys"))
    }

    fn open(&mut self, answer: &Answer, out: &mut Sse) {
        self.open_through(0, answer, out);
    }

    fn event(&mut self, event: &Event, answer: &Answer, out: &mut Sse) {
        let change = match event {
            Event::Piece { piece: Piece::CallEnd, .. } => return,
            Event::Piece { choice, piece } => self.change(*choice, piece, answer),
            Event::Finished { choice, ending } => {
                let finish_reason = Some(self.finish_reason(ending));
                Change { index: *choice, finish_reason, ..Change::default() }
            }
            Event::Done(used) => {
                if let Some(usage) = usage(used).filter(|_| self.stream_usage) {
                    self.chunk(answer, &[], Some(usage), out);
                }
                return out.data("[DONE]");
            }
            _ => return,
        };
        self.open_through(change.index, answer, out);
        self.chunk(answer, &[change], None, out);
    }

    fn keep_alive(&mut self, answer: &Answer, out: &mut Sse) {
        match answer.ahead {
            0 => out.comment("keep-alive"),
            ahead => out.comment(&format!("queued, {ahead} ahead")),
        }
    }

    fn fail(&mut self, error: &ApiError, _: &Answer, out: &mut Sse) {
        out.json(&error.openai_body());
    }
}

impl ChatWriter {
    fn change<'a>(&self, index: u8, piece: &'a Piece, answer: &Answer) -> Change<'a> {
        let mut change = Change { index, ..Change::default() };
        let blocks = &answer.choices[usize::from(index)].blocks;
        let at = blocks.iter().filter(|block| block.is_call()).count().saturating_sub(1);
        match piece {
            Piece::Reasoning(text) => change.delta.reasoning_content = Some(text),
            Piece::Text { text, logprobs } => {
                change.delta.content = Some(text);
                change.logprobs = self.logprobs(logprobs);
            }
            Piece::CallStart { name } => {
                let mut call = tool_call(&blocks[blocks.len() - 1].id, name, "");
                call["index"] = at.into();
                change.delta.tool_calls = Some([call]);
            }
            Piece::CallArguments(fragment) => {
                let call = json!({"index": at, "function": {"arguments": fragment}});
                change.delta.tool_calls = Some([call]);
            }
            Piece::CallEnd => {}
        }
        change
    }

    /// A stream reader needs each choice to begin with its role.
    fn open_through(&mut self, choice: u8, answer: &Answer, out: &mut Sse) {
        while self.opened <= choice {
            let delta = Delta { role: Some("assistant"), content: Some(""), ..Delta::default() };
            let change = Change { index: self.opened, delta, ..Change::default() };
            self.chunk(answer, &[change], None, out);
            self.opened += 1;
        }
    }

    fn chunk(&self, answer: &Answer, changes: &[Change], usage: Option<Value>, out: &mut Sse) {
        out.json(&self.envelope("chat.completion.chunk", answer, changes, usage));
    }

    fn envelope<'a, C>(
        &'a self,
        object: &'static str,
        answer: &'a Answer,
        choices: &'a [C],
        usage: Option<Value>,
    ) -> Envelope<'a, C> {
        let Answer { created, model, .. } = answer;
        Envelope { id: &self.id, object, created: *created, model, choices, usage }
    }

    fn finish_reason(&self, ending: &Ending) -> &'static str {
        match ending {
            Ending::Calls if !self.named_tool => "tool_calls",
            Ending::Calls | Ending::EndOfTurn | Ending::Stop(_) => "stop",
            Ending::TokenLimit | Ending::ContextFull => "length",
        }
    }

    fn logprobs<'a>(&self, tokens: impl IntoIterator<Item = &'a TokenLogprobs>) -> Value {
        if !self.logprobs {
            return Value::Null;
        }
        Value::from_iter([("content", openai::logprobs(tokens)), ("refusal", Value::Null)])
    }
}

fn message(choice: &Choice) -> Value {
    let (mut reasoning, mut text, mut calls) = (String::new(), String::new(), Vec::new());
    for block in choice.blocks.iter().filter(|block| !block.is_cut_call()) {
        match &block.kind {
            Kind::Reasoning => reasoning += &block.text,
            Kind::Text => text += &block.text,
            Kind::Call { name } => calls.push(tool_call(&block.id, name, &block.text)),
        }
    }
    let content = (calls.is_empty() || !text.is_empty()).then_some(text);
    let mut message = json!({"role": "assistant", "content": content, "refusal": null});
    if !reasoning.is_empty() {
        message["reasoning_content"] = reasoning.into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message
}

fn tool_call(id: &str, name: &str, arguments: &str) -> Value {
    let function = json!({"name": name, "arguments": arguments});
    json!({"id": format!("call_{id}"), "type": "function", "function": function})
}

/// None where the generator cannot count: agents compact by these figures, so none is made up.
fn usage(usage: &Usage) -> Option<Value> {
    let (prompt, generated) = (usage.prompt?, usage.generated?);
    Some(without_nulls(json!({
        "prompt_tokens": prompt,
        "completion_tokens": generated,
        "total_tokens": u64::from(prompt) + u64::from(generated),
        "prompt_tokens_details": usage.cached.map(|cached| json!({"cached_tokens": cached})),
        "completion_tokens_details": usage.reasoning.map(|it| json!({"reasoning_tokens": it})),
    })))
}
