//! An answer's blocks as output items, and the events that build each.

use serde_json::{Value, json};

use super::tools::{Callee, Callees};
use crate::openai::logprobs;
use crate::pipeline::{Block, Choice, Kind, State, Step};
use crate::signature::sign;

pub struct Items {
    pub callees: Callees,
    /// Whether reasoning comes as `encrypted_content` too.
    pub encrypts: bool,
}

/// The names that differ from one type of item to the next.
#[derive(PartialEq)]
struct Form {
    item_type: &'static str,
    id_prefix: &'static str,
    /// Of its `.delta` and `.done` events. Reasoning and text name their part after it too.
    stem: &'static str,
    text_key: &'static str,
}

const REASONING: Form = Form::new("reasoning", "rs_", "reasoning_text", "text");
const MESSAGE: Form = Form::new("message", "msg_", "output_text", "text");
const FUNCTION: Form = Form::new("function_call", "fc_", "function_call_arguments", "arguments");
const CUSTOM: Form = Form::new("custom_tool_call", "ctc_", "custom_tool_call_input", "input");

impl Items {
    pub fn output(&self, choice: &Choice) -> Vec<Value> {
        let shown = choice.blocks.iter().filter(|block| !block.is_blank_text());
        shown.map(|block| self.item(block)).collect()
    }

    /// Gives `send` each event of a step, without the `response.` of its type.
    pub fn events(
        &self,
        step: Step,
        block: &Block,
        index: usize,
        mut send: impl FnMut(&str, Value),
    ) {
        let (form, has_part) = (self.form(block), !block.is_call());
        let inner = |mut event: Value| {
            event["item_id"] = form.id(block).into();
            event["output_index"] = index.into();
            if has_part {
                event["content_index"] = 0.into();
            }
            event
        };
        match step {
            Step::Open => {
                let empty = block.as_begun();
                let mut item = self.item(&empty);
                let part = item.get_mut("content").and_then(Value::as_array_mut).and_then(Vec::pop);
                send("output_item.added", json!({"output_index": index, "item": item}));
                if let Some(part) = part {
                    send("content_part.added", inner(json!({"part": part})));
                }
            }
            Step::Grow(text, tokens) => {
                let mut delta = json!({"delta": text});
                if block.kind == Kind::Text {
                    delta["logprobs"] = logprobs(tokens);
                }
                send(&format!("{}.delta", form.stem), inner(delta));
            }
            Step::Close => {
                let (item, mut done) = (self.item(block), json!({form.text_key: block.text}));
                match block.kind {
                    Kind::Text => done["logprobs"] = logprobs(&block.logprobs),
                    _ if form == FUNCTION => done["name"] = item["name"].clone(),
                    _ => {}
                }
                send(&format!("{}.done", form.stem), inner(done));
                if has_part {
                    send("content_part.done", inner(json!({"part": item["content"][0]})));
                }
                send("output_item.done", json!({"output_index": index, "item": item}));
            }
        }
    }

    fn item(&self, block: &Block) -> Value {
        let (form, text) = (self.form(block), &block.text);
        let mut item = json!({"type": form.item_type, "id": form.id(block)});
        match &block.kind {
            Kind::Reasoning => {
                item["summary"] = json!([]);
                item["content"] = json!([{"type": form.stem, "text": text}]);
                if self.encrypts && block.state != State::Open {
                    item["encrypted_content"] = sign(text).into();
                }
                return item;
            }
            Kind::Text => {
                item["role"] = "assistant".into();
                item["content"] = json!([{"type": form.stem, "text": text, "annotations": []}]);
                item["content"][0]["logprobs"] = logprobs(&block.logprobs);
            }
            Kind::Call { name } => {
                item["call_id"] = format!("call_{}", block.id).into();
                item["name"] = name.as_str().into();
                if let Some(Callee { namespace: Some(namespace), .. }) = self.callees.get(name) {
                    item["name"] = name[namespace.len() + 1..].into();
                    item["namespace"] = namespace.as_str().into();
                }
                item[form.text_key] = text.as_str().into();
            }
        }
        item["status"] = match block.state {
            State::Open => "in_progress".into(),
            State::Complete => "completed".into(),
            State::Cut => "incomplete".into(),
        };
        item
    }

    fn form(&self, block: &Block) -> Form {
        match &block.kind {
            Kind::Reasoning => REASONING,
            Kind::Text => MESSAGE,
            Kind::Call { name } if self.callees.get(name).is_some_and(|tool| tool.is_custom) => {
                CUSTOM
            }
            Kind::Call { .. } => FUNCTION,
        }
    }
}

impl Form {
    const fn new(
        item_type: &'static str,
        id_prefix: &'static str,
        stem: &'static str,
        text_key: &'static str,
    ) -> Self {
        Self { item_type, id_prefix, stem, text_key }
    }

    fn id(&self, block: &Block) -> String {
        format!("{}{}", self.id_prefix, block.id)
    }
}
