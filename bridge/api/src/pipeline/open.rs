//! One request that the dispatcher holds, and what the room owes it.

use std::time::Duration;

use pooled_protocol::event::{Count, Event};
use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::Request;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::tally::Tally;
use super::{Outcome, prompt_limit};
use crate::error::ApiError;
use crate::plans::Pass;

/// Prefill reports its progress, so even a long prompt is never this silent.
const SILENT_FOR: Duration = Duration::from_secs(5 * 60);
/// In the host's queue, others' turns may take long and say nothing.
const QUEUED_FOR: Duration = Duration::from_secs(30 * 60);

pub struct Open {
    pub id: RequestId,
    /// Set while the room has the request, to count or to answer.
    pub owed: Option<Owed>,
    request: Request,
    /// None for a request that is only counted, and takes no place.
    turn: Option<Turn>,
    stage: Stage,
    /// Whether the room has said how long the prompt is.
    is_counted: bool,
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
        turn: Option<Turn>,
        replies: UnboundedSender<Outcome>,
    ) -> Self {
        Self { id, owed: None, request, turn, stage: Stage::Here, is_counted: false, replies }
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
        self.stage = Stage::BeingCounted;
        self.expect_within(SILENT_FOR);
        Some(ToHost::Count { id: self.id, request: Box::new(self.request.clone()) })
    }

    /// The frame to send at its turn, once any count is back.
    pub fn ask(&mut self) -> Option<ToHost> {
        let turn = self.turn.as_mut().filter(|_| self.stage == Stage::Here)?;
        turn.tally.sent();
        let client = turn.client.clone();
        self.stage = Stage::Asked;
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
        let event = match event {
            // It has not been asked yet, so it only goes without its count.
            Event::Failed(Problem { code: Code::UpstreamBusy { .. }, .. })
                if self.stage == Stage::BeingCounted && self.has_place() =>
            {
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
                if self.has_place() {
                    check_fit(*count, context, self.request.prompt_ceiling)?;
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
        if let (Some(mut turn), Err(_)) = (self.turn.take(), &outcome) {
            turn.tally.fail();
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

/// The host counts a prompt of any size, so for one that waits the judgement is ours.
fn check_fit(count: Count, context: Option<u32>, ceiling: Option<u32>) -> Result<(), Problem> {
    let room = context.map(|context| prompt_limit(context).saturating_sub(count.hidden));
    match (count.prompt, room.into_iter().chain(ceiling).min()) {
        (Some(tokens), Some(limit)) if tokens > limit => Err(Problem::context_full(tokens, limit)),
        _ => Ok(()),
    }
}
