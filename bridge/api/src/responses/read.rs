//! From a Responses body to the neutral request.

use pooled_protocol::request::Request;
use serde_json::{Value, json};

use super::input::Input;
use super::items::Items;
use super::store::Shelf;
use super::tools::{Callees, Tools};
use super::write::ResponsesWriter;
use crate::error::ApiError;
use crate::openai;
use crate::pipeline::Job;
use crate::read::{self, Field, History};

const MAX_TOOL_CALLS: i128 = 128;

pub fn read(body: &Field, shelf: Shelf) -> Result<Job<ResponsesWriter>, ApiError> {
    let input = body.get("input");
    let input = Input::gather(&input, &body.get("previous_response_id"), &shelf)?;
    let (request, callees) = request(body, &input)?;
    let items = Items { callees, encrypts: includes(body, "reasoning.encrypted_content")? };
    let stores = body.get("store").flag()?.unwrap_or(true);
    let keeping = stores.then(|| (shelf, input.into_items()));
    Job::new(body, request, ResponsesWriter::new(settings(body), items, keeping))
}

pub fn read_prompt(body: &Field, shelf: Shelf) -> Result<Request, ApiError> {
    let input = body.get("input");
    Ok(request(body, &Input::gather(&input, &body.get("previous_response_id"), &shelf)?)?.0)
}

fn request(body: &Field, input: &Input) -> Result<(Request, Callees), ApiError> {
    refuse_unserved(body)?;
    let (mut history, mut tools) = (History::default(), Tools::read(&body.get("tools"))?);
    history.system(read::content(&body.get("instructions"))?);
    input.add_to(&mut history, &mut tools)?;
    history.refuse_prefill(&body.get("input"))?;

    let (text, reasoning) = (body.get("text"), body.get("reasoning"));
    text.object()?;
    reasoning.object()?;
    let most_calls = body.get("max_tool_calls").integer(1, MAX_TOOL_CALLS)?;
    let logprobs = includes(body, "message.output_text.logprobs")?.then_some(true);
    let mut request = Request {
        max_calls: openai::max_calls(body)?.min(most_calls.unwrap_or(MAX_TOOL_CALLS) as u8),
        format: read::format(&text.get("format"), &text.get("format"))?,
        reasoning: read::effort(&reasoning.get("effort"))?,
        sampling: read::sampling(body)?,
        max_tokens: read::max_tokens(&body.get("max_output_tokens"), 1)?,
        logprobs: openai::top_logprobs(body, logprobs)?,
        ..history.into_request(&body.get("input"))?
    };
    let callees = tools.offer(&body.get("tool_choice"), &mut request)?;
    Ok((request, callees))
}

fn refuse_unserved(body: &Field) -> Result<(), ApiError> {
    let refuse = |key, remedy| Err(body.get(key).error(format!("is not served here: {remedy}")));
    if body.get("background").flag()? == Some(true) {
        refuse("background", "use `stream`")
    } else if body.get("conversation").is_set() {
        refuse("conversation", "use `previous_response_id`")
    } else if body.get("prompt").is_set() {
        refuse("prompt", "use `instructions` and `input`")
    } else {
        Ok(())
    }
}

fn includes(body: &Field, extra: &str) -> Result<bool, ApiError> {
    Ok(body.get("include").items()?.any(|item| item.value == extra))
}

/// What a response repeats of its request.
fn settings(body: &Field) -> Value {
    let mut settings = json!({
        "instructions": null,
        "tools": [],
        "tool_choice": "auto",
        "parallel_tool_calls": true,
        "temperature": null,
        "top_p": null,
        "metadata": {},
        "max_output_tokens": null,
        "max_tool_calls": null,
        "previous_response_id": null,
        "reasoning": null,
        "text": {"format": {"type": "text"}},
        "top_logprobs": 0,
        "store": true,
    });
    for (key, setting) in settings.as_object_mut().into_iter().flatten() {
        if body.get(key).is_set() {
            setting.clone_from(&body.value[key]);
        }
    }
    settings
}
