//! All that can refuse a request, or cut it to size, before it takes a place.

use std::sync::Arc;

use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::limits::{MAX_ANSWER_TOKENS, MAX_CHARS_PER_TOKEN, MIN_ANSWER_TOKENS};
use pooled_protocol::problem::Problem;
use pooled_protocol::request::Request;

use super::{Asker, Pipeline, check_frame};
use crate::admission::{Check, Demand, Refusal};
use crate::error::{ApiError, Cause};
use crate::plans::{Member, Output, Pass, Plans};

/// A token for each of its bytes.
const MAX_TOKENS_PER_CHAR: usize = 4;

impl Pipeline {
    pub(super) async fn admit(
        &self,
        id: RequestId,
        request: &mut Request,
        output: Option<Output>,
        asker: &Asker,
    ) -> Result<Option<Pass>, ApiError> {
        let characters = request.characters();
        let plan = self.plans.as_ref().zip(asker.member.as_ref());
        let mut limit = 0;
        if let Some((_, member)) = plan {
            limit = member.budget(request, output)?;
            member.stamp(request);
        }
        request.check()?;
        let client = asker.client.clone();
        check_frame(&ToHost::Ask { id, client, request: Box::new(request.clone()) })?;
        let context = self.status.borrow().ready_model()?.context;
        let Some((plans, member)) = plan else {
            if let Some(context) = context {
                let most = context.saturating_sub(MIN_ANSWER_TOKENS);
                check_early_overflow(characters, context, most)?;
            }
            return Ok(None);
        };
        let window = member.window(self.widest_window(&member.policy).await?);
        check_early_overflow(characters, window, window)?;
        request.prompt_ceiling = Some(window);

        let longest = u64::from(context.unwrap_or(MAX_ANSWER_TOKENS));
        let demand = Demand {
            estimate: asker.estimated_prompt(),
            limit,
            prompt: window.into(),
            each: if request.reasoning_is_extra { longest } else { limit.min(longest) },
            choices: request.choices.into(),
        };
        let may_overflow =
            characters.max(asker.body_characters) * MAX_TOKENS_PER_CHAR > window as usize;
        self.reserve(plans, member, request, demand, may_overflow).await.map(Some)
    }

    /// The room counts first only where the verdict hangs on it.
    async fn reserve(
        &self,
        plans: &Arc<Plans>,
        member: &Member,
        request: &mut Request,
        mut demand: Demand,
        may_overflow: bool,
    ) -> Result<Pass, ApiError> {
        let must_count = plans.is_week_tight(member, demand);
        if must_count {
            let prompt = self.count_within_window(request, member).await?;
            demand.prompt = prompt.map_or(demand.estimate, u64::from);
        }
        let pass = match plans.admit(member, demand) {
            // No wait mends this refusal, and an agent compacts only on an overflow.
            Err(refusal @ Refusal { check: Check::NeverFits { .. }, .. })
                if may_overflow && !must_count =>
            {
                return Err(match self.count_within_window(request, member).await {
                    Err(overflow @ ApiError { cause: Cause::Overflow { .. }, .. }) => overflow,
                    _ => refusal.into(),
                });
            }
            outcome => outcome?,
        };
        if pass.granted.each < demand.each {
            request.max_tokens = request.max_tokens.min(pass.granted.limit as u32);
            request.reasoning_is_extra = false;
        }
        Ok(pass)
    }

    async fn count_within_window(
        &self,
        request: &Request,
        member: &Member,
    ) -> Result<Option<u32>, ApiError> {
        let count = self.count_whole(request.clone(), Some(member)).await?;
        count.check_fit(self.status.borrow().context(), request.prompt_ceiling)?;
        Ok(count.prompt)
    }
}

/// Spares the room a prompt that no tokenizer could make fit.
fn check_early_overflow(characters: usize, room: u32, limit: u32) -> Result<(), Problem> {
    let at_least = characters.div_ceil(MAX_CHARS_PER_TOKEN) as u32;
    if at_least > room { Err(Problem::context_full(at_least, limit)) } else { Ok(()) }
}
