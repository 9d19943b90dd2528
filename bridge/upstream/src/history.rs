//! A request's messages in an order that every chat template accepts.

use std::collections::HashMap;

use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::Message;

pub fn tidy(messages: &[Message]) -> Result<Vec<Message>, Problem> {
    let mut tidied = Vec::new();
    messages.iter().cloned().for_each(|message| push(&mut tidied, message));
    for exchange in tidied.chunk_by_mut(|_, next| !matches!(next, Message::Assistant { .. })) {
        sort_results(exchange);
    }
    if matches!(tidied.last(), Some(Message::Assistant { calls, .. }) if !calls.is_empty()) {
        let message = "The last message has tool calls and no results: add their results.";
        return Err(Problem::new(Code::BadRequest, message));
    }
    // Qwen3.6's template refuses a conversation without a question.
    if !tidied.iter().any(|message| matches!(message, Message::User(_))) {
        tidied.insert(0, Message::User(String::new()));
    }
    Ok(tidied)
}

/// Joins the assistant's messages. The user's are joined later, with results that become text.
fn push(messages: &mut Vec<Message>, message: Message) {
    match (messages.last_mut(), message) {
        (
            Some(Message::Assistant { reasoning, text, calls }),
            Message::Assistant { reasoning: more_reasoning, text: more_text, calls: more_calls },
        ) => {
            more_reasoning.iter().for_each(|more| append(reasoning.get_or_insert_default(), more));
            append(text, &more_text);
            calls.extend(more_calls);
        }
        (_, message) => messages.push(message),
    }
}

/// Templates show results without ids, so their place alone ties them to their calls.
fn sort_results(exchange: &mut [Message]) {
    let [Message::Assistant { calls, .. }, replies @ ..] = exchange else { return };
    let places: HashMap<_, _> = calls.iter().map(|call| &call.id).zip(0..).collect();
    replies.sort_by_cached_key(|reply| match reply {
        Message::ToolResult { call_id, .. } => places.get(call_id).copied().unwrap_or(calls.len()),
        _ => usize::MAX,
    });
}

pub fn append(text: &mut String, more: &str) {
    let gap = if text.is_empty() || more.is_empty() { "" } else { "\n\n" };
    text.extend([gap, more]);
}
