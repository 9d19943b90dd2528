//! The chat: what may be asked of it, and how a wish becomes an exchange.

use pooled_protocol::chat::{ChatUpdate, Exchange, ExchangeId, Thread, Transcript, Wish};
use pooled_protocol::event::Event;
use pooled_protocol::frame::RequestId;
use pooled_protocol::invite::PublicKey;
use pooled_protocol::limits::{MAX_CHAT_BYTES, MAX_QUESTION_CHARS};
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::settings::Audience;
use pooled_protocol::view::{MemberId, Role};

use super::memory::Prompt;
use super::queue::{Shown, Turn, Work};
use super::ready::Task;
use super::{Room, bad_request, forbidden};

/// Enough of a question to know it in the queue.
const EXCERPT_CHARS: usize = 200;

pub struct Chat {
    pub transcript: Transcript,
    pub next_id: ExchangeId,
    pub cache_owner: PublicKey,
}

impl Room {
    pub(super) fn ask_chat(
        &mut self,
        asker: MemberId,
        (link, id): (LinkId, RequestId),
        wish: Wish,
    ) -> Result<(), Problem> {
        wish.question().map_or(Ok(()), check_question)?;
        if self.chat.transcript.exchanges().iter().map(bytes).sum::<usize>() >= MAX_CHAT_BYTES {
            let megabytes = MAX_CHAT_BYTES >> 20;
            return Err(bad_request(format!(
                "The chat holds its limit of {megabytes} MiB: the host can export it, \
                 and begin a new one."
            )));
        }
        let audience = self.settings.audience;
        let (prompt, _) = self.prompt_for(asker, &wish, audience)?;
        let count = prompt.alone()?.count();
        let excerpt = prompt.question.chars().take(EXCERPT_CHARS).collect();
        let audience = self.taken_up(&wish).map_or(audience, |earlier| earlier.audience);
        self.queue_turn(asker, (link, id), Work::Chat { wish, audience }, excerpt)?;
        self.reply(link, id, Event::Accepted(count));
        self.changed = true;
        Ok(())
    }

    /// A question follows the answers before it, so it waits for one that its thread has under way.
    pub(super) fn may_begin(&self, turn: &Turn) -> bool {
        let thread = self.thread_of(turn);
        thread.is_none() || self.queue.live().all(|run| self.thread_of(&run.turn) != thread)
    }

    pub(super) fn begin_chat(
        &mut self,
        turn: &Turn,
        wish: &Wish,
        audience: Audience,
    ) -> Result<(Task, Shown), Problem> {
        let (prompt, audience) = self.prompt_for(turn.asker, wish, audience)?;
        let id = wish.exchange().unwrap_or(self.chat.next_id);
        let thread = self.chat.transcript.thread(prompt.thread);
        let history = Vec::from_iter(thread.filter(|past| past.id != id));
        // What has left the prompt stays out, or each question would be a new prefill.
        let last_answered = history.iter().rfind(|past| !past.answer.is_empty());
        let remembered = last_answered.map_or(ExchangeId(0), |last| last.memory_from);
        let gone = history.partition_point(|past| past.id < remembered);
        let (task, left_out) = prompt.fitted(&history[gone..])?;
        let goes_on = self.taken_up(wish).filter(|_| !prompt.begun.is_empty());
        let exchange = Exchange {
            id,
            turn: turn.id,
            asker: turn.asker,
            asker_name: self.roster.get(turn.asker).expect("its turns leave with it").name.clone(),
            audience,
            question: prompt.question.into(),
            reasoning: goes_on.map(|earlier| earlier.reasoning.clone()).unwrap_or_default(),
            answer: prompt.begun.into(),
            memory_from: history.get(gone + left_out).map_or(id, |first| first.id),
            forgotten: (gone + left_out) as u32,
            prompt: task.count().prompt,
            conclusion: None,
        };
        self.chat.next_id = self.chat.next_id.max(ExchangeId(id.0 + 1));
        self.update_chat(id, &ChatUpdate::Exchange(Box::new(exchange)));
        self.save_exchange(id);
        Ok((task, Shown::Chat(id)))
    }

    /// An upstream has refused the prompt of this exchange, which was estimated to fit.
    pub(super) fn on_chat_overflow(&mut self, id: ExchangeId, limit: u32) {
        // A question that is too long by itself says nothing of the estimate.
        if self.chat.transcript.get(id).is_some_and(|exchange| exchange.memory_from != id) {
            self.model.distrust_estimate(limit);
        }
    }

    pub(super) fn new_chat(&mut self, by: MemberId, role: Role) -> Result<(), Problem> {
        let thread = match (role, self.settings.audience) {
            (Role::Host, _) => None,
            // What a member cannot see is not its own to delete.
            (Role::Member, Audience::AskerAndHost) => Some(Thread::of(by, Audience::AskerAndHost)),
            _ => return Err(forbidden("Only the host can clear this chat: ask the host.")),
        };
        let exchanges = self.chat.transcript.exchanges().iter();
        let cleared = exchanges.filter(|it| thread.is_none_or(|thread| it.thread() == thread));
        let (ids, turns): (Vec<_>, Vec<_>) = cleared.map(|it| (it.id, it.turn)).unzip();
        let problem = Problem::new(Code::Stopped, "A new chat was begun.");
        self.end_turns(|turn| turns.contains(&turn.id), &problem);
        self.clear_chat(thread);
        self.save_removal(ids);
        Ok(())
    }

    /// The prompt, and the audience: the narrower of that which was `asked` under and today's.
    fn prompt_for<'a>(
        &'a self,
        asker: MemberId,
        wish: &'a Wish,
        asked: Audience,
    ) -> Result<(Prompt<'a>, Audience), Problem> {
        let model = self.model.ready()?;
        let (earlier, audience) = (self.taken_up(wish), asked.max(self.settings.audience));
        if wish.exchange().is_some_and(|id| !self.chat.transcript.is_open_to(id, asker)) {
            return Err(forbidden(
                "Only your own answer can be taken up again, once it has ended and until another \
                 follows it: ask anew.",
            ));
        }
        if earlier.is_some_and(|earlier| earlier.audience < audience) {
            return Err(forbidden("The host has since narrowed who sees the chat: ask anew."));
        }
        let audience = earlier.map_or(audience, |earlier| earlier.audience);
        let continued = earlier.filter(|_| matches!(wish, Wish::Continue(_)));
        let prompt = Prompt {
            model,
            settings: &self.settings,
            cache_owner: self.chat.cache_owner,
            thread: Thread::of(asker, audience),
            question: wish.question().or(earlier.map(|it| &*it.question)).unwrap_or_default(),
            begun: continued.map_or("", |earlier| &earlier.answer),
        };
        Ok((prompt, audience))
    }

    fn taken_up(&self, wish: &Wish) -> Option<&Exchange> {
        self.chat.transcript.get(wish.exchange()?)
    }

    fn thread_of(&self, turn: &Turn) -> Option<Thread> {
        let Work::Chat { audience, .. } = turn.work else { return None };
        Some(Thread::of(turn.asker, audience.max(self.settings.audience)))
    }
}

/// The memory that it takes.
pub fn bytes(exchange: &Exchange) -> usize {
    let Exchange { question, reasoning, answer, .. } = exchange;
    size_of::<Exchange>() + question.len() + reasoning.len() + answer.len()
}

fn check_question(question: &str) -> Result<(), Problem> {
    if question.trim().is_empty() {
        return Err(bad_request("The question is empty: type one."));
    }
    if question.chars().count() > MAX_QUESTION_CHARS {
        let message =
            format!("A question has at most {MAX_QUESTION_CHARS} characters: shorten it.");
        return Err(bad_request(message));
    }
    Ok(())
}
