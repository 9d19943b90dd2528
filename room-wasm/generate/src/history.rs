//! A request's messages in the one shape that every chat template accepts.

use std::collections::HashMap;

use pooled_protocol::problem::{Code, Problem};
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
        request.messages.iter().for_each(|message| history.push(Turn::new(message, shield)));
        history.order_results();
        history.take_prefill()?;
        // Qwen3.6's template refuses a conversation without a question.
        if !history.turns.iter().any(|turn| matches!(turn, Turn::User(_))) {
            history.turns.insert(0, Turn::User(String::new()));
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

    /// Adds a turn, merging it into the last one if both are the user's or the assistant's.
    pub fn push(&mut self, turn: Turn) {
        match (self.turns.last_mut(), turn) {
            (Some(Turn::User(text)), Turn::User(more)) => append(text, &more),
            (
                Some(Turn::Assistant { reasoning, text, calls }),
                Turn::Assistant { reasoning: more_reasoning, text: more_text, calls: more_calls },
            ) => {
                append(reasoning, &more_reasoning);
                append(text, &more_text);
                calls.extend(more_calls);
            }
            (_, turn) => self.turns.push(turn),
        }
    }

    /// Templates show results without ids, so their place alone ties them to their calls.
    fn order_results(&mut self) {
        let mut turns = std::mem::take(&mut self.turns);
        for exchange in turns.chunk_by_mut(|_, next| !matches!(next, Turn::Assistant { .. })) {
            if let [Turn::Assistant { calls, .. }, replies @ ..] = exchange
                && !calls.is_empty()
            {
                sort_replies(replies, calls);
            }
        }
        turns.into_iter().for_each(|turn| self.push(turn));
    }

    fn take_prefill(&mut self) -> Result<(), Problem> {
        let last = self.turns.pop_if(|turn| matches!(turn, Turn::Assistant { .. }));
        let Some(Turn::Assistant { text, calls, .. }) = last else { return Ok(()) };
        self.prefill = text;
        let fault = match (self.turns.is_empty(), calls.is_empty()) {
            (true, _) => "`messages` holds no user message: add one.",
            (_, false) => "The last message has tool calls and no results: add their results.",
            _ => return Ok(()),
        };
        Err(Problem::new(Code::BadRequest, fault))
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

/// Results in the order of their calls, then results of no call, then the user's text.
fn sort_replies(replies: &mut [Turn], calls: &[Call]) {
    let places: HashMap<_, _> = calls.iter().map(|call| &call.id).zip(0..).collect();
    replies.sort_by_cached_key(|turn| match turn {
        Turn::ToolResult { call_id, .. } => places.get(call_id).copied().unwrap_or(calls.len()),
        Turn::User(_) | Turn::Assistant { .. } => usize::MAX,
    });
}

/// Adds `more` as a new paragraph.
pub fn append(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(more);
}
