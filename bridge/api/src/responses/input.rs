//! The items that a response is to follow: the earlier chain, and the request's own.

use pooled_protocol::request::ToolInput;
use serde_json::{Value, json};

use super::store::{Item, Shelf};
use super::stored::NOT_STORED;
use super::tools::{Tools, qualified_name};
use crate::error::{ApiError, Cause};
use crate::read::{self, Field, History};
use crate::signature;
use crate::text::new_id;

/// What one request may take from the store. A few bytes of references could name gigabytes.
const MAX_RECALLED_BYTES: usize = 32 << 20;

pub struct Input<'a>(Vec<Source<'a>>);

enum Source<'a> {
    Given(Field<'a>),
    Recalled(Item),
}

impl<'a> Input<'a> {
    pub fn gather(input: &'a Field, previous: &Field, shelf: &Shelf) -> Result<Self, ApiError> {
        let mut sources = Vec::new();
        if let Some(id) = previous.text()?.filter(|id| !id.is_empty()) {
            let unknown = || ApiError {
                cause: Cause::UnknownPrevious,
                ..previous.error(format!("{NOT_STORED}. Send the whole conversation as `input`"))
            };
            sources
                .extend(shelf.get(id).ok_or_else(unknown)?.items().cloned().map(Source::Recalled));
        }
        let given = input.one_or_many();
        let referenced = shelf.items(given.iter().filter_map(reference).collect());
        for item in given {
            let unknown = || item.get("id").error(format!("{NOT_STORED}. Send the item itself"));
            sources.push(match reference(&item) {
                Some(id) => Source::Recalled(referenced.get(id).ok_or_else(unknown)?.clone()),
                None => Source::Given(item),
            });
        }
        let recalled = sources.iter().map(|source| match source {
            Source::Given(_) => 0,
            Source::Recalled(item) => item.bytes(),
        });
        if recalled.sum::<usize>() > MAX_RECALLED_BYTES {
            let complaint = format!(
                "follows over {MAX_RECALLED_BYTES} bytes of stored items: start a new conversation"
            );
            return Err(ApiError { cause: Cause::TooLarge, ..input.error(complaint) });
        }
        Ok(Self(sources))
    }

    pub fn add_to(&self, history: &mut History, tools: &mut Tools) -> Result<(), ApiError> {
        self.0.iter().try_for_each(|source| match source {
            Source::Given(item) => add_item(item, history, tools),
            Source::Recalled(item) => add_item(&Field::root(&item.value()), history, tools),
        })
    }

    /// Only for input that `add_to` has accepted.
    pub fn into_items(self) -> Vec<Item> {
        let items = self.0.into_iter().map(|source| match source {
            Source::Given(item) => Item::new(&in_full(item.value)),
            Source::Recalled(item) => item,
        });
        items.collect()
    }
}

/// Messages and references may leave their `type` out.
fn kind(item: &Value) -> &str {
    let is_bare_id = item["id"].is_string() && item["role"].is_null();
    item["type"].as_str().unwrap_or(if is_bare_id { "item_reference" } else { "message" })
}

fn reference<'a>(item: &Field<'a>) -> Option<&'a str> {
    (kind(item.value) == "item_reference").then(|| item.value["id"].as_str().unwrap_or_default())
}

fn add_item(item: &Field, history: &mut History, tools: &mut Tools) -> Result<(), ApiError> {
    if let Some(text) = item.value.as_str() {
        history.user(text.into());
        return Ok(());
    }
    item.require_object()?;
    let call_id = item.get("call_id").text()?.unwrap_or_default();
    let mut call = |arguments: &Value| {
        let call = read::past_call(call_id, &qualified_name(item)?, arguments);
        history.assistant("", String::new(), vec![call]);
        Ok::<_, ApiError>(())
    };
    match kind(item.value) {
        "function_call" => call(&item.value["arguments"])?,
        "custom_tool_call" => {
            call(&json!({ToolInput::TEXT_KEY: item.get("input").text()?.unwrap_or_default()}))?;
        }
        "function_call_output" | "custom_tool_call_output" => {
            history.tool_result(call_id, read::tool_output(&item.get("output"))?);
        }
        "message" => add_message(item, history)?,
        "reasoning" => match reasoning(item)? {
            thought if thought.is_empty() => {}
            thought => history.assistant(&thought, String::new(), Vec::new()),
        },
        "additional_tools" => tools.add_later(&item.get("tools"))?,
        kind if is_vendors(kind) => read::drop_item(kind),
        _ => return Err(item.get("type").expected("a message, a call, its output or reasoning")),
    }
    Ok(())
}

/// Such as `web_search_call` and `mcp_list_tools`.
fn is_vendors(kind: &str) -> bool {
    let has_prefix =
        ["mcp_", "tool_search_", "program"].iter().any(|start| kind.starts_with(start));
    has_prefix || kind.ends_with("_call") || kind.ends_with("_call_output")
}

fn add_message(message: &Field, history: &mut History) -> Result<(), ApiError> {
    let (role, content) = (message.get("role"), message.get("content"));
    match role.text()? {
        Some("system" | "developer") => history.system(read::content(&content)?),
        Some("user") => history.user(read::content(content.require("a string or parts")?)?),
        Some("assistant") => history.assistant("", read::content(&content)?, Vec::new()),
        _ => return Err(role.expected("system, developer, user or assistant")),
    }
    Ok(())
}

/// Another server's item may have only a summary.
fn reasoning(item: &Field) -> Result<String, ApiError> {
    if let Some(signed) = item.get("encrypted_content").text()?.and_then(signature::restore) {
        return Ok(signed);
    }
    let visible = item.get(if item.get("content").is_used() { "content" } else { "summary" });
    read::join_parts(&visible, |part| Ok(part.get("text").or(*part).required_text()?.into()))
}

/// An item as `input_items` lists it: with an id and a type, and a message's content in parts.
fn in_full(item: &Value) -> Value {
    let mut item = match item {
        Value::String(text) => json!({"role": "user", "content": text}),
        item => item.clone(),
    };
    item["type"] = kind(&item).into();
    let is_message = item["type"] == "message";
    if !item["id"].is_string() {
        item["id"] = new_id(if is_message { "msg_" } else { "item_" }).into();
    }
    if item["status"].is_null() {
        item["status"] = "completed".into();
    }
    if let Some(text) = item["content"].as_str().filter(|_| is_message) {
        item["content"] = match item["role"].as_str() {
            Some("assistant") => json!([{"type": "output_text", "text": text, "annotations": []}]),
            _ => json!([{"type": "input_text", "text": text}]),
        };
    }
    item
}
