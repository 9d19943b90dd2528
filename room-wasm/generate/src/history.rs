//! A request's messages in the one shape that every chat template accepts.

use pooled_protocol::problem::Problem;
use pooled_protocol::prompting::{append, tidy};
use pooled_protocol::request::{self, Message, Request};
use serde_json::{Map, Value};

use crate::shield::Shield;
use crate::template::tools;

/// At most one system prompt, and no two user or assistant turns in a row. All text is shielded.
#[derive(Clone, Default)]
pub struct History {
    pub system: Option<String>,
    /// The definitions of those that the prompt lists.
    pub tools: Vec<Value>,
    pub turns: Vec<Turn>,
    /// The start of the answer, which the model continues.
    pub prefill: String,
}

#[derive(Clone)]
pub enum Turn {
    User(String),
    Assistant { reasoning: String, text: String, calls: Vec<Call> },
    ToolResult { call_id: String, text: String },
}

#[derive(Clone)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Map<String, Value>,
}

impl History {
    pub fn new(request: &Request, shield: &Shield) -> Result<Self, Problem> {
        let system = request.system.as_deref().filter(|text| !text.is_empty());
        let mut history = Self { system: system.map(|text| shield.hide(text)), ..Self::default() };
        let listed = request.tools.iter().filter(|tool| !tool.deferred);
        history.tools = listed.map(|tool| tools::definition(tool, shield)).collect();
        tidy(&request.messages)?
            .iter()
            .for_each(|message| history.push(Turn::new(message, shield)));
        let last = history.turns.pop_if(|turn| matches!(turn, Turn::Assistant { .. }));
        if let Some(Turn::Assistant { text, .. }) = last {
            history.prefill = text;
        }
        Ok(history)
    }

    pub fn is_continued(request: &Request) -> bool {
        matches!(request.messages.last(), Some(Message::Assistant { .. }))
    }

    pub fn prepend_system(&mut self, prefix: &str, shield: &Shield) {
        let mut system = shield.hide(prefix);
        append(&mut system, &self.system.take().unwrap_or_default());
        self.system = Some(system).filter(|text| !text.is_empty());
    }

    /// Adds a turn, merging it into the last one if both are the user's.
    pub fn push(&mut self, turn: Turn) {
        match (self.turns.last_mut(), turn) {
            (Some(Turn::User(text)), Turn::User(more)) => append(text, &more),
            (_, turn) => self.turns.push(turn),
        }
    }
}

impl Turn {
    fn new(message: &Message, shield: &Shield) -> Self {
        match message {
            Message::User(text) => Self::User(shield.hide(text)),
            Message::Assistant { reasoning, text, calls } => Self::Assistant {
                reasoning: shield.hide(reasoning.as_deref().unwrap_or_default()),
                text: shield.hide(text),
                calls: calls.iter().map(|call| Call::new(call, shield)).collect(),
            },
            Message::ToolResult { call_id, text } => {
                Self::ToolResult { call_id: shield.hide(call_id), text: shield.hide(text) }
            }
        }
    }
}

impl Call {
    /// Arguments that are no JSON object become an empty one.
    fn new(call: &request::Call, shield: &Shield) -> Self {
        let json = call.arguments.trim_start_matches('\u{feff}');
        let arguments = shield.hide_object(serde_json::from_str(json).unwrap_or_default());
        Self { id: shield.hide(&call.id), name: shield.hide(&call.name), arguments }
    }
}
