//! What `/v1/models` says: which server it is, its model and its context.

use pooled_protocol::options::ModelName;
use pooled_protocol::problem::{Code, Problem};
use serde_json::Value;

use crate::fault::Fault;
use crate::figure;

/// Models that a refusal names.
const MAX_NAMED: usize = 12;

#[derive(Clone, PartialEq)]
pub struct Listing {
    pub kind: Kind,
    /// As the server spells it, which may be a path.
    pub model: String,
    pub context: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Llama,
    Vllm,
    Sglang,
    /// It is sent only what OpenAI documents.
    Other,
}

impl Listing {
    /// A choice that cannot be made is a `BadOption`.
    pub fn choose(list: &Value, wanted: Option<&str>) -> Result<Self, Problem> {
        let cards = list["data"].as_array().ok_or_else(|| crate::of_listing(Fault::Foreign))?;
        let all: Vec<_> = cards.iter().filter_map(|card| Self::of(card, cards)).collect();
        let named = |name: &str, spell: fn(&Self) -> String| -> Vec<_> {
            all.iter().filter(|listing| spell(listing) == name).collect()
        };
        let mut found = match wanted.map(str::trim) {
            Some(name) => named(name, |listing| listing.model.clone()),
            None => all.iter().collect(),
        };
        if let (true, Some(name)) = (found.is_empty(), wanted) {
            found = named(name.trim(), Self::public_name);
        }
        let names: Vec<_> = all.iter().take(MAX_NAMED).map(Self::public_name).collect();
        let rest = match (&found[..], wanted) {
            ([one], _) => return Ok((*one).clone()),
            _ if all.is_empty() => return Err(Fault::Loading.into()),
            ([], _) => "has no such model",
            _ => "has several models",
        };
        let more = if all.len() > MAX_NAMED { " and more" } else { "" };
        let message = format!(
            "The upstream server {rest}: name one with --upstream-model. It has {}{more}.",
            names.join(", ")
        );
        Err(Problem::new(Code::BadOption, message))
    }

    /// It reveals none of the server's folders.
    pub fn public_name(&self) -> String {
        ModelName::Path(self.model.replace(char::is_control, "")).id()
    }

    fn of(card: &Value, cards: &[Value]) -> Option<Self> {
        let kind = match card["owned_by"].as_str() {
            Some("llamacpp") => Kind::Llama,
            Some("vllm") => Kind::Vllm,
            Some("sglang") => Kind::Sglang,
            _ => Kind::Other,
        };
        // A LoRA adapter has its parent's context.
        let parent = cards.iter().find(|other| other["id"] == card["parent"]);
        let context = [card].into_iter().chain(parent).find_map(|card| {
            let fields = [&card["max_model_len"], &card["context_length"], &card["meta"]["n_ctx"]];
            fields.into_iter().filter_map(figure).find(|&tokens| tokens > 0)
        });
        Some(Self { kind, model: card["id"].as_str()?.into(), context })
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Llama => "llama-server",
            Self::Vllm => "vLLM",
            Self::Sglang => "SGLang",
            Self::Other => "an upstream server",
        }
    }
}
