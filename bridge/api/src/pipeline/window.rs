//! How much of the room's context is left for a caller's prompt under a policy.

use std::sync::Arc;
use std::time::Duration;

use pooled_protocol::request::{Message, Request};
use tokio::time::Instant;

use super::Pipeline;
use crate::error::ApiError;
use crate::plans::widest_window;
use crate::policy::Policy;
use crate::text::warn_once;

/// An upstream's count may be an estimate, given while it was rate limited.
const UPSTREAMS_COUNT_LASTS: Duration = Duration::from_secs(60);

/// The tokens of the operator's prompt, as the model last counted them.
pub struct Hidden {
    model: String,
    prompt: Arc<str>,
    /// `None` from a model that cannot count.
    tokens: Option<u32>,
    expires: Option<Instant>,
}

impl Pipeline {
    /// `None` while the context, or the size of the operator's prompt, is unknown.
    pub async fn widest_window(&self, policy: &Policy) -> Result<Option<u32>, ApiError> {
        let model = self.status.borrow().ready_model()?.clone();
        let Some(context) = model.context else { return Ok(None) };
        let Some(prompt) = &policy.system_prompt else {
            return Ok(Some(widest_window(context, 0)));
        };
        // Requests that come together wait for one count.
        let mut known = self.hidden.lock().await;
        known.take_if(|hidden| hidden.expires.is_some_and(|at| at <= Instant::now()));
        let tokens = match &*known {
            Some(hidden) if hidden.model == model.id && hidden.prompt == *prompt => hidden.tokens,
            _ => {
                let tokens = self.count_hidden(prompt).await?;
                let upstream = self.status.borrow().upstream;
                let expires = upstream.map(|_| Instant::now() + UPSTREAMS_COUNT_LASTS);
                known
                    .insert(Hidden { model: model.id, prompt: prompt.clone(), tokens, expires })
                    .tokens
            }
        };
        let widest = tokens.map(|hidden| widest_window(context, hidden));
        if widest == Some(0) {
            warn_once("`system_prompt` leaves callers no context: shorten it, or raise `ctx`");
        }
        Ok(widest)
    }

    /// It may bring a system turn with it, or take the place of a template's default, so its cost
    /// depends on whether the caller has a system prompt too. The window holds for both.
    async fn count_hidden(&self, prompt: &str) -> Result<Option<u32>, ApiError> {
        let mut most = 0;
        for system in [None, Some("Hi".into())] {
            let plain = Request::new(vec![Message::User("Hi".into())]);
            let request = Request { system, hidden_prefix: Some(prompt.into()), ..plain };
            let count = self.count_whole(request, None).await?;
            if count.prompt.is_none() {
                return Ok(None);
            }
            most = most.max(count.hidden);
        }
        Ok(Some(most))
    }
}
