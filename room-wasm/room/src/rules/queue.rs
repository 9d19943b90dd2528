//! Turns run one at a time, or a few with an upstream. The others wait, first come first served.

use std::collections::VecDeque;

use pooled_protocol::Millis;
use pooled_protocol::chat::{ExchangeId, Wish};
use pooled_protocol::event::Ending;
use pooled_protocol::frame::RequestId;
use pooled_protocol::limits::{MAX_WAITING, MAX_WAITING_PER_MEMBER};
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::settings::Audience;
use pooled_protocol::view::{ApiRequestView, MemberId, TurnId, TurnState};

use super::ready::Task;

pub struct Queue {
    pub running: Vec<Running>,
    pub waiting: VecDeque<Turn>,
    /// How many may run at once.
    pub places: usize,
    last_id: TurnId,
}

pub struct Turn {
    pub id: TurnId,
    pub asker: MemberId,
    pub link: LinkId,
    pub request: RequestId,
    pub work: Work,
    /// The start of its question.
    pub excerpt: String,
    /// The place that its asker was last told.
    pub told_ahead: Option<u32>,
}

pub enum Work {
    /// Its prompt is made at its turn, from the chat as it then stands.
    Chat { wish: Wish, audience: Audience },
    /// The runner takes `task` at its turn.
    Request { task: Option<Task>, client: String, is_api: bool },
}

pub struct Running {
    pub turn: Turn,
    pub state: TurnState,
    pub shown: Shown,
    /// When its text may next be stored or shown anew.
    pub next_copy: Throttle,
    pub ending: Option<Ending>,
    /// Ended as far as members know. It holds its place until the pass in flight is over.
    pub abandoned: bool,
    /// Devices that were lost during it.
    pub losses: u32,
}

/// Where a running turn's text goes, beside the replies to its asker.
pub enum Shown {
    Chat(ExchangeId),
    Api(Box<ApiRequestView>),
    /// Code mode's projects are their owners' own.
    Nowhere,
}

impl Queue {
    pub fn new(last_id: TurnId) -> Self {
        Self { running: Vec::new(), waiting: VecDeque::new(), places: 1, last_id }
    }

    pub fn new_turn(
        &mut self,
        asker: MemberId,
        (link, request): (LinkId, RequestId),
        work: Work,
        excerpt: String,
    ) -> Turn {
        self.last_id.0 += 1;
        Turn { id: self.last_id, asker, link, request, work, excerpt, told_ahead: None }
    }

    /// Whether `turn` may wait.
    pub fn check_line(&self, turn: &Turn) -> Result<(), Problem> {
        // A bridge keeps as many requests in flight as can run.
        let in_flight = if turn.is_api() { self.places } else { 0 };
        let own = self.waiting.iter().filter(|other| other.asker == turn.asker).count();
        if own >= MAX_WAITING_PER_MEMBER.max(in_flight) {
            let message = format!("{own} questions of yours are waiting: wait, or cancel one.");
            return Err(Problem::new(Code::MemberLimit, message));
        }
        let waiting = self.waiting.len();
        if waiting >= MAX_WAITING {
            let message = format!("{waiting} questions are waiting: ask again in a moment.");
            return Err(Problem::new(Code::QueueFull, message));
        }
        Ok(())
    }

    /// The turns that members know of, in order.
    pub fn turns(&self) -> impl Iterator<Item = (&Turn, TurnState)> {
        let waiting = self.waiting.iter().map(|turn| (turn, TurnState::Waiting));
        self.live().map(|running| (&running.turn, running.state)).chain(waiting)
    }

    /// The running turns that have not been given up.
    pub fn live(&self) -> impl Iterator<Item = &Running> {
        self.running.iter().filter(|running| !running.abandoned)
    }

    pub fn running_mut(&mut self, id: TurnId) -> Option<&mut Running> {
        self.running.iter_mut().find(|running| running.turn.id == id)
    }
}

impl Turn {
    pub fn is_chat(&self) -> bool {
        matches!(self.work, Work::Chat { .. })
    }

    pub fn is_api(&self) -> bool {
        matches!(self.work, Work::Request { is_api: true, .. })
    }
}

impl Running {
    pub fn new(turn: Turn, prompt: Option<u32>, shown: Shown) -> Self {
        let state = TurnState::Reading { done: 0, total: prompt.unwrap_or(0) };
        Self {
            turn,
            state,
            shown,
            next_copy: Throttle(0),
            ending: None,
            abandoned: false,
            losses: 0,
        }
    }
}

pub struct Throttle(Millis);

impl Throttle {
    /// Whether `pause` has passed since it last said so.
    pub fn is_due(&mut self, now: Millis, pause: Millis) -> bool {
        let is_due = now >= self.0;
        if is_due {
            self.0 = now + pause;
        }
        is_due
    }
}
