//! A history as the `messages` of a template.

use std::borrow::Cow;

use minijinja::value::{Serde, Value};
use pooled_protocol::prompting::append;

use super::{python_json, tools};
use crate::dialect::{BETWEEN_CALLS, Dialect};
use crate::history::{Call, History, Turn};

pub fn to_value(history: &History) -> Value {
    let system = history.system.iter().map(|text| message("system", text, []));
    system.chain(history.turns.iter().map(turn)).collect()
}

/// Rewrites what the template would refuse or skip as the text of user and assistant turns.
pub fn simplify(history: &History, keep_system: bool, keep_calls: bool) -> Cow<'_, History> {
    if keep_system && keep_calls {
        return Cow::Borrowed(history);
    }
    let mut plain = History::default();
    let mut system = history.system.clone();
    if keep_calls {
        plain.tools.clone_from(&history.tools);
    } else if !history.tools.is_empty() {
        append(system.get_or_insert_default(), &tools::explain(&history.tools));
    }
    match system {
        Some(system) if !keep_system => plain.push(Turn::User(system)),
        system => plain.system = system,
    }
    for turn in history.turns.iter().cloned() {
        plain.push(if keep_calls { turn } else { spell_out(turn) });
    }
    Cow::Owned(plain)
}

/// Calls and results in the Hermes format, which many models have met in training.
fn spell_out(turn: Turn) -> Turn {
    match turn {
        Turn::User(_) => turn,
        Turn::Assistant { reasoning, mut text, calls } => {
            let spell = |call: &Call| {
                Dialect::Generic.call(&call.name, &python_json::write(&call.arguments))
            };
            append(&mut text, &calls.iter().map(spell).collect::<Vec<_>>().join(BETWEEN_CALLS));
            Turn::Assistant { reasoning, text, calls: Vec::new() }
        }
        Turn::ToolResult { text, .. } => {
            Turn::User(format!("<tool_response>\n{text}\n</tool_response>"))
        }
    }
}

fn turn(turn: &Turn) -> Value {
    match turn {
        Turn::User(text) => message("user", text, []),
        Turn::Assistant { reasoning, text, calls } => {
            // Templates test whether these keys are there, not whether they are empty.
            let reasoning =
                (!reasoning.is_empty()).then(|| ("reasoning_content", reasoning.into()));
            let calls =
                (!calls.is_empty()).then(|| ("tool_calls", calls.iter().map(call).collect()));
            message("assistant", text, reasoning.into_iter().chain(calls))
        }
        Turn::ToolResult { call_id, text } => {
            message("tool", text, [("tool_call_id", call_id.into())])
        }
    }
}

fn message(role: &str, text: &str, more: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    Value::from_pairs([("role", role.into()), ("content", text.into())].into_iter().chain(more))
}

fn call(call: &Call) -> Value {
    let id = Value::from(&call.id);
    Value::from_pairs([("id", id), ("type", "function".into()), ("function", function(call))])
}

fn function(call: &Call) -> Value {
    let arguments = Value::from(Serde(&call.arguments));
    Value::from_pairs([("name", Value::from(&call.name)), ("arguments", arguments)])
}
