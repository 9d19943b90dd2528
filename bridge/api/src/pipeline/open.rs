//! One request that the dispatcher holds, and what the room owes it.

use std::time::Duration;

use pooled_protocol::event::{Count, Event};
use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::Request;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::Outcome;
use super::tally::Tally;
use crate::error::ApiError;
use crate::plans::{Member, Pass};

/// Prefill reports its progress and an upstream's turn repeats it, so no work is this silent.
const SILENT_FOR: Duration = Duration::from_secs(5 * 60);
/// In the host's queue, others' turns may take long and say nothing.
const QUEUED_FOR: Duration = Duration::from_secs(30 * 60);

pub struct Open {
    pub id: RequestId,
    /// Set while the room has the request, to count or to answer.
    pub owed: Option<Owed>,
    /// Under a policy, unless the bridge asks for itself.
    pub member: Option<Member>,
    /// Its client has gone, and it stays only until the room's count is back.
    pub is_abandoned: bool,
    request: Request,
    /// None for a request that is only counted, and takes no place.
    turn: Option<Turn>,
    stage: Stage,
    /// Whether the room has said how long the prompt is.
    is_counted: bool,
    /// The room counts whatever it is sent, before it says anything.
    is_unanswered: bool,
    replies: UnboundedSender<Outcome>,
}

pub struct Turn {
    client: String,
    tally: Tally,
    /// As its caller was last told.
    ahead: Option<u32>,
    is_resent: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Here,
    BeingCounted,
    Asked,
}

#[derive(Clone, Copy)]
pub struct Owed {
    pub deadline: Instant,
    pub patience: Duration,
}

impl Turn {
    pub fn new(client: String, tally: Tally) -> Self {
        Self { client, tally, ahead: None, is_resent: false }
    }
}

impl Open {
    pub fn new(
        id: RequestId,
        request: Request,
        member: Option<Member>,
        turn: Option<Turn>,
        replies: UnboundedSender<Outcome>,
    ) -> Self {
        let (owed, is_abandoned, is_counted, is_unanswered) = Default::default();
        let stage = Stage::Here;
        Self {
            id,
            owed,
            member,
            is_abandoned,
            request,
            turn,
            stage,
            is_counted,
            is_unanswered,
            replies,
        }
    }

    pub fn is_being_counted(&self) -> bool {
        self.is_unanswered
    }

    pub fn has_place(&self) -> bool {
        self.turn.is_some()
    }

    pub fn pass(&self) -> Option<&Pass> {
        self.turn.as_ref()?.tally.pass.as_ref()
    }

    /// The frame to send for one that stays here, if the room has not yet looked at it.
    pub fn count(&mut self) -> Option<ToHost> {
        if self.stage != Stage::Here || self.is_counted {
            return None;
        }
        (self.stage, self.is_unanswered) = (Stage::BeingCounted, true);
        self.expect_within(SILENT_FOR);
        Some(ToHost::Count { id: self.id, request: Box::new(self.request.clone()) })
    }

    /// The frame to send at its turn, once any count is back.
    pub fn ask(&mut self) -> Option<ToHost> {
        let turn = self.turn.as_mut().filter(|_| self.stage == Stage::Here)?;
        turn.tally.sent();
        let client = turn.client.clone();
        (self.stage, self.is_unanswered) = (Stage::Asked, true);
        self.expect_within(SILENT_FOR);
        self.tell_ahead(0);
        Some(ToHost::Ask { id: self.id, client, request: Box::new(self.request.clone()) })
    }

    /// Once, and only while its caller has seen nothing of an answer. Returns whether it waits again.
    pub fn take_back(&mut self) -> bool {
        let Some(turn) = &mut self.turn else { return false };
        if self.stage != Stage::Asked || turn.is_resent || turn.tally.has_output() {
            return false;
        }
        (self.stage, turn.is_resent) = (Stage::Here, true);
        turn.tally.taken_back();
        true
    }

    /// An error ends the request.
    pub fn hear(&mut self, event: Event, context: Option<u32>) -> Outcome {
        self.is_unanswered = false;
        let event = match event {
            // It has not been asked yet, so it only goes without its count.
            Event::Failed(Problem {
                code: Code::UpstreamBusy { .. } | Code::MemberLimit, ..
            }) if self.stage == Stage::BeingCounted && self.has_place() => {
                Event::Counted(Count::default())
            }
            event => event,
        };
        match event {
            _ if event.is_last() => self.owed = None,
            Event::Accepted(_) | Event::Queued { .. } => self.expect_within(QUEUED_FOR),
            _ => self.expect_within(SILENT_FOR),
        }
        match (&event, self.stage) {
            (Event::Failed(problem), _) => return Err(problem.clone().into()),
            (Event::Counted(count), Stage::BeingCounted) => {
                (self.stage, self.is_counted) = (Stage::Here, true);
                // The host counts a prompt of any size, so for one that waits the judgement is ours.
                if self.has_place() {
                    count.check_fit(context, self.request.prompt_ceiling)?;
                }
            }
            (Event::Counted(_), _) | (_, Stage::Here | Stage::BeingCounted) => {
                return Err(ApiError::broken_protocol());
            }
            (_, Stage::Asked) => self.is_counted = true,
        }
        self.turn.iter_mut().for_each(|turn| turn.tally.hear(&event));
        Ok(event)
    }

    /// The room is at work on its behalf, and says so in another way.
    pub fn wait_anew(&mut self) {
        if let Some(Owed { patience, .. }) = self.owed {
            self.expect_within(patience);
        }
    }

    pub fn tell_ahead(&mut self, ahead: u32) {
        if self.turn.as_mut().is_some_and(|turn| turn.ahead.replace(ahead) != Some(ahead)) {
            self.tell(Ok(Event::Queued { ahead }));
        }
    }

    /// Its slot is free before its caller hears, who may ask again at once.
    pub fn end(mut self, outcome: Outcome) {
        if let (Some(mut turn), Err(error)) = (self.turn.take(), &outcome) {
            turn.tally.fail(error.cause);
        }
        self.tell(outcome);
    }

    pub fn tell(&self, outcome: Outcome) {
        // A client that is gone has a `Withdraw` on its way.
        let _ = self.replies.send(outcome);
    }

    fn expect_within(&mut self, patience: Duration) {
        self.owed = Some(Owed { deadline: Instant::now() + patience, patience });
    }
}
