//! Puts a conversation into the form that chat templates expect.

use pooled_protocol::request::{Call, Message, Request};
use serde_json::Value;

use super::{Field, parse_json};
use crate::error::ApiError;

const BETWEEN_MESSAGES: &str = "\n\n";

/// Takes messages in their order. Neighbours of one role merge.
#[derive(Default)]
pub struct History {
    system: String,
    messages: Vec<Message>,
}

impl History {
    /// A late one stays in its place as the user's text, so that the cached prefix holds.
    pub fn system(&mut self, text: String) {
        if self.messages.is_empty() {
            append(&mut self.system, BETWEEN_MESSAGES, text);
        } else if !text.is_empty() {
            self.user(text);
        }
    }

    pub fn user(&mut self, text: String) {
        match self.messages.last_mut() {
            Some(Message::User(earlier)) => append(earlier, BETWEEN_MESSAGES, text),
            _ => self.messages.push(Message::User(text)),
        }
    }

    pub fn assistant(&mut self, thought: &str, said: String, called: Vec<Call>) {
        if !self.ends_with_assistant() {
            let (text, calls) = Default::default();
            self.messages.push(Message::Assistant { reasoning: None, text, calls });
        }
        if let Some(Message::Assistant { reasoning, text, calls }) = self.messages.last_mut() {
            if !thought.is_empty() {
                append(reasoning.get_or_insert_default(), BETWEEN_MESSAGES, thought.into());
            }
            append(text, BETWEEN_MESSAGES, said);
            calls.extend(called);
        }
    }

    pub fn tool_result(&mut self, call_id: &str, text: String) {
        self.messages.push(Message::ToolResult { call_id: call_id.into(), text });
    }

    pub fn ends_with_assistant(&self) -> bool {
        matches!(self.messages.last(), Some(Message::Assistant { .. }))
    }

    /// For an API that continues no message. `field` holds the conversation.
    pub fn refuse_prefill(&self, field: &Field) -> Result<(), ApiError> {
        if self.ends_with_assistant() {
            return Err(field.error("ends with the assistant: add a user message or a tool result"));
        }
        Ok(())
    }

    /// A request with this conversation and every default.
    pub fn into_request(mut self, field: &Field) -> Result<Request, ApiError> {
        if self.messages.is_empty() && !self.system.is_empty() && !field.one_or_many().is_empty() {
            // Templates want a question, and the instructions are all there is to answer.
            self.messages.push(Message::User(std::mem::take(&mut self.system)));
        }
        if self.messages.is_empty() {
            return Err(field.require("the conversation")?.error("holds no user message: add one"));
        }
        let system = Some(self.system).filter(|system| !system.is_empty());
        Ok(Request { system, ..Request::new(self.messages) })
    }
}

/// `arguments` is an object or the text of one; anything else becomes `{}`. Good text is kept as it
/// is, so that an answer sent back unchanged hits the cache.
pub fn past_call(id: &str, name: &str, arguments: &Value) -> Call {
    let is_object = |text| serde_json::from_str(text).is_ok_and(|value: Value| value.is_object());
    let arguments = match arguments {
        Value::String(text) if is_object(text) => Some(text.clone()),
        Value::String(text) => {
            parse_json(text.as_bytes()).ok().filter(Value::is_object).map(|v| v.to_string())
        }
        other => other.is_object().then(|| other.to_string()),
    };
    Call { id: id.into(), name: name.into(), arguments: arguments.unwrap_or_else(|| "{}".into()) }
}

/// Puts `separator` only between two texts that both say something.
pub(super) fn append(text: &mut String, separator: &str, more: String) {
    if text.is_empty() {
        *text = more;
    } else if !more.is_empty() {
        text.extend([separator, &more]);
    }
}
