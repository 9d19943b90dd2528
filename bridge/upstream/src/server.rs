//! What a server can do, found by asking it.

use pooled_protocol::view::ModelView;
use serde_json::{Value, json};

use crate::client::{COMPLETIONS, Client};
use crate::count::Counter;
use crate::fault::Fault;
use crate::figure;
use crate::listing::{Kind, Listing};
use crate::shield::Shield;

pub struct Server {
    pub listing: Listing,
    pub context: Option<u32>,
    /// `None` where it cannot count a conversation.
    pub counter: Option<Counter>,
    /// Whether it shows tools to the model, and reads the calls.
    pub knows_tools: bool,
    /// The field that takes a reasoning budget.
    pub budget_field: Option<&'static str>,
    pub shield: Shield,
    /// Answers that it writes at once.
    slots: Option<u32>,
}

impl Server {
    pub async fn examine(client: &Client, listing: Listing) -> Result<Self, Fault> {
        let hello = |more: Value| {
            let messages = json!([{"role": "user", "content": "Hello"}]);
            let mut body = json!({"model": listing.model, "messages": messages});
            crate::extend(&mut body, more);
            body
        };
        let function = json!({"name": "wave", "description": "Waves.", "parameters": {"type": "object", "properties": {}}});
        let tools = json!([{"type": "function", "function": function}]);
        let accepts = async |mut more: Value| {
            more["max_tokens"] = json!(1);
            Ok::<_, Fault>(unless_refused(client.post(COMPLETIONS, &hello(more)).await)?.is_some())
        };
        let about = async |path| {
            Ok::<_, Fault>(unless_refused(client.get(path).await)?.unwrap_or_default())
        };

        let mut props = Value::Null;
        let (reads_calls, budget_field) = match listing.kind {
            Kind::Llama => {
                let model = url::form_urlencoded::byte_serialize(listing.model.as_bytes());
                let path = format!("props?model={}", String::from_iter(model));
                props = unless_refused(client.get(&path).await)?.unwrap_or_default();
                (true, Some("thinking_budget_tokens"))
            }
            // It refuses either without the flag for its parser.
            Kind::Vllm => (
                accepts(json!({"tools": tools, "tool_choice": "auto"})).await?,
                accepts(json!({"thinking_token_budget": 1}))
                    .await?
                    .then_some("thinking_token_budget"),
            ),
            Kind::Sglang => {
                (about("model_info").await?.get("tool_call_parser") != Some(&Value::Null), None)
            }
            Kind::Other => (true, None),
        };

        let counter = Counter::of(listing.kind);
        let count = async |more| match &counter {
            Some(counter) => unless_refused(counter.count(client, &hello(more)).await),
            None => Ok(None),
        };
        let plain = count(json!({})).await?;
        // A template that knows no tools drops them without a word.
        let shows_tools = plain.is_none() || count(json!({"tools": tools})).await? > plain;
        let ends = ["bos_token", "eos_token"].map(|end| props[end].as_str());
        let of_a_slot = figure(&props["default_generation_settings"]["n_ctx"]).filter(|&n| n > 0);
        Ok(Self {
            context: of_a_slot.or(listing.context),
            counter: counter.filter(|_| plain.is_some()),
            knows_tools: reads_calls && shows_tools,
            budget_field,
            shield: Shield::new(ends.into_iter().flatten()),
            slots: figure(&props["total_slots"]),
            listing,
        })
    }

    pub fn kind(&self) -> Kind {
        self.listing.kind
    }

    /// Whether `cache_salt` keeps one asker's cached prefixes from another's.
    pub fn salts_its_cache(&self) -> bool {
        matches!(self.kind(), Kind::Vllm | Kind::Sglang)
    }

    pub fn view(&self, parallel: u32) -> ModelView {
        let few_slots = self.slots.filter(|&slots| slots < parallel);
        let notices = [
            self.context.is_none().then(|| "The server reports no context.".into()),
            self.counter
                .is_none()
                .then(|| "The server cannot count, so prompts' sizes are estimates.".into()),
            (!self.knows_tools).then(|| {
                "The server offers this model no tools, so they are explained in the prompt.".into()
            }),
            few_slots.map(|slots| {
                format!("The server writes {slots} at once, not {parallel}: the rest wait there.")
            }),
        ];
        ModelView {
            id: self.listing.public_name(),
            context: self.context,
            device: self.kind().name().into(),
            notices: notices.into_iter().flatten().collect(),
        }
    }
}

/// A server that lacks a route or a feature is still of use. A gateway may forbid all but `/v1`.
fn unless_refused<T>(outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match outcome {
        Err(Fault::Key | Fault::Redirect) => Ok(None),
        Err(fault) if fault.is_refusal() => Ok(None),
        other => other.map(Some),
    }
}
