//! What a plan makes of a request: its window, its output budget and the operator's additions.

use std::sync::Arc;

use pooled_protocol::limits::MAX_ANSWER_TOKENS;
use pooled_protocol::request::Request;

use crate::error::{ApiError, Cause};
use crate::policy::{Key, Policy, Workspace};
use crate::read::Field;

/// What a prompt must leave of the room's context.
const ANSWER_RESERVE: u32 = 512;

/// A key that may use the model, under the policy of the moment when its request came.
#[derive(Clone)]
pub struct Member {
    pub key: Arc<Key>,
    pub workspace: Arc<Workspace>,
    pub policy: Arc<Policy>,
}

/// A request's limit for each choice, as it was written.
pub struct Output {
    field: String,
    tokens: u64,
}

/// The longest prompt that the room takes from any key. `hidden` is the operator's prompt's share.
pub fn widest_window(context: u32, hidden: u32) -> u32 {
    context.saturating_sub(hidden).saturating_sub(ANSWER_RESERVE)
}

impl Member {
    pub fn window(&self, widest: Option<u32>) -> u32 {
        self.workspace.window(self.key.surface).min(widest.unwrap_or(u32::MAX))
    }

    pub fn output_tokens(&self) -> u32 {
        self.workspace.plan.output_tokens.tokens().min(MAX_ANSWER_TOKENS)
    }

    /// Holds the request to the output budget, and returns the limit of each choice.
    pub fn budget(&self, request: &mut Request, asked: Option<Output>) -> Result<u64, ApiError> {
        let (budget, choices) = (self.workspace.plan.output_tokens.0, u64::from(request.choices));
        let capped = |tokens: u64| tokens.min(MAX_ANSWER_TOKENS.into());
        let Output { field, tokens } = asked.unwrap_or_else(|| {
            request.max_tokens = capped(budget / choices) as u32;
            Output { field: "n".into(), tokens: (budget / choices).max(1) }
        });
        let total = tokens.saturating_mul(choices);
        if total <= budget {
            return Ok(capped(tokens));
        }
        let over = if choices > 1 { format!(" over {choices} choices") } else { String::new() };
        let message = format!(
            "`{field}` asks for {total} tokens{over}, \
             and this key's plan allows {budget} a request: lower it."
        );
        Err(ApiError { cause: Cause::BadRequest, message, param: Some(field) })
    }

    pub fn stamp(&self, request: &mut Request) {
        request.prompt_ceiling = Some(self.window(None));
        request.hidden_prefix = self.policy.system_prompt.as_deref().map(String::from);
        request.cache_scope = self.workspace.name.to_string();
        request.reasoning_is_extra = self.workspace.plan.reasoning_outside_max_tokens;
    }
}

impl Output {
    /// The largest of these fields that is a number.
    pub fn largest(body: &Field, fields: &[&str]) -> Option<Self> {
        let given = fields.iter().filter_map(|&field| {
            Some(Self { field: field.into(), tokens: body.value[field].as_f64()? as u64 })
        });
        given.max_by_key(|output| output.tokens)
    }
}
