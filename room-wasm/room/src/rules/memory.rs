//! A chat question's prompt: the host's settings, and as much of the history as fits.

use pooled_protocol::chat::{Exchange, Thread};
use pooled_protocol::invite::PublicKey;
use pooled_protocol::limits::MAX_ANSWER_TOKENS;
use pooled_protocol::problem::Problem;
use pooled_protocol::request::{Message, Reasoning, Request};
use pooled_protocol::settings::{Settings, Temper};

use super::ready::{Ready, Task};

pub struct Prompt<'a> {
    pub model: &'a Ready,
    pub settings: &'a Settings,
    /// No member has this key, so none can probe the chat's cached prefixes.
    pub cache_owner: PublicKey,
    pub thread: Thread,
    pub question: &'a str,
    /// The part of the answer to go on from.
    pub begun: &'a str,
}

impl Prompt<'_> {
    /// With no history.
    pub fn alone(&self) -> Result<Task, Problem> {
        self.with(&[], None)
    }

    /// The task, and how many of `history`'s oldest it leaves out.
    pub fn fitted(&self, history: &[&Exchange]) -> Result<(Task, usize), Problem> {
        let budget = self.budget();
        if let Ok(task) = self.with(history, budget) {
            return Ok((task, 0));
        }
        // Forgetting costs a whole prefill, so make room for several more exchanges at once.
        let ceiling = budget.map(|budget| budget / 4 * 3);
        let starts = Vec::from_iter(0..history.len());
        let first = starts.partition_point(|&first| self.with(&history[first..], ceiling).is_err());
        Ok((self.with(&history[first..], None)?, first))
    }

    /// For the prompt, so that the answer has room.
    fn budget(&self) -> Option<u32> {
        let context = self.model.chat_context()?;
        let answer = self.settings.answer_tokens.filter(|_| !self.settings.thinking);
        Some(context - answer.unwrap_or(u32::MAX).min(context / 4))
    }

    fn with(&self, history: &[&Exchange], prompt_ceiling: Option<u32>) -> Result<Task, Problem> {
        let answered = history.iter().filter(|past| !past.answer.is_empty());
        let texts = answered.map(|past| (&*past.question, &*past.answer));
        let messages = texts.chain([(self.question, self.begun)]).flat_map(|(question, answer)| {
            let answer = (!answer.is_empty()).then(|| Message::Assistant {
                reasoning: None,
                text: answer.into(),
                calls: Vec::new(),
            });
            [Message::User(question.into())].into_iter().chain(answer)
        });
        let Settings { answer_tokens, temper, ref style, thinking, .. } = *self.settings;
        let mut request = Request {
            system: style.system_prompt().map(String::from),
            reasoning: thinking.then(Reasoning::default),
            max_tokens: answer_tokens.unwrap_or(MAX_ANSWER_TOKENS),
            reasoning_is_extra: true,
            cache_scope: format!("{:?}", self.thread),
            prompt_ceiling,
            ..Request::new(messages.collect())
        };
        (request.sampling.temperature, request.sampling.top_k) = temper.sampling().unzip();
        request.sampling.presence_penalty =
            self.model.chat_presence_penalty(thinking).filter(|_| temper != Temper::Exact);
        self.model.prepare(request, self.cache_owner)
    }
}
