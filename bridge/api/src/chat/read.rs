//! From a Chat Completions body to the neutral request.

use pooled_protocol::limits::MAX_CHOICES;
use pooled_protocol::request::{Call, Reasoning, Request, Tool};

use super::write::ChatWriter;
use crate::error::ApiError;
use crate::openai;
use crate::pipeline::Job;
use crate::read::{self, Field, History, Toolbox};
use crate::text::new_id;

pub fn read(body: &Field) -> Result<Job<ChatWriter>, ApiError> {
    refuse_unserved(body)?;
    let (format, limit) = (body.get("response_format"), body.get("max_completion_tokens"));
    let mut request = Request {
        max_calls: openai::max_calls(body)?,
        format: read::format(&format, &format.get("json_schema"))?,
        reasoning: reasoning(body)?,
        sampling: read::sampling(body)?,
        max_tokens: read::max_tokens(&limit.or(body.get("max_tokens")), 1)?,
        stops: read::stops(&body.get("stop"))?,
        choices: body.get("n").integer(1, MAX_CHOICES.into())?.unwrap_or(1) as u8,
        logprobs: openai::top_logprobs(body, body.get("logprobs").flag()?)?,
        ..history(&body.get("messages"))?.into_request(&body.get("messages"))?
    };
    let choice = body.get("tool_choice");
    let choosing = openai::tool_choice(&choice, &choice.get("allowed_tools"), chosen_names)?;
    choosing.offer(tools(body)?, &choice, &mut request)?;
    let writer = ChatWriter {
        id: new_id("chatcmpl-"),
        named_tool: choice.value["type"] == "function",
        logprobs: request.logprobs.is_some(),
        stream_usage: body.get("stream_options").get("include_usage").flag()?.unwrap_or(false),
        opened: 0,
    };
    Job::new(body, request, writer)
}

const OLD_FUNCTIONS: &str = "is the old form of tools: use `tools`, `tool_calls` and role \"tool\"";
const NO_AUDIO: &str = "asks for audio, and the model knows only text: leave it out";

/// Looks at the body or at one message.
fn refuse_unserved(object: &Field) -> Result<(), ApiError> {
    let unserved =
        [("functions", OLD_FUNCTIONS), ("function_call", OLD_FUNCTIONS), ("audio", NO_AUDIO)];
    if let Some((key, why)) = unserved.into_iter().find(|(key, _)| object.get(key).is_used()) {
        return Err(object.get(key).error(why));
    }
    let modalities = object.get("modalities");
    let audio = modalities.one_or_many().into_iter().find(|modality| modality.value == "audio");
    audio.map_or(Ok(()), |audio| Err(audio.error(NO_AUDIO)))
}

fn history(messages: &Field) -> Result<History, ApiError> {
    let mut history = History::default();
    for message in messages.items()? {
        add_message(&message, &mut history)?;
    }
    history.refuse_prefill(messages)?;
    Ok(history)
}

fn add_message(message: &Field, history: &mut History) -> Result<(), ApiError> {
    message.require_object()?;
    refuse_unserved(message)?;
    let (role, content) = (message.get("role"), message.get("content"));
    match role.text()? {
        Some("system" | "developer") => history.system(read::content(&content)?),
        Some("user") => history.user(read::content(content.require("a string or parts")?)?),
        Some("assistant") => {
            // Clients of vLLM and OpenRouter send it back under the shorter name.
            let alias = message.value["reasoning"].as_str();
            let reasoning = message.get("reasoning_content").text()?.or(alias).unwrap_or_default();
            let text = read::content(&content.or(message.get("refusal")))?;
            history.assistant(reasoning, text, past_calls(&message.get("tool_calls"))?);
        }
        Some("tool") => {
            let id = message.get("tool_call_id").text()?.unwrap_or_default();
            history.tool_result(id, read::tool_output(&content)?);
        }
        Some("function") => return Err(role.error(OLD_FUNCTIONS)),
        _ => return Err(role.expected("system, developer, user, assistant or tool")),
    }
    Ok(())
}

fn past_calls(calls: &Field) -> Result<Vec<Call>, ApiError> {
    let mut past = Vec::new();
    for call in calls.items()? {
        if is_function(&call)? {
            let (id, function) = (call.get("id").text()?.unwrap_or_default(), call.get("function"));
            let name = function.get("name").required_text()?;
            past.push(read::past_call(id, name, function.get("arguments").value));
        }
    }
    Ok(past)
}

fn tools(body: &Field) -> Result<Vec<Tool>, ApiError> {
    if body.get("web_search_options").is_set() {
        read::drop_tool("web_search");
    }
    let mut toolbox = Toolbox::default();
    for tool in body.get("tools").items()? {
        if is_function(&tool)? {
            let function = tool.get("function");
            toolbox.declare(read::function(&function, "parameters")?, &function)?;
        }
    }
    Ok(toolbox.tools)
}

/// For a tool, a call of one or a reference to one. A vendor's own is dropped.
fn is_function(tool: &Field) -> Result<bool, ApiError> {
    tool.require_object()?;
    match tool.get("type").text()? {
        None | Some("function") => Ok(true),
        Some("custom") => Err(tool.get("type").expected("\"function\"")),
        Some(kind) => {
            read::drop_tool(kind);
            Ok(false)
        }
    }
}

fn chosen_names(tool: &Field) -> Result<Vec<String>, ApiError> {
    if !is_function(tool)? {
        return Ok(Vec::new());
    }
    Ok(vec![tool.get("function").get("name").required_text()?.into()])
}

fn reasoning(body: &Field) -> Result<Option<Reasoning>, ApiError> {
    let effort = body.get("reasoning_effort");
    if effort.is_set() {
        return read::effort(&effort);
    }
    let enabled = body.get("chat_template_kwargs").get("enable_thinking").flag()?;
    Ok((enabled == Some(true)).then(Reasoning::default))
}
