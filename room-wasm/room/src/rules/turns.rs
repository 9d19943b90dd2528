//! A question's life: counted, queued, run, and ended one way or another.

use pooled_generate::Job;
use pooled_protocol::event::{Ending, Event, Piece};
use pooled_protocol::frame::{RequestId, ToMember};
use pooled_protocol::limits::API_EXCERPT_CHARS;
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::{Message, Request};
use pooled_protocol::view::{ChatUpdate, Conclusion, MemberId, Role, TurnId, TurnState};

use super::queue::{Running, Turn, Work};
use super::roster::label;
use super::{Room, forbidden};
use crate::runner::Order;

impl Room {
    pub(super) fn count(
        &mut self,
        link: LinkId,
        id: RequestId,
        request: &Request,
    ) -> Result<(), Problem> {
        let count = self.model.ready()?.prompter.count(request)?;
        self.reply(link, id, Event::Counted(count));
        Ok(())
    }

    pub(super) fn ask(
        &mut self,
        link: LinkId,
        id: RequestId,
        client: &str,
        request: &Request,
    ) -> Result<(), Problem> {
        let asker = self.roster.on_link(link).expect("frames come from members");
        // Counted before the queue is tried, so that a full queue never hides an overflow.
        let job = self.model.ready()?.prompter.prepare(request, asker.key)?;
        let (count, warnings) = (job.count(), job.warnings().to_vec());
        let (client, excerpt) = (label(client), last_question(request));
        let work = Work::Api { job: Some(Box::new(job)), client, excerpt };
        self.queue.push(asker.id, link, id, work)?;
        warnings.into_iter().for_each(|warning| self.reply(link, id, Event::Warning(warning)));
        self.reply(link, id, Event::Accepted(count));
        self.changed = true;
        Ok(())
    }

    pub(super) fn ask_chat(
        &mut self,
        link: LinkId,
        id: RequestId,
        question: String,
    ) -> Result<(), Problem> {
        let asker = self.roster.on_link(link).expect("frames come from members");
        let count = self.chat.check(self.model.ready()?, &question)?;
        self.queue.push(asker.id, link, id, Work::Chat { question })?;
        self.reply(link, id, Event::Accepted(count));
        self.changed = true;
        Ok(())
    }

    pub(super) fn stop(&mut self, id: TurnId, by: MemberId, role: Role) -> Result<(), Problem> {
        let Some((turn, _)) = self.queue.turns().find(|(turn, _)| turn.id == id) else {
            return Ok(());
        };
        let message = match role {
            _ if turn.asker == by => "The asker stopped this answer.",
            Role::Host => "The host stopped this answer.",
            _ => return Err(forbidden("Only the host can stop another member's turn.")),
        };
        self.end_turns(|turn| turn.id == id, &Problem::new(Code::Stopped, message));
        Ok(())
    }

    pub(super) fn withdraw(&mut self, chosen: impl Fn(&Turn) -> bool) {
        self.end_turns(chosen, &Problem::new(Code::Stopped, "The asker withdrew this question."));
    }

    pub(super) fn new_chat(&mut self) {
        let running = self.queue.running.as_ref().map(|running| running.turn.id);
        let problem = Problem::new(Code::Stopped, "The host began a new chat.");
        self.end_turns(|turn| Some(turn.id) == running && turn.is_chat(), &problem);
        self.update_chat(ChatUpdate::Cleared);
    }

    pub(super) fn end_turns(&mut self, chosen: impl Fn(&Turn) -> bool, problem: &Problem) {
        let (ended, kept) = std::mem::take(&mut self.queue.waiting).into_iter().partition(&chosen);
        self.queue.waiting = kept;
        for turn in ended {
            self.reply(turn.link, turn.request, Event::Failed(problem.clone()));
            self.changed = true;
        }
        if self.queue.running.as_ref().is_some_and(|run| !run.abandoned && chosen(&run.turn)) {
            self.deliver(Event::Failed(problem.clone()));
            self.queue.running.as_mut().expect("checked above").abandoned = true;
            self.order(Order::Stop);
            self.changed = true;
        }
    }

    pub(super) fn start_next_turn(&mut self) {
        while self.queue.running.is_none()
            && let Some(mut turn) = self.queue.waiting.pop_front()
        {
            self.changed = true;
            match self.begin(&mut turn) {
                Ok(job) => {
                    let state =
                        TurnState::Reading { done: 0, total: job.count().prompt.unwrap_or(0) };
                    self.queue.running =
                        Some(Running { turn, state, ending: None, abandoned: false, losses: 0 });
                    self.deliver(Event::Started);
                    self.order(Order::Generate(job));
                }
                Err(problem) => self.reply(turn.link, turn.request, Event::Failed(problem)),
            }
        }
    }

    fn begin(&mut self, turn: &mut Turn) -> Result<Box<Job>, Problem> {
        match &mut turn.work {
            Work::Api { job, .. } => Ok(job.take().expect("a turn begins once")),
            Work::Chat { question } => {
                let asker = self.roster.members().iter().find(|member| member.id == turn.asker);
                let asker = asker.expect("a member's turns leave with it");
                let (job, exchange) =
                    self.chat.begin(self.model.ready()?, turn.id, asker, question)?;
                self.update_chat(ChatUpdate::Exchange(exchange));
                Ok(Box::new(job))
            }
        }
    }

    pub(super) fn on_generated(&mut self, event: Event) {
        let Some(running) = &mut self.queue.running else { return };
        let before = running.state;
        match &event {
            &Event::Prefill { done, total } if done < total => {
                running.state = TurnState::Reading { done, total };
            }
            Event::Finished { ending, .. } => running.ending = Some(ending.clone()),
            _ => running.state = TurnState::Answering,
        }
        self.changed |= running.state != before;
        let is_last = event.is_last();
        let fatal = match &event {
            Event::Failed(problem) if problem.code == Code::GpuLost => Some(problem.clone()),
            _ => None,
        };
        if !running.abandoned {
            self.deliver(event);
        }
        if is_last {
            self.queue.running = None;
            self.changed = true;
        }
        fatal.into_iter().for_each(|problem| self.fail_model(problem));
    }

    /// Sends an event of the running turn to those who wait for it.
    fn deliver(&mut self, event: Event) {
        let Some(Running { turn, ending, .. }) = &self.queue.running else { return };
        if !turn.is_chat() {
            return self.reply(turn.link, turn.request, event);
        }
        let update = match event {
            Event::Piece { piece: Piece::Reasoning(text), .. } => ChatUpdate::Reasoning(text),
            Event::Piece { piece: Piece::Text { text, .. }, .. } => ChatUpdate::Text(text),
            Event::Done(usage) => {
                let ending = ending.clone().unwrap_or(Ending::EndOfTurn);
                ChatUpdate::Ended(Conclusion::Answered { ending, usage })
            }
            Event::Failed(problem) => ChatUpdate::Ended(Conclusion::Failed(problem)),
            _ => return,
        };
        self.update_chat(update);
    }

    fn update_chat(&mut self, update: ChatUpdate) {
        self.chat.apply(&update);
        for (link, role) in self.roster.admitted_links() {
            if role != Role::Bridge {
                self.send(link, ToMember::Chat(update.clone()));
            }
        }
    }
}

fn last_question(request: &Request) -> String {
    let text = request.messages.iter().rev().find_map(|message| match message {
        Message::User(text) => Some(text.as_str()),
        _ => None,
    });
    text.unwrap_or_default().chars().take(API_EXCERPT_CHARS).collect()
}
