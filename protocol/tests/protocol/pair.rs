//! A host, a member and a relay between them, on a clock that the test turns.

use pooled_protocol::frame::{Introduction, Kind};
use pooled_protocol::invite::{DeviceKey, HostSecret, Ticket};
use pooled_protocol::link::*;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::relay::{FromRelay, PeerId, ToRelay, version_message};
use pooled_protocol::{Millis, decode, encode};

pub struct Pair {
    pub now: Millis,
    pub secret: HostSecret,
    pub host: HostEnd,
    pub member: MemberEnd,
    pub host_heard: Vec<HostEvent>,
    pub member_heard: Vec<LinkEvent>,
    pub relay: Relay,
}

pub struct Relay {
    pub running: bool,
    /// Swallows all that it should forward.
    pub stalled: bool,
    /// Flips a bit of the next large message to the member.
    pub tamper: bool,
    pub version: Vec<u8>,
    /// Every payload that it has been given.
    pub saw: Vec<Vec<u8>>,
    claimed: bool,
    member: Option<PeerId>,
    last_peer: u32,
}

impl Pair {
    pub fn new() -> Self {
        Self::with_ticket(|_| {})
    }

    pub fn with_ticket(alter: impl FnOnce(&mut Ticket)) -> Self {
        let secret = HostSecret::generate();
        let mut ticket = secret.ticket();
        alter(&mut ticket);
        let introduction = Introduction::new("Guest", Kind::Person);
        Self {
            now: 0,
            host: HostEnd::new(&secret),
            member: MemberEnd::new(ticket, DeviceKey::generate(), introduction),
            secret,
            host_heard: Vec::new(),
            member_heard: Vec::new(),
            relay: Relay {
                running: true,
                stalled: false,
                tamper: false,
                version: version_message(),
                saw: Vec::new(),
                claimed: false,
                member: None,
                last_peer: 0,
            },
        }
    }

    /// An open link, with nothing heard yet.
    pub fn linked() -> Self {
        let mut pair = Self::new();
        pair.wait(2_000);
        assert_eq!(pair.member_heard.last(), Some(&LinkEvent::Opened));
        pair.host_heard.clear();
        pair.member_heard.clear();
        pair
    }

    pub fn wait(&mut self, duration: Millis) {
        for _ in 0..duration.div_ceil(100) {
            while self.step() {}
            self.now += 100;
        }
    }

    /// Carries one action of each side, and says whether there was any.
    pub fn step(&mut self) -> bool {
        self.host.advance(self.now);
        self.member.advance(self.now);
        let (by_host, by_member) = (self.host.poll_action(), self.member.poll_action());
        let busy = by_host.is_some() || by_member.is_some();
        by_host.into_iter().for_each(|action| self.act(Side::Host, action));
        by_member.into_iter().for_each(|action| self.act(Side::Member, action));
        self.host_heard.extend(std::iter::from_fn(|| self.host.poll_event()));
        self.member_heard.extend(std::iter::from_fn(|| self.member.poll_event()));
        busy
    }

    pub fn cut(&mut self, side: Side) {
        self.report(side, SocketEvent::Closed("cut".into()));
    }

    fn act(&mut self, side: Side, action: SocketAction) {
        match action {
            SocketAction::Dial if self.relay.running => {
                self.report(side, SocketEvent::Opened);
                self.report(side, SocketEvent::Message(self.relay.version.clone()));
            }
            SocketAction::Dial => self.cut(side),
            SocketAction::Close => self.close(side),
            SocketAction::Send(bytes) if bytes == version_message() => {}
            SocketAction::Send(bytes) => self.relay_message(side, decode(&bytes).unwrap()),
        }
    }

    fn relay_message(&mut self, side: Side, message: ToRelay) {
        match message {
            ToRelay::Claim { .. } => {
                self.relay.claimed = true;
                self.tell(side, FromRelay::Opened);
            }
            ToRelay::Join if self.relay.claimed => {
                self.relay.last_peer += 1;
                self.relay.member = Some(PeerId(self.relay.last_peer));
                self.tell(side, FromRelay::Opened);
            }
            ToRelay::Join => self.tell(side, FromRelay::Refused(Problem::new(Code::NoRoom, ""))),
            ToRelay::Ping => self.tell(side, FromRelay::Pong),
            ToRelay::Drop(peer) if self.relay.member == Some(peer) => self.cut(Side::Member),
            ToRelay::Drop(_) => {}
            ToRelay::Send { to, bytes } => self.forward(to, bytes),
        }
    }

    fn forward(&mut self, to: PeerId, mut bytes: Vec<u8>) {
        self.relay.saw.push(bytes.clone());
        let Some(member) = self.relay.member.filter(|_| !self.relay.stalled) else { return };
        if to == PeerId::HOST {
            self.tell(Side::Host, FromRelay::Deliver { from: member, bytes });
        } else if to == member {
            if bytes.len() > 1_000 && std::mem::take(&mut self.relay.tamper) {
                bytes[500] ^= 1;
            }
            self.tell(Side::Member, FromRelay::Deliver { from: PeerId::HOST, bytes });
        }
    }

    fn close(&mut self, side: Side) {
        match (side, self.relay.member.take()) {
            (Side::Host, member) => {
                self.relay.claimed = false;
                member.into_iter().for_each(|_| self.cut(Side::Member));
            }
            (Side::Member, Some(peer)) => self.tell(Side::Host, FromRelay::Left(peer)),
            (Side::Member, None) => {}
        }
    }

    fn tell(&mut self, side: Side, message: FromRelay) {
        self.report(side, SocketEvent::Message(encode(&message)));
    }

    fn report(&mut self, side: Side, event: SocketEvent) {
        match side {
            Side::Host => self.host.socket(self.now, event),
            Side::Member => self.member.socket(self.now, event),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Side {
    Host,
    Member,
}
