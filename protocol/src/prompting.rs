//! What any generator does to a request before a chat template sees it.

use std::collections::HashMap;

use crate::problem::{Code, Problem};
use crate::request::{Grammar, Message};

/// A call in the Hermes format, which many models have met in training, stands between these.
pub const CALL_OPEN: &str = "<tool_call>";
pub const CALL_CLOSE: &str = "</tool_call>";

/// The messages in an order that every template accepts.
pub fn tidy(messages: &[Message]) -> Result<Vec<Message>, Problem> {
    let mut tidied = Vec::new();
    messages.iter().cloned().for_each(|message| push(&mut tidied, message));
    for exchange in tidied.chunk_by_mut(|_, next| !matches!(next, Message::Assistant { .. })) {
        sort_results(exchange);
    }
    let refuse = |message| Err(Problem::new(Code::BadRequest, message));
    match &tidied[..] {
        [Message::Assistant { .. }] => return refuse("`messages` holds no user message: add one."),
        [.., Message::Assistant { calls, .. }] if !calls.is_empty() => {
            return refuse("The last message has tool calls and no results: add their results.");
        }
        _ => {}
    }
    // Qwen3.6's template refuses a conversation without a question.
    if !tidied.iter().any(|message| matches!(message, Message::User(_))) {
        tidied.insert(0, Message::User(String::new()));
    }
    Ok(tidied)
}

/// Joins the assistant's messages. The user's are left, since results may yet become text.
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

/// For the system prompt of a model whose template knows no tools. Each is a line of JSON.
pub fn explain_tools(tools: &[String]) -> String {
    let call = r#"{"name": "tool_name", "arguments": {"argument_name": "value"}}"#;
    format!(
        "You can call these tools:\n{}\n\nTo call one, write this and end your turn:\n\
         {CALL_OPEN}\n{call}\n{CALL_CLOSE}",
        tools.join("\n")
    )
}

/// The one argument of a tool that takes raw text.
pub fn describe_text(grammar: Option<&Grammar>) -> String {
    match grammar {
        None => "The raw text.".into(),
        Some(Grammar::Lark(lark)) => format!("Raw text in this Lark grammar:\n{lark}"),
        Some(Grammar::Regex(regex)) => format!("Raw text that matches this regex:\n{regex}"),
    }
}

/// Adds `more` as a new paragraph.
pub fn append(text: &mut String, more: &str) {
    let gap = if text.is_empty() || more.is_empty() { "" } else { "\n\n" };
    text.extend([gap, more]);
}
