//! Tells an app that has stopped answering, or says too much, from one in a slowed tab.

use pooled_protocol::Millis;

pub const BEAT: Millis = 500;
/// Beats are counted, not time: a hidden tab's timers are slow, and a sleeping laptop's stand still.
const HUNG_AFTER: u32 = 6;
/// A busy device takes its time to start a process.
const ABSENT_AFTER: u32 = 60;
/// When a frame that has not started is tried anew, in case it has met a stuck process.
const RETRY_AT: [u32; 2] = [6, 24];
/// How long a page that is still loading is waited for.
pub const SETTLED_AFTER: Millis = 2_000;
/// However long they take: an app may redirect, and the device may be busy.
const FREE_LOADS: u32 = 3;
/// In bytes a second, at `MESSAGE_COST` more for each message. The runtime stays far below it.
const ALLOWANCE: u64 = 100 << 20;
const MESSAGE_COST: u64 = 20 << 10;

#[derive(Debug, Default)]
pub struct Pulse {
    has_started: bool,
    is_leaving: bool,
    unanswered: u32,
    second: Millis,
    spent: u64,
}

/// The pages that an app has loaded, by links or by reloading, while none has come to rest.
#[derive(Debug, Clone, Copy, Default)]
pub struct Loads {
    count: u32,
    since: Millis,
}

/// Why an app was stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("The page did not answer for 3 s and was stopped: look for a loop that never ends.")]
    Hung,
    #[error(
        "The page tried to go to another address and was stopped: only links to the project's own pages work."
    )]
    Left,
    #[error("The page reloaded, stored or reported without pause, and was stopped.")]
    Flooded,
    #[error(
        "The page went on loading itself or other pages, and was stopped: look for a script that clicks a link or reloads."
    )]
    Restless,
    #[error("The preview's sandbox did not start: check that `pooled` still runs.")]
    Absent,
}

impl Loads {
    pub fn add(&mut self, now: Millis) -> Result<(), Failure> {
        *self =
            Self { count: self.count + 1, since: if self.count == 0 { now } else { self.since } };
        let is_restless = self.count > FREE_LOADS && now - self.since >= SETTLED_AFTER;
        if is_restless { Err(Failure::Restless) } else { Ok(()) }
    }
}

impl Pulse {
    /// It may start again, by reloading itself.
    pub fn started(&mut self, now: Millis) -> Result<(), Failure> {
        (self.has_started, self.is_leaving, self.unanswered) = (true, false, 0);
        self.heard(now, ALLOWANCE / 10)
    }

    pub fn answered(&mut self) {
        self.unanswered = 0;
    }

    pub fn leaving(&mut self) {
        self.is_leaving = true;
    }

    pub fn heard(&mut self, now: Millis, bytes: u64) -> Result<(), Failure> {
        if self.second != now / 1_000 {
            (self.second, self.spent) = (now / 1_000, 0);
        }
        self.spent += bytes + MESSAGE_COST;
        if self.spent > ALLOWANCE { Err(Failure::Flooded) } else { Ok(()) }
    }

    pub fn has_started(&self) -> bool {
        self.has_started
    }

    /// Whether its process may be in a loop that never ends.
    pub fn is_suspect(&self) -> bool {
        if self.has_started { self.unanswered > 1 } else { RETRY_AT.contains(&self.unanswered) }
    }

    pub fn beat(&mut self) -> Result<(), Failure> {
        self.unanswered += 1;
        match self.unanswered {
            ..=HUNG_AFTER => Ok(()),
            ..=ABSENT_AFTER if !self.has_started => Ok(()),
            _ if !self.has_started => Err(Failure::Absent),
            _ if self.is_leaving => Err(Failure::Left),
            _ => Err(Failure::Hung),
        }
    }
}
