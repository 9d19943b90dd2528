//! The room's one model, as each vendor lists models.

use std::time::SystemTime;

use pooled_protocol::limits::MAX_ANSWER_TOKENS;
use pooled_protocol::view::ModelView;
use serde_json::{Value, json};

use crate::error::Vendor;
use crate::text::unix_seconds;

pub fn public_id(model: &ModelView) -> String {
    format!("pooled/{}", model.id)
}

pub fn list(model: Option<&ModelView>, vendor: Vendor, created: SystemTime) -> Value {
    let data = Vec::from_iter(model.map(|model| entry(model, vendor, created)));
    let id = model.map(public_id);
    match vendor {
        Vendor::OpenAi => json!({"object": "list", "data": data}),
        Vendor::Anthropic => {
            json!({"data": data, "has_more": false, "first_id": id, "last_id": id})
        }
    }
}

pub fn entry(model: &ModelView, vendor: Vendor, created: SystemTime) -> Value {
    let mut entry = match vendor {
        Vendor::OpenAi => json!({
            "id": public_id(model),
            "object": "model",
            "created": unix_seconds(created),
            "owned_by": "pooled",
        }),
        Vendor::Anthropic => json!({
            "type": "model",
            "id": public_id(model),
            "display_name": model.id,
            "created_at": humantime::format_rfc3339_seconds(created).to_string(),
            "max_input_tokens": model.context,
            "max_tokens": model.context.map(|context| context.min(MAX_ANSWER_TOKENS)),
        }),
    };
    // The names under which clients of vLLM and OpenRouter look for the context.
    entry["max_model_len"] = json!(model.context);
    entry["context_length"] = json!(model.context);
    entry
}
