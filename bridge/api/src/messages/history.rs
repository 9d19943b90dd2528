//! The system prompt and the content blocks of a Messages request.

use std::collections::HashSet;

use super::tools::Tools;
use crate::error::ApiError;
use crate::read::{self, Field, History};
use crate::signature;

/// Claude Code changes the rest of it with each conversation, which would defeat the prefix cache.
const BILLING_HEADER: &str = "x-anthropic-billing-header:";

struct Reader<'a> {
    history: History,
    tools: &'a mut Tools,
    /// The ids of past calls that were dropped with their tool.
    dropped_calls: HashSet<String>,
}

pub fn history(body: &Field, tools: &mut Tools) -> Result<History, ApiError> {
    let mut reader = Reader { history: History::default(), tools, dropped_calls: HashSet::new() };
    reader.system(&body.get("system"))?;
    for message in body.get("messages").items()? {
        message.require_object()?;
        let (role, content) = (message.get("role"), message.get("content"));
        match role.text()? {
            Some("system" | "developer") => reader.system(&content)?,
            Some("user") => reader.user(&content)?,
            Some("assistant") => reader.assistant(&content)?,
            _ => return Err(role.expected("user, assistant or system")),
        }
    }
    Ok(reader.history)
}

impl Reader<'_> {
    fn system(&mut self, content: &Field) -> Result<(), ApiError> {
        let text = read::join_parts(content, |block| {
            let text = self.block(block, read::part)?;
            Ok(match text.split_once('\n') {
                _ if !text.starts_with(BILLING_HEADER) => text,
                // A proxy has joined the blocks.
                Some((_, rest)) if content.value.is_string() => rest.trim_start().into(),
                _ => String::new(),
            })
        })?;
        self.history.system(text);
        Ok(())
    }

    /// Results go before the message's text, next to their calls.
    fn user(&mut self, content: &Field) -> Result<(), ApiError> {
        content.require("a string or blocks")?;
        let mut has_results = false;
        let text = read::join_parts(content, |block| {
            if block.value["type"] != "tool_result" {
                return self.block(block, read::part);
            }
            has_results |= self.tool_result(block)?;
            Ok(String::new())
        })?;
        if !(has_results && text.is_empty()) {
            self.history.user(text);
        }
        Ok(())
    }

    /// False for one that is dropped.
    fn tool_result(&mut self, block: &Field) -> Result<bool, ApiError> {
        let id = block.get("tool_use_id").text()?.unwrap_or_default();
        if self.dropped_calls.contains(id) {
            return Ok(false);
        }
        let output = block.get("content");
        let reader = read::output_reader(&output);
        let mut text = read::join_parts(&output, |part| self.block(part, reader))?;
        if block.get("is_error").flag()? == Some(true) {
            text.insert_str(0, "Error: ");
        }
        self.history.tool_result(id, text);
        Ok(true)
    }

    fn assistant(&mut self, content: &Field) -> Result<(), ApiError> {
        let (mut thoughts, mut calls) = (Vec::new(), Vec::new());
        let text = read::join_parts(content, |block| {
            match block.value["type"].as_str() {
                Some("thinking") => thoughts.push(thinking(block)?),
                Some("redacted_thinking") => {}
                Some("tool_use") => {
                    let id = block.get("id").text()?.unwrap_or_default();
                    match block.get("name").required_text()? {
                        name if self.tools.is_dropped(name) => {
                            _ = self.dropped_calls.insert(id.into())
                        }
                        name => calls.push(read::past_call(id, name, &block.value["input"])),
                    }
                }
                _ => return self.block(block, read::part),
            }
            Ok(String::new())
        })?;
        let thought = thoughts.join("\n\n");
        if !(thought.is_empty() && text.is_empty() && calls.is_empty()) {
            self.history.assistant(&thought, text, calls);
        }
        Ok(())
    }

    /// A block that may stand anywhere.
    fn block(
        &mut self,
        block: &Field,
        ordinary: fn(&Field) -> Result<String, ApiError>,
    ) -> Result<String, ApiError> {
        match block.value["type"].as_str() {
            Some("tool_reference") => Ok(self.tools.refer(block.get("tool_name").required_text()?)),
            Some("tool_addition") => self.tools.add(&block.get("tool")),
            Some("tool_removal") => self.tools.remove(&block.get("tool")),
            Some(kind) if is_vendors(kind) => {
                read::drop_item(kind);
                Ok(String::new())
            }
            _ => ordinary(block),
        }
    }
}

/// Such as `server_tool_use` and `web_search_tool_result`.
fn is_vendors(kind: &str) -> bool {
    kind.starts_with("mcp_") || kind.ends_with("_tool_use") || kind.ends_with("_tool_result")
}

fn thinking(block: &Field) -> Result<String, ApiError> {
    let visible = block.get("thinking").text()?.unwrap_or_default();
    let signed = block.get("signature").text()?.and_then(signature::restore);
    Ok(signed.unwrap_or_else(|| visible.into()))
}
