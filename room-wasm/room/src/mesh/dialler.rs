//! Brings up a direct channel to one peer, and tries again when there is none.

use pooled_protocol::direct::{Call, DirectCommand};
use pooled_protocol::pool::DeviceId;
use pooled_protocol::{Millis, random};
use serde::{Deserialize, Serialize};

/// For a call to open, or for an open one to be heard again.
const PATIENCE: Millis = 20_000;
/// The wait doubles with each call that never opens, as where UDP is blocked.
const FIRST_RETRY: Millis = 2_000;
const LAST_RETRY: Millis = 300_000;

pub struct Dialler {
    peer: DeviceId,
    /// The device with the lower id offers.
    offers: bool,
    state: State,
    retry: Millis,
}

#[derive(Clone, Copy)]
enum State {
    Idle { until: Millis },
    Calling { call: Call, since: Millis },
    Open { call: Call, since: Millis },
}

/// An offer or an answer.
#[derive(Debug, Serialize, Deserialize)]
pub struct Signal {
    pub number: u32,
    pub description: String,
}

impl Dialler {
    pub fn new(me: DeviceId, peer: DeviceId) -> Self {
        Self { peer, offers: me < peer, state: State::Idle { until: 0 }, retry: FIRST_RETRY }
    }

    pub fn call(&self) -> Option<Call> {
        match self.state {
            State::Idle { .. } => None,
            State::Calling { call, .. } | State::Open { call, .. } => Some(call),
        }
    }

    pub fn open_call(&self) -> Option<Call> {
        self.call().filter(|_| matches!(self.state, State::Open { .. }))
    }

    /// For a peer that takes calls. `last_heard` is on the present one.
    pub fn advance(&mut self, now: Millis, last_heard: Option<Millis>) -> Option<DirectCommand> {
        match self.state {
            State::Idle { until } if self.offers && now >= until => {
                Some(DirectCommand::Offer(self.begin(now, u32::from_le_bytes(random()))))
            }
            State::Calling { since, .. } | State::Open { since, .. }
                if now >= last_heard.unwrap_or(since) + PATIENCE =>
            {
                self.hang_up(now)
            }
            _ => None,
        }
    }

    pub fn signal(&mut self, now: Millis, signal: Signal) -> Vec<DirectCommand> {
        let Signal { number, description } = signal;
        if self.offers {
            let call = self.call().filter(|call| call.number == number);
            return Vec::from_iter(call.map(|call| DirectCommand::Finish(call, description)));
        }
        let close = self.hang_up(now);
        close
            .into_iter()
            .chain([DirectCommand::Answer(self.begin(now, number), description)])
            .collect()
    }

    pub fn opened(&mut self, now: Millis, call: Call) {
        (self.state, self.retry) = (State::Open { call, since: now }, FIRST_RETRY);
    }

    pub fn hang_up(&mut self, now: Millis) -> Option<DirectCommand> {
        let call = self.call()?;
        self.state = State::Idle { until: now + self.retry };
        self.retry = LAST_RETRY.min(2 * self.retry);
        Some(DirectCommand::Close(call))
    }

    fn begin(&mut self, now: Millis, number: u32) -> Call {
        let call = Call { peer: self.peer, number };
        self.state = State::Calling { call, since: now };
        call
    }
}
