//! What Chat Completions and Responses spell alike.

use pooled_protocol::event::{Logprob, TokenLogprobs};
use pooled_protocol::limits::{MAX_CALLS, MAX_TOP_LOGPROBS};
use serde_json::{Value, json};

use crate::error::ApiError;
use crate::read::{Choosing, Field};

/// OpenAI's stand-in for a probability of 0, since JSON has no infinity.
const LEAST_LOGPROB: f32 = -9999.0;

/// `subset` holds `mode` and `tools` for `allowed_tools`. `names` reads a reference to a tool.
pub fn tool_choice(
    choice: &Field,
    subset: &Field,
    mut names: impl FnMut(&Field) -> Result<Vec<String>, ApiError>,
) -> Result<Choosing, ApiError> {
    Ok(match (choice.value.as_str(), choice.value["type"].as_str()) {
        _ if !choice.is_set() => Choosing::Free,
        (Some("auto"), _) => Choosing::Free,
        (Some("none"), _) => Choosing::None,
        (Some("required"), _) => Choosing::Required,
        (_, Some("allowed_tools")) => {
            subset.require_object()?;
            let required = match subset.get("mode").text()? {
                None | Some("auto") => false,
                Some("required") => true,
                Some(_) => return Err(subset.get("mode").expected("auto or required")),
            };
            let tools = subset.get("tools");
            let allowed: Result<Vec<_>, _> = tools.items()?.map(|tool| names(&tool)).collect();
            Choosing::Subset { names: allowed?.concat(), required }
        }
        (_, Some(_)) => Choosing::Subset { names: names(choice)?, required: true },
        _ => return Err(choice.expected("auto, none, required, a tool or allowed_tools")),
    })
}

pub fn max_calls(body: &Field) -> Result<u8, ApiError> {
    Ok(if body.get("parallel_tool_calls").flag()? == Some(false) { 1 } else { MAX_CALLS })
}

/// Asking for alternatives is asking for logprobs, unless `wanted` says otherwise.
pub fn top_logprobs(body: &Field, wanted: Option<bool>) -> Result<Option<u8>, ApiError> {
    let top = body.get("top_logprobs").integer(0, MAX_TOP_LOGPROBS.into())?.unwrap_or(0) as u8;
    Ok(wanted.unwrap_or(top > 0).then_some(top))
}

pub fn logprobs<'a>(tokens: impl IntoIterator<Item = &'a TokenLogprobs>) -> Value {
    let entries = tokens.into_iter().map(|token| {
        let mut entry = logprob(&token.chosen);
        entry["top_logprobs"] = token.top.iter().map(logprob).collect();
        entry
    });
    entries.collect()
}

fn logprob(Logprob { bytes, logprob }: &Logprob) -> Value {
    let token = String::from_utf8_lossy(bytes);
    json!({"token": token, "logprob": logprob.max(LEAST_LOGPROB), "bytes": bytes})
}
