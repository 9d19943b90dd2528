//! A turn's life once it is queued: begun, and ended one way or another.

use pooled_protocol::event::Event;
use pooled_protocol::frame::RequestId;
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{ApiRequestView, ApiText, MemberId, Role, TurnId, TurnState};

use super::queue::{Running, Shown, Turn, Work};
use super::ready::Task;
use super::{Room, forbidden};
use crate::runner::{Order, UpstreamOrder};

impl Room {
    pub(super) fn queue_turn(
        &mut self,
        asker: MemberId,
        request: (LinkId, RequestId),
        work: Work,
        excerpt: String,
    ) -> Result<(), Problem> {
        let turn = self.queue.new_turn(asker, request, work, excerpt);
        // Chat questions can fill the line while an upstream has places free.
        if self.queue.running.len() >= self.queue.places || !self.may_begin(&turn) {
            self.queue.check_line(&turn)?;
        }
        self.queue.waiting.push_back(turn);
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

    pub(super) fn cancel(&mut self, request: (LinkId, RequestId)) {
        self.end_counts(|it| (it.link, it.id) == request, &withdrawn());
        self.end_turns(|turn| (turn.link, turn.request) == request, &withdrawn());
    }

    pub(super) fn end_turns(&mut self, chosen: impl Fn(&Turn) -> bool, problem: &Problem) {
        let (ended, kept) = std::mem::take(&mut self.queue.waiting).into_iter().partition(&chosen);
        self.queue.waiting = kept;
        for turn in ended {
            self.reply(turn.link, turn.request, Event::Failed(problem.clone()));
            self.changed = true;
        }
        let running = self.queue.live().map(|running| &running.turn).filter(|turn| chosen(turn));
        for id in Vec::from_iter(running.map(|turn| turn.id)) {
            self.deliver(id, Event::Failed(problem.clone()));
            self.queue.running_mut(id).expect("it was found").abandoned = true;
            self.order(match self.model.upstream {
                Some(_) => Order::Upstream(UpstreamOrder::Stop(id)),
                None => Order::Stop,
            });
            self.changed = true;
        }
    }

    pub(super) fn start_turns(&mut self) {
        while self.queue.running.len() < self.queue.places
            && let Some(place) = self.queue.waiting.iter().position(|turn| self.may_begin(turn))
        {
            let mut turn = self.queue.waiting.remove(place).expect("it was found");
            self.changed = true;
            match self.begin(&mut turn) {
                Ok((task, shown)) => self.run(turn, task, shown),
                Err(problem) => self.reply(turn.link, turn.request, Event::Failed(problem)),
            }
        }
    }

    pub(super) fn on_generated(&mut self, id: TurnId, event: Event) {
        let Some(running) = self.queue.running_mut(id) else { return };
        let before = running.state;
        let exchange =
            if let Shown::Chat(exchange) = running.shown { Some(exchange) } else { None };
        match &event {
            &Event::Prefill { done, total } if done < total => {
                running.state = TurnState::Reading { done, total };
            }
            Event::Finished { ending, .. } => running.ending = Some(ending.clone()),
            _ => running.state = TurnState::Answering,
        }
        let (has_moved, is_wanted) = (running.state != before, !running.abandoned);
        let failure =
            if let Event::Failed(problem) = &event { Some(problem.clone()) } else { None };
        let is_last = event.is_last();
        if is_wanted {
            self.deliver(id, event);
        }
        if is_last {
            self.queue.running.retain(|running| running.turn.id != id);
        }
        self.changed |= has_moved || is_last;
        match failure {
            Some(problem @ Problem { code: Code::GpuLost, .. }) => self.fail_model(problem),
            Some(Problem { code: Code::ContextFull { limit, .. }, .. }) => {
                exchange.into_iter().for_each(|exchange| self.on_chat_overflow(exchange, limit));
            }
            _ => {}
        }
    }

    fn begin(&mut self, turn: &mut Turn) -> Result<(Task, Shown), Problem> {
        let (task, client, is_api) = match &mut turn.work {
            Work::Request { task, client, is_api } => (task, client, *is_api),
            Work::Chat { wish, audience } => {
                let (wish, audience) = (wish.clone(), *audience);
                return self.begin_chat(turn, &wish, audience);
            }
        };
        let task = task.take().expect("a turn begins once");
        let view = is_api.then(|| ApiRequestView {
            turn: turn.id,
            bridge: turn.asker,
            client: client.clone(),
            prompt: task.count().prompt,
            text: Some(ApiText { question: turn.excerpt.clone(), answer: String::new() }),
            conclusion: None,
        });
        Ok((task, view.map_or(Shown::Nowhere, |view| Shown::Api(Box::new(view)))))
    }

    fn run(&mut self, turn: Turn, task: Task, shown: Shown) {
        let (id, is_patient) = (turn.id, !turn.is_api());
        self.queue.running.push(Running::new(turn, task.count().prompt, shown));
        self.deliver(id, Event::Started);
        self.order(match task {
            Task::Job(job) => Order::Generate(job),
            Task::Forward { request, owner, .. } => {
                Order::Upstream(UpstreamOrder::Generate { turn: id, owner, request, is_patient })
            }
        });
    }
}

pub fn withdrawn() -> Problem {
    Problem::new(Code::Stopped, "The asker withdrew this question.")
}
