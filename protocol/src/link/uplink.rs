//! A socket to the relay that is dialled again whenever it breaks or falls silent.

use std::collections::VecDeque;

use crate::limits::{HEARTBEAT, RETRY_EVERY, SILENCE};
use crate::problem::{Code, Problem};
use crate::relay::{FromRelay, PeerId, ToRelay, read_version, version_message};
use crate::{Millis, VERSION, decode, encode};

pub struct Uplink {
    /// `Claim` or `Join`.
    opening: ToRelay,
    state: State,
    last_heard: Millis,
    last_ping: Millis,
    actions: VecDeque<SocketAction>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Waiting { until: Millis },
    Dialling,
    AwaitingVersion,
    Open,
    Over,
}

/// What an endpoint asks of its driver. There is at most one socket at a time.
#[derive(Debug, PartialEq)]
pub enum SocketAction {
    Dial,
    Send(Vec<u8>),
    /// Nothing more may be reported of this socket.
    Close,
}

#[derive(Debug, PartialEq)]
pub enum SocketEvent {
    Opened,
    Message(Vec<u8>),
    /// Also when dialling fails.
    Closed(String),
}

pub enum UplinkEvent {
    Up,
    Deliver(PeerId, Vec<u8>),
    Left(PeerId),
    /// It is tried again.
    Down(Problem),
    /// It is not.
    Over(Problem),
}

impl Uplink {
    pub fn new(opening: ToRelay) -> Self {
        let state = State::Waiting { until: 0 };
        Self { opening, state, last_heard: 0, last_ping: 0, actions: VecDeque::new() }
    }

    pub fn handle(&mut self, now: Millis, event: SocketEvent) -> Option<UplinkEvent> {
        self.last_heard = now;
        match (self.state, event) {
            (State::Waiting { .. } | State::Over, _) => None,
            (_, SocketEvent::Opened) => {
                self.state = State::AwaitingVersion;
                self.actions.push_back(SocketAction::Send(version_message()));
                self.actions.push_back(SocketAction::Send(encode(&self.opening)));
                None
            }
            (_, SocketEvent::Closed(cause)) => Some(self.fail(now, unreachable(&cause))),
            (State::Open, SocketEvent::Message(bytes)) => self.on_message(now, &bytes),
            (_, SocketEvent::Message(bytes)) => self.on_version(now, &bytes),
        }
    }

    pub fn tick(&mut self, now: Millis) -> Option<UplinkEvent> {
        match self.state {
            State::Waiting { until } if now >= until => {
                self.state = State::Dialling;
                self.last_heard = now;
                self.actions.push_back(SocketAction::Dial);
            }
            State::Waiting { .. } | State::Over => {}
            _ if now >= self.last_heard + SILENCE => {
                return Some(self.fail(now, unreachable("it does not answer")));
            }
            State::Open if now >= self.last_ping + HEARTBEAT => {
                self.last_ping = now;
                self.tell(&ToRelay::Ping);
            }
            _ => {}
        }
        None
    }

    pub fn send(&mut self, to: PeerId, bytes: Vec<u8>) {
        self.tell(&ToRelay::Send { to, bytes });
    }

    pub fn tell(&mut self, message: &ToRelay) {
        if self.state == State::Open {
            self.actions.push_back(SocketAction::Send(encode(message)));
        }
    }

    /// Gives up this socket, and dials again unless `problem` rules that out.
    pub fn fail(&mut self, now: Millis, problem: Problem) -> UplinkEvent {
        if matches!(problem.code, Code::VersionMismatch | Code::Forbidden | Code::HostUnverified) {
            self.stop();
            return UplinkEvent::Over(problem);
        }
        self.redial(now + RETRY_EVERY);
        UplinkEvent::Down(problem)
    }

    pub fn redial(&mut self, at: Millis) {
        self.actions.push_back(SocketAction::Close);
        self.state = State::Waiting { until: at };
    }

    /// What was sent before still goes out.
    pub fn stop(&mut self) {
        self.state = State::Over;
    }

    pub fn is_over(&self) -> bool {
        self.state == State::Over
    }

    pub fn poll_action(&mut self) -> Option<SocketAction> {
        self.actions.pop_front()
    }

    fn on_version(&mut self, now: Millis, bytes: &[u8]) -> Option<UplinkEvent> {
        let problem = match read_version(bytes) {
            Ok(VERSION) => {
                self.state = State::Open;
                return None;
            }
            Ok(theirs) => Problem::version_mismatch("the relay", theirs),
            Err(_) => unreachable("something else answers at its address"),
        };
        Some(self.fail(now, problem))
    }

    fn on_message(&mut self, now: Millis, bytes: &[u8]) -> Option<UplinkEvent> {
        match decode(bytes) {
            Ok(FromRelay::Opened) => Some(UplinkEvent::Up),
            Ok(FromRelay::Deliver { from, bytes }) => Some(UplinkEvent::Deliver(from, bytes)),
            Ok(FromRelay::Left(peer)) => Some(UplinkEvent::Left(peer)),
            Ok(FromRelay::Pong) => None,
            Ok(FromRelay::Refused(problem)) => Some(self.fail(now, problem)),
            Err(_) => Some(self.fail(now, unreachable("it sent a malformed message"))),
        }
    }
}

fn unreachable(cause: &str) -> Problem {
    let message = format!(
        "The relay cannot be reached ({cause}): check that it runs, \
         and that no proxy blocks websockets."
    );
    Problem::new(Code::RelayUnreachable, message)
}
