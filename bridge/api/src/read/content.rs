//! A message's content, a string or a list of parts, as the text that the model will see.

use serde_json::Value;

use super::Field;
use super::history::append;
use crate::error::ApiError;
use crate::text::warn_once;

pub fn content(field: &Field) -> Result<String, ApiError> {
    join_parts(field, part)
}

pub fn tool_output(field: &Field) -> Result<String, ApiError> {
    join_parts(field, output_reader(field))
}

/// A part that reads as no text leaves no trace.
pub fn join_parts(
    field: &Field,
    mut read: impl FnMut(&Field) -> Result<String, ApiError>,
) -> Result<String, ApiError> {
    let mut joined = String::new();
    for part in field.one_or_many() {
        append(&mut joined, "\n", read(&part)?);
    }
    Ok(joined)
}

pub fn part(part: &Field) -> Result<String, ApiError> {
    known_part(part)?.ok_or_else(|| match part.value {
        Value::Object(_) => part.get("type").expected("\"text\", an image or a file"),
        _ => part.expected("a string or a content part"),
    })
}

/// Reads the parts of a tool's `output`. It refuses none: a client replays its history, so one
/// refusal would end the conversation.
pub fn output_reader(output: &Field) -> fn(&Field) -> Result<String, ApiError> {
    if output.value.is_array() {
        listed_output
    } else {
        |part| Ok(known_output(part).unwrap_or_else(|| part.value.to_string()))
    }
}

/// In a list, an unknown `type` marks a part such as audio.
fn listed_output(part: &Field) -> Result<String, ApiError> {
    Ok(known_output(part).unwrap_or_else(|| match part.value["type"].as_str() {
        Some(_) if known_part(part).is_ok() => note("content"),
        _ => part.value.to_string(),
    }))
}

/// None for a tool's own data, which may well have a `text` among its keys.
fn known_output(part: &Field) -> Option<String> {
    let has_more = part.value.as_object().is_some_and(|object| object.len() > 1);
    if has_more && !part.value["type"].is_string() { None } else { known_part(part).ok()? }
}

/// The vendors' names for parts do not clash, so every API takes them all.
fn known_part(part: &Field) -> Result<Option<String>, ApiError> {
    if let Some(text) = part.value.as_str() {
        return Ok(Some(text.into()));
    }
    let text_in = |key| Ok::<_, ApiError>(part.get(key).required_text()?.to_owned());
    Ok(match part.value["type"].as_str() {
        Some("text" | "input_text" | "output_text") => Some(text_in("text")?),
        None if part.value["text"].is_string() => Some(text_in("text")?),
        Some("refusal") => Some(text_in("refusal")?),
        Some("image_url" | "input_image" | "image") => Some(note("image")),
        Some("file" | "input_file" | "document") => Some(note("file")),
        _ => None,
    })
}

/// Stands in for what the model cannot take. No URL is fetched.
fn note(kind: &str) -> String {
    let note = format!("[{kind} not shown: text-only model]");
    warn_once(&format!("Part of a request is not text, and reaches the model as {note}."));
    note
}
