//! The host's end of every link.

use std::collections::{BTreeMap, VecDeque};

use super::seal::{Answering, Hello, Packet, Session};
use super::stream::FrameStream;
use super::uplink::{Uplink, UplinkEvent};
use super::{Endpoint, SocketAction, SocketEvent};
use crate::frame::{Introduction, ToHost, ToMember};
use crate::invite::{DeviceKey, HostSecret, InviteSecret, PublicKey};
use crate::limits::{MAX_BACKLOG_BYTES, MAX_LINKS, RESUME_WITHIN, SILENCE};
use crate::problem::Problem;
use crate::relay::{PeerId, ToRelay};
use crate::{Malformed, Millis, decode, encode, random};

pub struct HostEnd {
    key: DeviceKey,
    uplink: Uplink,
    /// Sockets in mid-handshake, and since when.
    callers: BTreeMap<PeerId, (Answering, Millis)>,
    links: BTreeMap<LinkId, Link>,
    last_link: LinkId,
    events: VecDeque<HostEvent>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LinkId(pub u64);

impl LinkId {
    /// Never given to a link through the relay: it is the host's own page or terminal.
    pub const LOCAL: Self = Self(0);
}

#[derive(Debug, PartialEq)]
pub enum HostCommand {
    Send(LinkId, ToMember),
    /// Sends `Dismissed` and forgets the link.
    Dismiss(LinkId, Problem),
}

#[derive(Debug, PartialEq)]
pub enum HostEvent {
    /// The room is claimed at the relay.
    Online,
    Offline(Problem),
    /// The last event: trying again cannot help.
    Ended(Problem),
    /// `key` is proven. Whether `secret` is the invite's is for the room to judge.
    Joined {
        link: LinkId,
        key: PublicKey,
        secret: InviteSecret,
        introduction: Introduction,
    },
    Frame(LinkId, ToHost),
    /// The link's socket has closed while the relay is up. It may yet resume.
    Dropped(LinkId),
    Left(LinkId),
}

struct Link {
    /// The member's key, and its own name for the link.
    owner: (PublicKey, u64),
    stream: FrameStream,
    transport: Option<(PeerId, Session)>,
    last_up: Millis,
}

impl HostEnd {
    pub fn new(secret: &HostSecret) -> Self {
        let instance = u64::from_le_bytes(random());
        Self {
            key: secret.host_key(),
            uplink: Uplink::new(ToRelay::Claim { token: secret.claim_token(), instance }),
            callers: BTreeMap::new(),
            links: BTreeMap::new(),
            last_link: LinkId::LOCAL,
            events: VecDeque::new(),
        }
    }

    fn on_uplink(&mut self, now: Millis, event: UplinkEvent) {
        match event {
            UplinkEvent::Up => self.events.push_back(HostEvent::Online),
            UplinkEvent::Deliver(peer, bytes) => {
                if self.on_delivery(now, peer, &bytes).is_err() {
                    self.drop_peer(peer);
                }
            }
            UplinkEvent::Left(peer) => {
                let is_on =
                    |link: &Link| link.transport.as_ref().is_some_and(|(its, _)| *its == peer);
                let dropped = self.links.iter().filter(|(_, link)| is_on(link));
                self.events.extend(dropped.map(|(&id, _)| HostEvent::Dropped(id)));
                self.forget_peer(peer);
            }
            UplinkEvent::Down(problem) => {
                self.callers.clear();
                self.links.values_mut().for_each(|link| link.transport = None);
                self.events.push_back(HostEvent::Offline(problem));
            }
            UplinkEvent::Over(problem) => self.events.push_back(HostEvent::Ended(problem)),
        }
    }

    fn on_delivery(&mut self, now: Millis, peer: PeerId, bytes: &[u8]) -> Result<(), Malformed> {
        let carried = self.links.iter_mut().find_map(|(&id, link)| match &mut link.transport {
            Some((its_peer, session)) if *its_peer == peer => Some((id, session)),
            _ => None,
        });
        if let Some((id, session)) = carried {
            let packet = session.open(now, bytes)?;
            // It was sealed, so a packet that makes no sense is the member's fault, not the relay's.
            if self.on_packet(id, packet).is_err() {
                self.end_link(id);
            }
        } else if let Some((noise, _)) = self.callers.remove(&peer) {
            let (session, key, hello) = noise.finish(now, bytes)?;
            self.on_hello(now, peer, session, key, hello)?;
        } else {
            let (noise, reply) = Answering::start(&self.key, bytes);
            if self.callers.len() >= MAX_LINKS {
                return Err(Malformed);
            }
            self.uplink.send(peer, reply);
            self.callers.insert(peer, (noise.ok_or(Malformed)?, now));
        }
        Ok(())
    }

    fn on_hello(
        &mut self,
        now: Millis,
        peer: PeerId,
        mut session: Session,
        key: PublicKey,
        hello: Hello,
    ) -> Result<(), Malformed> {
        let owner = (key, hello.link);
        let known = self.links.iter().find(|(_, link)| link.owner == owner).map(|(&id, _)| id);
        let id = match (known, hello.resume) {
            (Some(id), _) => id,
            (None, Some(_)) => {
                self.uplink.send(peer, session.seal(now, &Packet::Unknown));
                return Ok(());
            }
            (None, None) => {
                self.last_link.0 += 1;
                let Hello { secret, introduction, .. } = hello;
                let link = self.last_link;
                self.events.push_back(HostEvent::Joined { link, key, secret, introduction });
                link
            }
        };
        let new = || Link { owner, stream: FrameStream::default(), transport: None, last_up: now };
        let link = self.links.entry(id).or_insert_with(new);
        link.stream.resume(hello.resume.unwrap_or(0))?;
        let welcome = Packet::Welcome { received: link.stream.received() };
        self.uplink.send(peer, session.seal(now, &welcome));
        if let Some((replaced, _)) = link.transport.replace((peer, session)) {
            self.uplink.tell(&ToRelay::Drop(replaced));
        }
        Ok(())
    }

    fn on_packet(&mut self, id: LinkId, packet: Packet) -> Result<(), Malformed> {
        match (packet, self.links.get_mut(&id)) {
            (Packet::Chunk(chunk), Some(link)) => {
                for frame in link.stream.receive(chunk)? {
                    self.events.push_back(HostEvent::Frame(id, decode(&frame)?));
                }
            }
            (Packet::Goodbye, _) => self.end_link(id),
            _ => return Err(Malformed),
        }
        Ok(())
    }

    fn send(&mut self, id: LinkId, frame: &ToMember) {
        let Some(link) = self.links.get_mut(&id) else { return };
        link.stream.push(&encode(frame));
        if link.stream.backlog() > MAX_BACKLOG_BYTES {
            self.end_link(id);
        }
    }

    fn end_link(&mut self, id: LinkId) {
        let Some(link) = self.links.remove(&id) else { return };
        if let Some((peer, _)) = link.transport {
            self.uplink.tell(&ToRelay::Drop(peer));
        }
        self.events.push_back(HostEvent::Left(id));
    }

    fn drop_peer(&mut self, peer: PeerId) {
        self.uplink.tell(&ToRelay::Drop(peer));
        self.forget_peer(peer);
    }

    fn forget_peer(&mut self, peer: PeerId) {
        self.callers.remove(&peer);
        for link in self.links.values_mut() {
            link.transport.take_if(|(its_peer, _)| *its_peer == peer);
        }
    }

    fn expire(&mut self, now: Millis) {
        let slow = self.callers.iter().filter(|(_, (_, since))| now >= since + SILENCE);
        let mut silent: Vec<PeerId> = slow.map(|(&peer, _)| peer).collect();
        let mut gone = Vec::new();
        for (&id, link) in &mut self.links {
            match &link.transport {
                Some((peer, session)) if session.is_silent(now) => silent.push(*peer),
                Some(_) => link.last_up = now,
                None if now >= link.last_up + RESUME_WITHIN => gone.push(id),
                None => {}
            }
        }
        silent.into_iter().for_each(|peer| self.drop_peer(peer));
        gone.into_iter().for_each(|id| self.end_link(id));
    }
}

impl Link {
    fn flush(&mut self, now: Millis, uplink: &mut Uplink) {
        let Some((peer, session)) = &mut self.transport else { return };
        while let Some(sealed) = session.poll_chunk(now, &mut self.stream) {
            uplink.send(*peer, sealed);
        }
    }
}

impl Endpoint for HostEnd {
    type Command = HostCommand;
    type Event = HostEvent;

    fn command(&mut self, now: Millis, command: HostCommand) {
        match command {
            HostCommand::Send(id, frame) => self.send(id, &frame),
            HostCommand::Dismiss(id, problem) => {
                self.send(id, &ToMember::Dismissed(problem));
                if let Some(link) = self.links.get_mut(&id) {
                    link.flush(now, &mut self.uplink);
                }
                self.end_link(id);
            }
        }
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
        self.expire(now);
        self.links.values_mut().for_each(|link| link.flush(now, &mut self.uplink));
    }

    fn leave(&mut self, now: Millis) {
        for link in self.links.values_mut() {
            link.flush(now, &mut self.uplink);
            if let Some((peer, session)) = &mut link.transport {
                self.uplink.send(*peer, session.seal(now, &Packet::Goodbye));
            }
        }
        self.uplink.stop();
    }

    fn is_over(&self) -> bool {
        self.uplink.is_over()
    }

    fn poll_action(&mut self) -> Option<SocketAction> {
        self.uplink.poll_action()
    }

    fn poll_event(&mut self) -> Option<HostEvent> {
        self.events.pop_front()
    }
}
