//! The three APIs' spellings, for tests of what they share.

use serde_json::{Value, json};

use crate::client::data;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

pub const APIS: [Api; 3] = [Api::Chat, Api::Responses, Api::Messages];

impl Api {
    pub fn target(self) -> &'static str {
        self.pick(["POST /v1/chat/completions", "POST /v1/responses", "POST /v1/messages"])
    }

    /// A small request, with these fields added or replaced.
    pub fn body(self, mut fields: Value) -> String {
        let object = fields.as_object_mut().unwrap();
        object.entry(self.history_key()).or_insert(json!([{"role": "user", "content": "Hi"}]));
        if self == Self::Messages {
            object.entry("max_tokens").or_insert(json!(16_384));
        }
        fields.to_string()
    }

    pub fn history_key(self) -> &'static str {
        self.pick(["messages", "input", "messages"])
    }

    pub fn saying(self, content: impl Into<Value>) -> Value {
        json!({self.history_key(): [{"role": "user", "content": content.into()}]})
    }

    pub fn tool(self, name: &str, schema: Value) -> Value {
        let function = json!({"type": "function", "name": name, "parameters": schema});
        self.pick([
            json!({"function": function}),
            function,
            json!({"name": name, "input_schema": schema}),
        ])
    }

    pub fn format(self, schema: Value) -> Value {
        let format = json!({"type": "json_schema", "schema": schema});
        self.pick([
            json!({"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}),
            json!({"text": {"format": format}}),
            json!({"output_config": {"format": format}}),
        ])
    }

    /// Whether a stream ends as a finished answer.
    pub fn ends_well(self, stream: &str) -> bool {
        let last = data(stream).pop().unwrap();
        self.pick([
            last == "[DONE]",
            last["type"] == "response.completed",
            last["type"] == "message_stop",
        ])
    }

    pub fn pick<T>(self, each: [T; 3]) -> T {
        each.into_iter().nth(self as usize).unwrap()
    }

    pub fn by_vendor<T>(self, openai: T, anthropic: T) -> T {
        if self == Self::Messages { anthropic } else { openai }
    }
}
