//! One turn runs; the others wait, first come first served.

use std::collections::VecDeque;

use pooled_generate::Job;
use pooled_protocol::event::Ending;
use pooled_protocol::frame::RequestId;
use pooled_protocol::limits::{MAX_WAITING, MAX_WAITING_PER_MEMBER};
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, TurnId, TurnState};

#[derive(Default)]
pub struct Queue {
    pub running: Option<Running>,
    pub waiting: VecDeque<Turn>,
    last_id: u64,
}

pub struct Turn {
    pub id: TurnId,
    pub asker: MemberId,
    pub link: LinkId,
    pub request: RequestId,
    pub work: Work,
    /// The place that its asker was last told.
    pub told_ahead: Option<u32>,
}

pub enum Work {
    /// Its prompt is made at its turn, from the chat as it then stands.
    Chat { question: String },
    /// The runner takes `job` at its turn.
    Api { job: Option<Box<Job>>, client: String, excerpt: String },
}

pub struct Running {
    pub turn: Turn,
    pub state: TurnState,
    pub ending: Option<Ending>,
    /// Ended as far as members know. It holds its place until the pass in flight is over.
    pub abandoned: bool,
    /// Devices that were lost during it.
    pub losses: u32,
}

impl Queue {
    pub fn push(
        &mut self,
        asker: MemberId,
        link: LinkId,
        request: RequestId,
        work: Work,
    ) -> Result<(), Problem> {
        let own = self.waiting.iter().filter(|turn| turn.asker == asker).count();
        if own >= MAX_WAITING_PER_MEMBER {
            let message = format!("{own} questions of yours are waiting: wait, or cancel one.");
            return Err(Problem::new(Code::MemberLimit, message));
        }
        if self.waiting.len() >= MAX_WAITING {
            let message = format!("{MAX_WAITING} questions are waiting: ask again in a moment.");
            return Err(Problem::new(Code::QueueFull, message));
        }
        self.last_id += 1;
        let id = TurnId(self.last_id);
        self.waiting.push_back(Turn { id, asker, link, request, work, told_ahead: None });
        Ok(())
    }

    /// The turns that members know of, in order.
    pub fn turns(&self) -> impl Iterator<Item = (&Turn, TurnState)> {
        let running = self.running.iter().filter(|running| !running.abandoned);
        let waiting = self.waiting.iter().map(|turn| (turn, TurnState::Waiting));
        running.map(|running| (&running.turn, running.state)).chain(waiting)
    }
}

impl Turn {
    pub fn is_chat(&self) -> bool {
        matches!(self.work, Work::Chat { .. })
    }
}
