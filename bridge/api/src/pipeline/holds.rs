//! Why nothing is sent to the room for now, after it has turned a request away.

use std::time::Duration;

use pooled_protocol::limits::MAX_WAITING;
use pooled_protocol::view::{RoomView, TurnState};
use tokio::time::{Instant, sleep_until};

use crate::error::Cause;

/// A caller is better told of a longer wait than kept in it.
const LONGEST_RESET: Duration = Duration::from_secs(30 * 60);
/// A queue that stays full for this long gets the request all the same, and so refuses it for good.
const FULL_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Holds {
    upstream_reset: Option<Instant>,
    room_full: Option<Instant>,
}

impl Holds {
    /// Returns whether the refusal is one to wait out. A full room is that only under a policy.
    pub fn begin(&mut self, cause: Cause, has_plan: bool) -> bool {
        match cause {
            Cause::UpstreamBusy { wait } if Duration::from_millis(wait) <= LONGEST_RESET => {
                let reset = Instant::now() + Duration::from_millis(wait);
                self.upstream_reset = self.upstream_reset.max(Some(reset));
            }
            Cause::QueueFull if has_plan => self.room_full = Some(Instant::now() + FULL_FOR),
            _ => return false,
        }
        true
    }

    pub fn see(&mut self, room: &RoomView) {
        if room.turns.iter().filter(|turn| turn.state == TurnState::Waiting).count() < MAX_WAITING {
            self.room_full = None;
        }
    }

    pub fn is_on(&self) -> bool {
        self.until().is_some()
    }

    /// Returns when the holds that are on have run out.
    pub async fn expired(&self) -> Option<()> {
        sleep_until(self.until()?).await;
        Some(())
    }

    fn until(&self) -> Option<Instant> {
        self.upstream_reset.max(self.room_full)
    }
}
