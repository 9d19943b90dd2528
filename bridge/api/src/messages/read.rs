//! From a Messages body to the neutral request.

use pooled_protocol::limits::MAX_CALLS;
use pooled_protocol::request::{Format, Reasoning, Request, Sampling, ToolChoice};

use super::history::history;
use super::tools::Tools;
use super::write::MessagesWriter;
use crate::error::ApiError;
use crate::pipeline::Job;
use crate::read::{self, Choosing, Field};

pub fn read(body: &Field) -> Result<Job<MessagesWriter>, ApiError> {
    let (request, limit) = (read_prompt(body)?, body.get("max_tokens"));
    limit.require("the most tokens that the answer may have")?;
    let request = Request { max_tokens: read::max_tokens(&limit, 0)?, ..request };
    let shows_thinking = body.get("thinking").get("display").text()? != Some("omitted");
    Job::new(body, request, MessagesWriter::new(shows_thinking))
}

/// All but the token limit, which counting does without.
pub fn read_prompt(body: &Field) -> Result<Request, ApiError> {
    let mut tools = Tools::read(body)?;
    let history = history(body, &mut tools)?;
    let is_prefilled = history.ends_with_assistant();
    let (choice, config) = (body.get("tool_choice"), body.get("output_config"));
    let format = config.get("format").or(body.get("output_format"));
    let one_call = choice.get("disable_parallel_tool_use").flag()? == Some(true);
    let mut request = Request {
        max_calls: if one_call { 1 } else { MAX_CALLS },
        format: read::format(&format, &format)?,
        reasoning: thinking(body)?.filter(|_| !is_prefilled),
        sampling: sampling(body)?,
        stops: read::stops(&body.get("stop_sequences"))?,
        ..history.into_request(&body.get("messages"))?
    };
    let choosing = tool_choice(&choice)?;
    let tools = tools.callable(&choosing);
    choosing.offer(tools, &choice, &mut request)?;
    let is_forced = matches!(request.tool_choice, ToolChoice::Required(_));
    if is_prefilled && (is_forced || request.format != Format::Text) {
        let complaint = "ends with the assistant, which cannot go with a format or a forced call: \
                         leave one of them out";
        return Err(body.get("messages").error(complaint));
    }
    Ok(request)
}

fn tool_choice(choice: &Field) -> Result<Choosing, ApiError> {
    if choice.object()?.is_none() {
        return Ok(Choosing::Free);
    }
    Ok(match choice.get("type").text()? {
        Some("auto") => Choosing::Free,
        Some("none") => Choosing::None,
        Some("any") => Choosing::Required,
        Some("tool") => {
            let names = vec![choice.get("name").required_text()?.into()];
            Choosing::Subset { names, required: true }
        }
        _ => return Err(choice.get("type").expected("auto, any, tool or none")),
    })
}

/// An effort alone turns nothing on: Claude Code sends one with every request.
fn thinking(body: &Field) -> Result<Option<Reasoning>, ApiError> {
    let (thinking, config) = (body.get("thinking"), body.get("output_config"));
    thinking.object()?;
    let effort = config.get("effort");
    let reasoning =
        if effort.is_set() { read::effort(&effort)? } else { Some(Reasoning::default()) };
    let budget = match thinking.get("type").text()? {
        Some("enabled") => thinking.get("budget_tokens").integer(0, u32::MAX.into())?,
        Some("adaptive") => None,
        _ => return Ok(None),
    };
    Ok(reasoning.map(|reasoning| Reasoning { budget: budget.map(|n| n as u32), ..reasoning }))
}

fn sampling(body: &Field) -> Result<Sampling, ApiError> {
    let sampling = read::sampling(body)?;
    if sampling.temperature.is_some_and(|temperature| !(0.0..=1.0).contains(&temperature)) {
        return Err(body.get("temperature").expected("from 0 to 1"));
    }
    Ok(sampling)
}
