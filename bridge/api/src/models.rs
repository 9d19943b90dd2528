//! The room's one model, as each vendor lists models.

use std::time::SystemTime;

use pooled_protocol::view::ModelView;
use serde_json::{Value, json};

use crate::error::Vendor;
use crate::text::{unix_seconds, without_nulls};

/// The model as one caller has it.
pub struct Offer {
    pub model: ModelView,
    pub window: Option<u32>,
    pub most_output: u32,
}

pub fn public_id(model: &ModelView) -> String {
    format!("pooled/{}", model.id)
}

pub fn list(offer: Option<&Offer>, vendor: Vendor, created: SystemTime) -> Value {
    let data = Vec::from_iter(offer.map(|offer| entry(offer, vendor, created)));
    let id = offer.map(|offer| public_id(&offer.model));
    match vendor {
        Vendor::OpenAi => json!({"object": "list", "data": data}),
        Vendor::Anthropic => {
            json!({"data": data, "has_more": false, "first_id": id, "last_id": id})
        }
    }
}

pub fn entry(offer: &Offer, vendor: Vendor, created: SystemTime) -> Value {
    let Offer { model, window, most_output } = offer;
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
            "max_input_tokens": window,
            "max_tokens": window.map(|window| window.min(*most_output)),
        }),
    };
    // The names under which clients of vLLM and OpenRouter look for the context.
    entry["max_model_len"] = json!(window);
    entry["context_length"] = json!(window);
    without_nulls(entry)
}
