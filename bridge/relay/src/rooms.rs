//! Who is in which room, and where their messages go.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use pooled_protocol::invite::{ClaimToken, RoomId};
use pooled_protocol::limits::CHUNK_BYTES;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::relay::{FromRelay, PeerId, ToRelay};
use pooled_protocol::{Malformed, encode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::RelayConfig;
use crate::address::Address;
use crate::outbox::{Outbox, weight};

/// The most that one member may have waiting for the host, and so in front of the other members.
const SHARE_BYTES: usize = 4 * CHUNK_BYTES;

pub struct Rooms {
    config: RelayConfig,
    hosted: Mutex<HashMap<RoomId, Arc<Room>>>,
}

/// Lasts as long as one socket of its host.
struct Room {
    id: RoomId,
    instance: u64,
    address: Address,
    host: Arc<Outbox>,
    places: Arc<Semaphore>,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    last_id: u32,
    outboxes: HashMap<PeerId, Arc<Outbox>>,
}

/// A socket's place in a room. Dropping it tells those who must know.
pub enum Seat<'a> {
    Host(Host<'a>),
    Member(Member),
}

pub struct Host<'a> {
    rooms: &'a Rooms,
    room: Arc<Room>,
}

pub struct Member {
    room: Arc<Room>,
    id: PeerId,
    share: Arc<Semaphore>,
    /// Travels with `Left`, so that coming and going cannot grow the host's queue without bound.
    place: Option<OwnedSemaphorePermit>,
}

pub struct Claim {
    pub token: ClaimToken,
    pub instance: u64,
    pub address: Address,
}

impl Rooms {
    pub fn new(config: RelayConfig) -> Self {
        Self { config, hosted: Mutex::default() }
    }

    pub fn count(&self) -> usize {
        self.hosted.lock().unwrap().len()
    }

    pub fn hosts(&self, id: RoomId) -> bool {
        self.hosted.lock().unwrap().contains_key(&id)
    }

    pub fn claim(&self, id: RoomId, claim: Claim, host: Arc<Outbox>) -> Result<Seat<'_>, Problem> {
        let mut hosted = self.hosted.lock().unwrap();
        self.judge(id, &claim, &hosted)?;
        let Claim { instance, address, .. } = claim;
        let places = Arc::new(Semaphore::new(self.config.peers_per_room));
        let room =
            Arc::new(Room { id, instance, address, host, places, members: Mutex::default() });
        if let Some(earlier) = hosted.insert(id, room.clone()) {
            earlier.host.close();
        }
        Ok(Seat::Host(Host { rooms: self, room }))
    }

    fn judge(
        &self,
        id: RoomId,
        claim: &Claim,
        hosted: &HashMap<RoomId, Arc<Room>>,
    ) -> Result<(), Problem> {
        if claim.token.room() != id {
            let message = "Only its host can open this room: join it with the invite instead.";
            return Err(Problem::new(Code::Forbidden, message));
        }
        if self.config.only_room.is_some_and(|only| only != id) {
            let message = "This relay serves one room alone: \
                           open the host link that `pooled up` printed, or use `pooled relay`.";
            return Err(Problem::new(Code::Forbidden, message));
        }
        if hosted.get(&id).is_some_and(|room| room.instance != claim.instance) {
            let message = "Another tab or process is hosting this room: use that one, or close it.";
            return Err(Problem::new(Code::AlreadyHosting, message));
        }
        let others = hosted.values().filter(|room| room.address == claim.address && room.id != id);
        let limit = self.config.rooms_per_address;
        if others.count() >= limit {
            let message = format!("Your network already hosts {limit} rooms here: close one.");
            return Err(Problem::new(Code::RelayFull, message));
        }
        Ok(())
    }

    pub fn join(&self, id: RoomId, outbox: Arc<Outbox>) -> Result<Seat<'_>, Problem> {
        // Held to the end, so that a host cannot leave without seeing the new member.
        let hosted = self.hosted.lock().unwrap();
        let room = hosted.get(&id).ok_or_else(no_room)?;
        let full =
            || Problem::new(Code::RelayFull, "This room is full: wait for someone to leave.");
        let place = room.places.clone().try_acquire_owned().map_err(|_| full())?;
        let mut members = room.members.lock().unwrap();
        members.last_id = members.last_id.checked_add(1).ok_or_else(full)?;
        let id = PeerId(members.last_id);
        members.outboxes.insert(id, outbox);
        let share = Arc::new(Semaphore::new(SHARE_BYTES));
        Ok(Seat::Member(Member { room: room.clone(), id, share, place: Some(place) }))
    }
}

impl Seat<'_> {
    /// Passes a message on, if this seat may send it.
    pub async fn forward(&self, message: ToRelay) -> Result<(), Malformed> {
        match (self, message) {
            (Self::Host(host), ToRelay::Send { to, bytes }) => {
                let message = FromRelay::Deliver { from: PeerId::HOST, bytes };
                host.room.with_member(to, |member| member.offer(&message));
            }
            (Self::Host(host), ToRelay::Drop(peer)) => host.room.with_member(peer, Outbox::close),
            (Self::Member(member), ToRelay::Send { to: PeerId::HOST, bytes }) => {
                member.send(bytes).await;
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }
}

impl Room {
    /// A member that is not there has a `Left` on its way to the host.
    fn with_member(&self, id: PeerId, act: impl FnOnce(&Outbox)) {
        if let Some(outbox) = self.members.lock().unwrap().outboxes.get(&id) {
            act(outbox);
        }
    }
}

impl Member {
    async fn send(&self, bytes: Vec<u8>) {
        let bytes = encode(&FromRelay::Deliver { from: self.id, bytes });
        let permit = self.share.clone().acquire_many_owned(weight(&bytes)).await;
        self.room.host.push(bytes, permit.expect("a share is never closed"));
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        let mut hosted = self.rooms.hosted.lock().unwrap();
        if hosted.get(&self.room.id).is_some_and(|room| Arc::ptr_eq(room, &self.room)) {
            hosted.remove(&self.room.id);
        }
        for member in self.room.members.lock().unwrap().outboxes.values() {
            // A bare close would look like a fault of the relay.
            member.offer(&FromRelay::Refused(no_room()));
            member.close();
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.room.members.lock().unwrap().outboxes.remove(&self.id);
        if let Some(place) = self.place.take() {
            self.room.host.push(encode(&FromRelay::Left(self.id)), place);
        }
    }
}

fn no_room() -> Problem {
    Problem::new(Code::NoRoom, "Nobody is hosting this room: ask the host to open it again.")
}
