//! Sampling, limits, reasoning and the answer's format. `Request::check` judges most ranges.

use pooled_protocol::limits::{DEFAULT_ANSWER_TOKENS, MAX_ANSWER_TOKENS};
use pooled_protocol::request::{Effort, Format, Reasoning, Sampling, Schema};

use super::Field;
use crate::error::ApiError;

/// These fields have the same names in every API.
pub fn sampling(body: &Field) -> Result<Sampling, ApiError> {
    let top_k = body.get("top_k").integer(-1, i128::MAX)?;
    let seed = body.get("seed").integer(i64::MIN.into(), u64::MAX.into())?;
    Ok(Sampling {
        temperature: body.get("temperature").number()?,
        top_k: top_k.map(|k| k.clamp(0, u32::MAX.into()) as u32),
        top_p: body.get("top_p").number()?,
        min_p: body.get("min_p").number()?,
        seed: seed.map(|seed| seed as u64),
        presence_penalty: body.get("presence_penalty").number()?,
        frequency_penalty: body.get("frequency_penalty").number()?,
        repeat_penalty: body.get("repeat_penalty").or(body.get("repetition_penalty")).number()?,
        logit_bias: logit_bias(&body.get("logit_bias"))?,
    })
}

fn logit_bias(field: &Field) -> Result<Vec<(u32, f32)>, ApiError> {
    let mut biases = Vec::new();
    for key in field.object()?.into_iter().flat_map(|object| object.keys()) {
        let token = key.parse().map_err(|_| field.error("must have token ids as its keys"))?;
        biases.extend(field.get(key).number()?.map(|bias| (token, bias)));
    }
    Ok(biases)
}

/// A limit above ours is capped, not refused: clients ask for what their usual model allows.
pub fn max_tokens(field: &Field, least: u8) -> Result<u32, ApiError> {
    let asked = field.integer(least.into(), i128::MAX)?;
    Ok(asked.map_or(DEFAULT_ANSWER_TOKENS, |tokens| tokens.min(MAX_ANSWER_TOKENS.into()) as u32))
}

pub fn stops(field: &Field) -> Result<Vec<String>, ApiError> {
    field.one_or_many().iter().map(|stop| Ok(stop.required_text()?.into())).collect()
}

pub fn effort(field: &Field) -> Result<Option<Reasoning>, ApiError> {
    let effort = match field.text()? {
        None | Some("none" | "minimal") => return Ok(None),
        Some("low") => Effort::Low,
        Some("medium") => Effort::Medium,
        Some("high" | "xhigh" | "max") => Effort::High,
        Some(_) => return Err(field.expected("none, minimal, low, medium, high, xhigh or max")),
    };
    Ok(Some(Reasoning { effort: Some(effort), budget: None }))
}

/// `details` holds `schema` and `strict`; in some APIs it is `format` itself.
pub fn format(format: &Field, details: &Field) -> Result<Format, ApiError> {
    if format.object()?.is_none_or(|format| format.is_empty()) {
        return Ok(Format::Text);
    }
    match format.get("type").text()? {
        Some("text") => Ok(Format::Text),
        Some("json_object") => Ok(Format::JsonObject),
        Some("json_schema") => {
            Ok(Format::JsonSchema(schema(&details.get("schema"), &details.get("strict"))?))
        }
        _ => Err(format.get("type").expected("text, json_object or json_schema")),
    }
}

/// Keys keep their order, since the model writes properties in that order.
pub(super) fn schema(json: &Field, strict: &Field) -> Result<Schema, ApiError> {
    json.require_object()?;
    Ok(Schema { json: json.value.to_string(), strict: strict.flag()?.unwrap_or(false) })
}
