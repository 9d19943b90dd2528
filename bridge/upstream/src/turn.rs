//! One request's answer: each choice's stream in turn, through rate limits and one overflow.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use pooled_protocol::event::{Ending, Event, Usage};
use pooled_protocol::limits::{MAX_ANSWER_TOKENS, MIN_ANSWER_TOKENS};
use pooled_protocol::problem::Problem;
use sse_stream::SseByteStream;
use tokio::time::{Instant, sleep};

use crate::Size;
use crate::answer::Answer;
use crate::chunk::{Chunk, Progress};
use crate::client::Client;
use crate::fault::Fault;
use crate::overflow::Overflow;
use crate::plan::Plan;

/// How long a patient turn waits out rate limits in all.
const PATIENCE: Duration = Duration::from_secs(30 * 60);

pub struct Turn<'a, F> {
    client: &'a Client,
    plan: &'a Plan<'a>,
    size: Size,
    emit: F,
    /// What the server is sent. `None` lets it fill its context.
    max_tokens: Option<u32>,
    has_refitted: bool,
    /// Once it has, the request cannot be sent again by anyone else.
    has_spoken: bool,
    /// From each choice's first token to its last.
    writing: Duration,
}

impl<'a, F: FnMut(Event)> Turn<'a, F> {
    pub fn new(client: &'a Client, plan: &'a Plan, size: Size, emit: F) -> Self {
        let left = plan.server.context.map(|context| context.saturating_sub(size.whole));
        let wanted =
            if plan.cuts_the_answer() { MAX_ANSWER_TOKENS } else { plan.request.max_tokens };
        let max_tokens = Some(left.map_or(wanted, |left| wanted.min(left.max(MIN_ANSWER_TOKENS))));
        let (has_refitted, has_spoken, writing) = Default::default();
        Self { client, plan, size, emit, max_tokens, has_refitted, has_spoken, writing }
    }

    pub async fn run(mut self, salt: &str, is_patient: bool) -> Result<Usage, Problem> {
        let context = self.plan.server.context;
        let known =
            Overflow { context, prompt: Some(self.size.whole).filter(|_| self.size.is_exact) };
        if known.room().is_some_and(|room| room < MIN_ANSWER_TOKENS) {
            return Err(self.context_full(known));
        }
        let give_up = Instant::now() + PATIENCE;
        let mut usages = Vec::new();
        while usages.len() < self.plan.request.choices.into() {
            let choice = usages.len() as u8;
            self.has_spoken = false;
            match self.stream(choice, salt).await {
                Ok(usage) => usages.push(usage),
                Err(Fault::Busy(wait)) if !self.has_spoken => {
                    self.client.hold(wait);
                    if !(is_patient || choice > 0) || Instant::now() + wait > give_up {
                        return Err(Fault::Busy(wait).into());
                    }
                    sleep(wait).await;
                }
                Err(Fault::Busy(_)) => return Err(Fault::BrokeOff.into()),
                Err(Fault::Overflow(overflow)) => self.refit(overflow)?,
                Err(fault) => return Err(fault.into()),
            }
        }
        Ok(self.total(&usages))
    }

    /// Without figures, the server's own fit is asked for: its refusal shows that to be the lesser.
    fn refit(&mut self, overflow: Overflow) -> Result<(), Problem> {
        let room = overflow.room();
        if self.has_refitted || self.has_spoken || room.is_some_and(|it| it < MIN_ANSWER_TOKENS) {
            return Err(self.context_full(overflow));
        }
        self.max_tokens = room.map(|room| room.min(self.max_tokens.unwrap_or(room)));
        self.has_refitted = true;
        Ok(())
    }

    /// Agents compact only on a message with both figures, so an estimate fills a gap.
    fn context_full(&self, overflow: Overflow) -> Problem {
        let prompt = overflow.prompt.unwrap_or(self.size.whole);
        let context = overflow.context.or(self.plan.server.context);
        let limit = context.map_or(prompt - prompt / 4, |it| it.saturating_sub(MIN_ANSWER_TOKENS));
        let visible = |tokens: u32| tokens.saturating_sub(self.size.hidden);
        Problem::context_full(visible(prompt).max(visible(limit) + 1), visible(limit))
    }

    async fn stream(&mut self, choice: u8, salt: &str) -> Result<Usage, Fault> {
        let (plan, asked) = (self.plan, self.plan.request.max_tokens);
        let response = self.client.stream(&plan.body(choice, self.max_tokens, salt)).await?;
        let mut events = pin!(SseByteStream::new(response.bytes_stream()));
        let (mut answer, mut usage) = (Answer::new(plan), Usage::default());
        let (mut reason, mut reasoned, mut first_token) = (None, 0, None);
        while let Some(event) = events.next().await {
            let Some(data) = event.map_err(|_| Fault::BrokeOff)?.data else { continue };
            if data.trim() == "[DONE]" {
                break;
            }
            let chunk = Chunk::read(&data)?;
            usage = chunk.usage().unwrap_or(usage);
            if let Some(progress) = chunk.prompt_progress {
                self.tell_progress(choice, progress);
                continue;
            }
            let Some(delta) = chunk.choices.into_iter().flatten().next() else { continue };
            reason = delta.finish_reason.clone().or(reason);
            let (generated, has_token) = (usage.generated.unwrap_or(0), delta.has_token());
            if asked > 0 && answer.add(delta)? {
                reasoned = generated;
            }
            self.speak(choice, &mut answer);
            if has_token {
                first_token.get_or_insert_with(Instant::now);
            }
            let is_spent = plan.cuts_the_answer() && generated.saturating_sub(reasoned) >= asked;
            if answer.stop.is_some() || (is_spent && reason.is_none()) {
                reason = Some("length".into());
                break;
            }
        }
        self.writing += first_token.map(|first| first.elapsed()).unwrap_or_default();
        let written = usage.generated.unwrap_or(0).saturating_sub(reasoned);
        let is_limit_ours = match plan.cuts_the_answer() {
            true => written >= asked,
            false => self.max_tokens == Some(asked),
        };
        let limit = match reason.as_deref() {
            _ if asked == 0 && reason.is_some() => Some(Ending::TokenLimit),
            Some("length") if is_limit_ours => Some(Ending::TokenLimit),
            Some("length") => Some(Ending::ContextFull),
            Some("stop" | "tool_calls" | "function_call" | "eos" | "content_filter") => None,
            // vLLM and SGLang end with `abort` or `error` when they give a request up.
            _ => return Err(Fault::BrokeOff),
        };
        let ending = answer.finish(limit)?;
        self.speak(choice, &mut answer);
        (self.emit)(Event::Finished { choice, ending });
        Ok(if asked == 0 { Usage { generated: Some(0), reasoning: None, ..usage } } else { usage })
    }

    fn speak(&mut self, choice: u8, answer: &mut Answer) {
        for piece in answer.take_pieces() {
            self.has_spoken = true;
            (self.emit)(Event::Piece { choice, piece });
        }
    }

    /// As a share of what is not cached, since how much is cached may be another asker's secret.
    fn tell_progress(&mut self, choice: u8, Progress { total, cache, processed }: Progress) {
        let [read, unread] =
            [processed, total].map(|tokens| u64::from(tokens.saturating_sub(cache)));
        let total = total.saturating_sub(self.size.hidden);
        let done = (u64::from(total) * read.min(unread) / unread.max(1)) as u32;
        if choice == 0 {
            (self.emit)(Event::Prefill { done, total });
        }
    }

    fn total(&self, usages: &[Usage]) -> Usage {
        let sum = |field: fn(&Usage) -> Option<u32>| {
            usages.iter().try_fold(0u32, |sum, usage| Some(sum.saturating_add(field(usage)?)))
        };
        let visible = |tokens: u32| tokens.saturating_sub(self.size.hidden);
        let counted = Some(self.size.whole).filter(|_| self.size.is_exact);
        let prompt = usages[0].prompt.or(counted).map(visible);
        let cached = usages[0].cached.zip(prompt);
        let generated = sum(|usage| usage.generated);
        let timed = generated.map(|all| all.saturating_sub(usages.len() as u32));
        let timed = timed.filter(|&tokens| tokens > 0 && !self.writing.is_zero());
        Usage {
            prompt,
            cached: cached.map(|(cached, prompt)| visible(cached).min(prompt.saturating_sub(1))),
            generated,
            reasoning: sum(|usage| usage.reasoning),
            tokens_per_second: timed.map(|tokens| tokens as f32 / self.writing.as_secs_f32()),
        }
    }
}
