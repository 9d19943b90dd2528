//! The links between the devices of a pool, as a state machine with no I/O.
//!
//! Every pair starts on a tunnel through the members' links to the host, and moves to a WebRTC data
//! channel if one opens and is no slower. A dead channel falls back to the tunnel. Frames arrive
//! once and in order through all of that.

mod dialler;
mod lane;
mod path;
mod peer;

use std::collections::{BTreeMap, BTreeSet};

use pooled_protocol::Millis;
use pooled_protocol::direct::{DirectCommand, DirectEvent};
use pooled_protocol::limits::MAX_LINKS;
use pooled_protocol::pool::{DeviceId, PeerFrame};
use pooled_protocol::view::LinkView;

use self::peer::Peer;

/// Between heartbeats, on each path.
pub const PULSE: Millis = 500;
/// For a platform to gather its candidates. A STUN server that is silent for so long is left out.
pub const GATHERING: Millis = 3_000;

/// One device's end of all its links. After any input it is owed [`Self::advance`].
pub struct Mesh {
    me: DeviceId,
    takes_calls: bool,
    peers: BTreeMap<DeviceId, Peer>,
    /// Their late parcels must not open a link again.
    forgotten: BTreeSet<DeviceId>,
    out: Vec<Output>,
}

#[derive(Debug)]
pub enum Output {
    /// For that device, by way of the host.
    Tunnel(DeviceId, Vec<u8>),
    Direct(DirectCommand),
    Frame(DeviceId, PeerFrame),
    /// That device has sent what no sound one does.
    Malformed(DeviceId),
}

impl Mesh {
    pub fn new(me: DeviceId, takes_calls: bool) -> Self {
        let (peers, forgotten, out) = Default::default();
        Self { me, takes_calls, peers, forgotten, out }
    }

    /// Sending to a device, or hearing from it, does so too.
    pub fn connect(&mut self, id: DeviceId) {
        self.peer(id);
    }

    pub fn forget(&mut self, now: Millis, id: DeviceId) {
        self.forgotten.insert(id);
        if let Some(mut peer) = self.peers.remove(&id) {
            peer.hang_up(now, &mut self.out);
        }
    }

    /// Ends every link.
    pub fn close(mut self, now: Millis) -> Vec<Output> {
        self.peers.values_mut().for_each(|peer| peer.hang_up(now, &mut self.out));
        self.out
    }

    pub fn send(&mut self, now: Millis, to: DeviceId, frame: PeerFrame) {
        if let Some((peer, _)) = self.peer(to) {
            peer.send(now, frame);
        }
    }

    pub fn tunnelled(&mut self, now: Millis, from: DeviceId, bytes: &[u8]) {
        if let Some((peer, out)) = self.peer(from)
            && peer.receive(now, None, bytes, out).is_err()
        {
            out.push(Output::Malformed(from));
        }
    }

    /// It has sent something for another device, which its heartbeats may be waiting behind.
    pub fn overhear(&mut self, now: Millis, id: DeviceId) {
        self.peers.entry(id).and_modify(|peer| peer.overhear(now));
    }

    pub fn on_direct(&mut self, now: Millis, event: DirectEvent) {
        use DirectEvent::{Closed, Described, Message, Opened};
        let (Described(call, _) | Opened(call) | Message(call, _) | Closed(call)) = event;
        if let Some(peer) = self.peers.get_mut(&call.peer).filter(|peer| peer.is_on(call))
            && peer.on_direct(now, event, &mut self.out).is_err()
        {
            self.out.push(Output::Malformed(call.peer));
        }
    }

    /// Acts on the time, and returns all that is to be sent or has been received.
    pub fn advance(&mut self, now: Millis) -> Vec<Output> {
        self.peers.values_mut().for_each(|peer| peer.advance(now, &mut self.out));
        std::mem::take(&mut self.out)
    }

    /// When it is next owed [`Self::advance`] with no input.
    pub fn deadline(&self) -> Option<Millis> {
        self.peers.values().map(Peer::deadline).min()
    }

    pub fn last_heard(&self, id: DeviceId) -> Option<Millis> {
        self.peers.get(&id)?.last_heard()
    }

    pub fn link(&self, id: DeviceId) -> Option<LinkView> {
        self.peers.get(&id)?.view()
    }

    pub fn links(&self) -> impl Iterator<Item = (DeviceId, LinkView)> {
        self.peers.iter().filter_map(|(&id, peer)| Some((id, peer.view()?)))
    }

    fn peer(&mut self, id: DeviceId) -> Option<(&mut Peer, &mut Vec<Output>)> {
        let Self { me, takes_calls, peers, forgotten, out } = self;
        let has_room = peers.len() < MAX_LINKS || peers.contains_key(&id);
        let is_known = has_room && id != *me && !forgotten.contains(&id);
        is_known.then(|| (peers.entry(id).or_insert_with(|| Peer::new(*me, id, *takes_calls)), out))
    }
}
