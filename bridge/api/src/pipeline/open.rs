//! One request that the dispatcher holds, and what the room owes it.

use std::time::Duration;

use pooled_protocol::event::{Count, Event};
use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::problem::Problem;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::{Outcome, prompt_limit};
use crate::error::ApiError;

/// Prefill reports its progress, so even a long prompt is never this silent.
const SILENT_FOR: Duration = Duration::from_secs(5 * 60);
/// In the host's queue, others' turns may take long and say nothing.
const QUEUED_FOR: Duration = Duration::from_secs(30 * 60);

pub struct Open {
    pub id: RequestId,
    /// False for a request that is only counted.
    pub has_place: bool,
    /// Set while the room has the request, to count or to answer.
    pub owed: Option<Owed>,
    /// Its `Ask`, or its `Count` if it has no place, until that is sent.
    unsent: Option<ToHost>,
    is_being_counted: bool,
    replies: UnboundedSender<Outcome>,
}

#[derive(Clone, Copy)]
pub struct Owed {
    pub deadline: Instant,
    pub patience: Duration,
}

impl Open {
    pub fn new(id: RequestId, frame: ToHost, replies: UnboundedSender<Outcome>) -> Self {
        let has_place = matches!(frame, ToHost::Ask { .. });
        Self { id, has_place, owed: None, unsent: Some(frame), is_being_counted: false, replies }
    }

    /// The frame to send when it cannot be asked at once.
    pub fn count(&mut self) -> Option<ToHost> {
        let count = match &self.unsent {
            Some(ToHost::Ask { request, .. }) => {
                ToHost::Count { id: self.id, request: request.clone() }
            }
            _ => self.unsent.take()?,
        };
        self.is_being_counted = true;
        self.expect_within(SILENT_FOR);
        Some(count)
    }

    /// The frame to send at its turn, once any count is back.
    pub fn ask(&mut self) -> Option<ToHost> {
        let ask = self.unsent.take_if(|_| !self.is_being_counted)?;
        self.expect_within(SILENT_FOR);
        Some(ask)
    }

    /// An error ends the request.
    pub fn hear(&mut self, event: Event, context: Option<u32>) -> Outcome {
        match event {
            _ if event.is_last() => self.owed = None,
            Event::Accepted(_) | Event::Queued { .. } => self.expect_within(QUEUED_FOR),
            _ => self.expect_within(SILENT_FOR),
        }
        match event {
            Event::Failed(problem) => Err(problem.into()),
            Event::Counted(count) if self.is_being_counted => {
                self.is_being_counted = false;
                if let Some(ToHost::Ask { request, .. }) = &self.unsent {
                    check_fit(count, context, request.prompt_ceiling)?;
                }
                Ok(event)
            }
            Event::Counted(_) => Err(ApiError::broken_protocol()),
            _ if self.is_being_counted || self.unsent.is_some() => Err(ApiError::broken_protocol()),
            _ => Ok(event),
        }
    }

    /// The room is at work on its behalf, and says so in another way.
    pub fn wait_anew(&mut self) {
        if let Some(Owed { patience, .. }) = self.owed {
            self.expect_within(patience);
        }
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
