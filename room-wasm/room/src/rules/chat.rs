//! The shared chat, and how much of it fits the prompt.

use pooled_generate::Job;
use pooled_protocol::event::Count;
use pooled_protocol::invite::PublicKey;
use pooled_protocol::limits::{CHAT_ANSWER_TOKENS, HISTORY_FOR_LATECOMERS, MAX_QUESTION_CHARS};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::{Message, Request};
use pooled_protocol::view::{ChatUpdate, Exchange, TurnId};

use super::model::Ready;
use super::roster::Member;

pub struct Chat {
    /// Owns the chat's cached prefix. No member has this key, so none can probe that cache.
    cache_owner: PublicKey,
    exchanges: Vec<Exchange>,
    /// Exchanges before this one have left the prompt.
    first_remembered: usize,
}

impl Chat {
    pub fn new(cache_owner: PublicKey) -> Self {
        Self { cache_owner, exchanges: Vec::new(), first_remembered: 0 }
    }

    /// Whether the question could be answered were it the only one.
    pub fn check(&self, model: &Ready, question: &str) -> Result<Count, Problem> {
        if question.trim().is_empty() {
            return Err(Problem::new(Code::BadRequest, "The question is empty: type one."));
        }
        if question.chars().count() > MAX_QUESTION_CHARS {
            let message =
                format!("A question has at most {MAX_QUESTION_CHARS} characters: shorten it.");
            return Err(Problem::new(Code::BadRequest, message));
        }
        self.prepare(model, self.exchanges.len(), question, None).map(|job| job.count())
    }

    pub fn begin(
        &mut self,
        model: &Ready,
        turn: TurnId,
        asker: &Member,
        question: &str,
    ) -> Result<(Job, Exchange), Problem> {
        let (job, first) = self.fit(model, question)?;
        let exchange = Exchange {
            turn,
            asker: asker.id,
            asker_name: asker.name.clone(),
            question: question.into(),
            reasoning: String::new(),
            answer: String::new(),
            forgotten: (first - self.first_remembered) as u32,
            conclusion: None,
        };
        let unneeded = first.min(self.exchanges.len().saturating_sub(HISTORY_FOR_LATECOMERS));
        self.exchanges.drain(..unneeded);
        self.first_remembered = first - unneeded;
        Ok((job, exchange))
    }

    pub fn apply(&mut self, update: &ChatUpdate) {
        match update {
            ChatUpdate::Cleared => *self = Self::new(self.cache_owner),
            ChatUpdate::Exchange(exchange) => self.exchanges.push(exchange.clone()),
            _ => self.exchanges.last_mut().into_iter().for_each(|last| last.extend(update)),
        }
    }

    /// What brings a latecomer up to date.
    pub fn replay(&self) -> Vec<ChatUpdate> {
        let recent = &self.exchanges[self.exchanges.len().saturating_sub(HISTORY_FOR_LATECOMERS)..];
        let recent = recent.iter().cloned().map(ChatUpdate::Exchange);
        [ChatUpdate::Cleared].into_iter().chain(recent).collect()
    }

    /// The job, and the first exchange in its prompt.
    fn fit(&self, model: &Ready, question: &str) -> Result<(Job, usize), Problem> {
        let budget = model.context - CHAT_ANSWER_TOKENS.min(model.context / 4);
        let (start, end) = (self.first_remembered, self.exchanges.len());
        let fitting = (start..end).find_map(|first| {
            // Forgetting costs a whole prefill, so make room for several more exchanges at once.
            let ceiling = if first == start { budget } else { budget / 4 * 3 };
            self.prepare(model, first, question, Some(ceiling)).ok().map(|job| (job, first))
        });
        fitting.map_or_else(|| Ok((self.prepare(model, end, question, None)?, end)), Ok)
    }

    fn prepare(
        &self,
        model: &Ready,
        first: usize,
        question: &str,
        prompt_ceiling: Option<u32>,
    ) -> Result<Job, Problem> {
        let answered = self.exchanges[first..].iter().filter(|past| !past.answer.is_empty());
        let history = answered.flat_map(|past| {
            let text = past.answer.clone();
            let answer = Message::Assistant { reasoning: None, text, calls: Vec::new() };
            [Message::User(past.question.clone()), answer]
        });
        let mut request = Request::new(history.chain([Message::User(question.into())]).collect());
        request.max_tokens = CHAT_ANSWER_TOKENS;
        request.prompt_ceiling = prompt_ceiling;
        request.sampling.presence_penalty = Some(model.sampling.plain.chat_presence_penalty);
        model.prompter.prepare(&request, self.cache_owner)
    }
}
