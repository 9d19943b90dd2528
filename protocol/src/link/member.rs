//! A member's end of its link.

use std::collections::VecDeque;

use super::seal::{Calling, Hello, Packet, Session};
use super::stream::FrameStream;
use super::uplink::{Uplink, UplinkEvent};
use super::{Endpoint, LinkEvent, SocketAction, SocketEvent};
use crate::frame::{Introduction, ToHost, ToMember};
use crate::invite::{DeviceKey, Ticket};
use crate::limits::{MAX_NAME_CHARS, RESUME_WITHIN, RETRY_EVERY, SILENCE};
use crate::problem::{Code, Problem};
use crate::relay::{PeerId, ToRelay};
use crate::{Malformed, Millis, decode, encode, random};

pub struct MemberEnd {
    ticket: Ticket,
    key: DeviceKey,
    introduction: Introduction,
    uplink: Uplink,
    transport: Transport,
    link: Link,
    /// The interruption last reported, so that retries do not repeat it.
    reported: Option<Code>,
    events: VecDeque<LinkEvent>,
}

enum Transport {
    Down,
    Calling { noise: Calling, since: Millis },
    AwaitingWelcome(Session),
    Up(Session),
}

struct Link {
    id: u64,
    stream: FrameStream,
    /// When it last had a transport; `None` until the host has welcomed it.
    last_up: Option<Millis>,
}

impl MemberEnd {
    pub fn new(ticket: Ticket, key: DeviceKey, mut introduction: Introduction) -> Self {
        introduction.name = introduction.name.chars().take(MAX_NAME_CHARS).collect();
        Self {
            ticket,
            key,
            introduction,
            uplink: Uplink::new(ToRelay::Join),
            transport: Transport::Down,
            link: Link::new(),
            reported: None,
            events: VecDeque::new(),
        }
    }

    fn on_uplink(&mut self, now: Millis, event: UplinkEvent) {
        match event {
            UplinkEvent::Up => {
                let (noise, first) = Calling::start(&self.key, &self.ticket.host_key);
                self.transport = Transport::Calling { noise, since: now };
                self.uplink.send(PeerId::HOST, first);
            }
            UplinkEvent::Deliver(_, bytes) => {
                if let Err(problem) = self.on_delivery(now, &bytes) {
                    self.interrupt(now, problem);
                }
            }
            UplinkEvent::Left(_) => {}
            UplinkEvent::Down(problem) => {
                self.transport = Transport::Down;
                if self.reported.replace(problem.code) != Some(problem.code) {
                    self.events.push_back(LinkEvent::Interrupted(problem));
                }
            }
            UplinkEvent::Over(problem) => self.end(problem),
        }
    }

    fn on_delivery(&mut self, now: Millis, bytes: &[u8]) -> Result<(), Problem> {
        let altered = |_| Problem::new(Code::LinkBroken, "A message was altered on its way.");
        match std::mem::replace(&mut self.transport, Transport::Down) {
            Transport::Down => {}
            Transport::Calling { noise, .. } => {
                let (session, last) = noise.finish(now, bytes, &self.hello())?;
                self.uplink.send(PeerId::HOST, last);
                self.transport = Transport::AwaitingWelcome(session);
            }
            Transport::AwaitingWelcome(mut session) | Transport::Up(mut session) => {
                let packet = session.open(now, bytes).map_err(altered)?;
                self.transport = Transport::Up(session);
                if self.on_packet(now, packet).is_err() {
                    let message =
                        "The host sent a malformed frame: both sides should update Pooled.";
                    self.lose(now + RETRY_EVERY, Problem::new(Code::LinkBroken, message));
                }
            }
        }
        Ok(())
    }

    fn on_packet(&mut self, now: Millis, packet: Packet) -> Result<(), Malformed> {
        match packet {
            Packet::Welcome { received } => {
                self.link.stream.resume(received)?;
                let was_open = self.link.last_up.replace(now).is_some();
                self.reported = None;
                self.events.push_back(if was_open {
                    LinkEvent::Resumed
                } else {
                    LinkEvent::Opened
                });
            }
            Packet::Unknown => {
                let message = "The host has restarted or was out of reach too long: ask again.";
                self.lose(now, Problem::new(Code::LinkBroken, message));
            }
            Packet::Goodbye => self.lose(now + RETRY_EVERY, room_over()),
            Packet::Chunk(chunk) => {
                for frame in self.link.stream.receive(chunk)? {
                    match decode(&frame)? {
                        ToMember::Dismissed(problem) => self.end(problem),
                        frame => self.events.push_back(LinkEvent::Frame(frame)),
                    }
                }
            }
        }
        Ok(())
    }

    fn hello(&self) -> Hello {
        Hello {
            secret: self.ticket.secret,
            introduction: self.introduction.clone(),
            link: self.link.id,
            resume: self.link.last_up.map(|_| self.link.stream.received()),
        }
    }

    fn interrupt(&mut self, now: Millis, problem: Problem) {
        let event = self.uplink.fail(now, problem);
        self.on_uplink(now, event);
    }

    fn lose(&mut self, redial_at: Millis, problem: Problem) {
        self.uplink.redial(redial_at);
        self.transport = Transport::Down;
        self.link = Link::new();
        // What follows a lost room is its absence, which is no news.
        self.reported = Some(Code::NoRoom);
        self.events.push_back(LinkEvent::Lost(problem));
    }

    fn end(&mut self, problem: Problem) {
        self.uplink.stop();
        self.transport = Transport::Down;
        self.link = Link::new();
        self.events.push_back(LinkEvent::Ended(problem));
    }

    fn flush(&mut self, now: Millis) {
        if let Transport::Up(session) = &mut self.transport {
            while let Some(sealed) = session.poll_chunk(now, &mut self.link.stream) {
                self.uplink.send(PeerId::HOST, sealed);
            }
        }
    }
}

impl Endpoint for MemberEnd {
    type Command = ToHost;
    type Event = LinkEvent;

    fn command(&mut self, _now: Millis, frame: ToHost) {
        self.link.stream.push(&encode(&frame));
    }

    fn socket(&mut self, now: Millis, event: SocketEvent) {
        if let Some(event) = self.uplink.handle(now, event) {
            self.on_uplink(now, event);
        }
    }

    fn advance(&mut self, now: Millis) {
        if let Some(event) = self.uplink.tick(now) {
            self.on_uplink(now, event);
        }
        let host_is_silent = match &self.transport {
            Transport::Down => false,
            Transport::Calling { since, .. } => now >= since + SILENCE,
            Transport::AwaitingWelcome(session) | Transport::Up(session) => session.is_silent(now),
        };
        if host_is_silent {
            let message = "The host does not answer: its tab may be asleep, and should be woken.";
            self.interrupt(now, Problem::new(Code::LinkBroken, message));
        }
        if matches!(self.transport, Transport::Up(_)) {
            self.link.last_up = Some(now);
        } else if self.link.last_up.is_some_and(|last| now >= last + RESUME_WITHIN) {
            self.lose(now, room_over());
        }
        self.flush(now);
    }

    fn leave(&mut self, now: Millis) {
        self.flush(now);
        if let Transport::Up(session) = &mut self.transport {
            self.uplink.send(PeerId::HOST, session.seal(now, &Packet::Goodbye));
        }
        self.uplink.stop();
    }

    fn is_over(&self) -> bool {
        self.uplink.is_over()
    }

    fn poll_action(&mut self) -> Option<SocketAction> {
        self.uplink.poll_action()
    }

    fn poll_event(&mut self) -> Option<LinkEvent> {
        self.events.pop_front()
    }
}

impl Link {
    fn new() -> Self {
        Self { id: u64::from_le_bytes(random()), stream: FrameStream::default(), last_up: None }
    }
}

fn room_over() -> Problem {
    Problem::new(Code::RoomOver, "The host has gone: the room returns when the host reopens it.")
}
