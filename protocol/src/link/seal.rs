//! The Noise session of one transport.
//!
//! ```text
//! member → host   version, e, es
//! host → member   version, e, ee        the version alone, if the first message is of no use
//! member → host   s, se, Hello
//! then Packets both ways, the host's first being Welcome or Unknown
//! ```
//!
//! The pattern is XK. The member knows the host's key from the invite, so it reveals its own key
//! and the invite's secret only to that host, and a replayed message never gets as far as `Hello`.

use serde::{Deserialize, Serialize};
use snow::{Builder, HandshakeState, TransportState};

use super::stream::{Chunk, FrameStream};
use crate::frame::Introduction;
use crate::invite::{DeviceKey, InviteSecret, PublicKey};
use crate::limits::{HEARTBEAT, SILENCE};
use crate::problem::{Code, Problem};
use crate::relay::{read_version, version_message};
use crate::{Malformed, Millis, VERSION, decode, encode};

const PATTERN: &str = "Noise_XK_25519_ChaChaPoly_SHA256";
/// More than any message grows by: a key and two tags.
const OVERHEAD: usize = 96;

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub secret: InviteSecret,
    pub introduction: Introduction,
    /// The member's own name for the link.
    pub link: u64,
    /// Bytes received so far, if the link has been open.
    pub resume: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub enum Packet {
    Welcome {
        received: u64,
    },
    /// The host has no such link to resume.
    Unknown,
    Chunk(Chunk),
    Goodbye,
}

/// The member's side of a handshake.
pub struct Calling(Box<HandshakeState>);

/// The host's side, waiting for `Hello`.
pub struct Answering(Box<HandshakeState>);

pub struct Session {
    noise: TransportState,
    last_sent: Millis,
    last_heard: Millis,
}

impl Calling {
    pub fn start(key: &DeviceKey, host: &PublicKey) -> (Self, Vec<u8>) {
        let noise = builder(key).remote_public_key(&host.0).and_then(Builder::build_initiator);
        let mut noise = noise.expect("the pattern has its keys");
        let first = [version_message(), write(&mut noise, &[])].concat();
        (Self(Box::new(noise)), first)
    }

    pub fn finish(
        mut self,
        now: Millis,
        answer: &[u8],
        hello: &Hello,
    ) -> Result<(Session, Vec<u8>), Problem> {
        let unverified = |_| {
            let message = "Whoever answered is not the host that this invite names: \
                           stop, and ask the host for a new link.";
            Problem::new(Code::HostUnverified, message)
        };
        let (version, message) = split_version(answer).map_err(unverified)?;
        if version != VERSION {
            return Err(Problem::version_mismatch("the host", version));
        }
        read(&mut self.0, message).map_err(unverified)?;
        let last = write(&mut self.0, &encode(hello));
        Ok((Session::new(now, *self.0), last))
    }
}

impl Answering {
    /// There is always a reply, so that the caller can tell why it failed.
    pub fn start(key: &DeviceKey, first: &[u8]) -> (Option<Self>, Vec<u8>) {
        let mut noise = builder(key).build_responder().expect("the pattern has its key");
        let readable = split_version(first).is_ok_and(|(version, message)| {
            version == VERSION && read(&mut noise, message).is_ok()
        });
        if !readable {
            return (None, version_message());
        }
        let reply = [version_message(), write(&mut noise, &[])].concat();
        (Some(Self(Box::new(noise))), reply)
    }

    pub fn finish(
        mut self,
        now: Millis,
        last: &[u8],
    ) -> Result<(Session, PublicKey, Hello), Malformed> {
        let hello = decode(&read(&mut self.0, last)?)?;
        let key =
            self.0.get_remote_static().and_then(|key| key.try_into().ok()).ok_or(Malformed)?;
        Ok((Session::new(now, *self.0), PublicKey(key), hello))
    }
}

impl Session {
    fn new(now: Millis, noise: HandshakeState) -> Self {
        let noise = noise.into_transport_mode().expect("three messages end the handshake");
        Self { noise, last_sent: now, last_heard: now }
    }

    pub fn seal(&mut self, now: Millis, packet: &Packet) -> Vec<u8> {
        let plain = encode(packet);
        let mut sealed = vec![0; plain.len() + OVERHEAD];
        let length =
            self.noise.write_message(&plain, &mut sealed).expect("a packet fits a message");
        sealed.truncate(length);
        self.last_sent = now;
        sealed
    }

    /// Fails for a message that was altered, replayed or taken out of order.
    pub fn open(&mut self, now: Millis, sealed: &[u8]) -> Result<Packet, Malformed> {
        let mut plain = vec![0; sealed.len()];
        let length = self.noise.read_message(sealed, &mut plain).map_err(|_| Malformed)?;
        self.last_heard = now;
        decode(&plain[..length])
    }

    /// The next sealed chunk of `stream`, or a heartbeat when one is due.
    pub fn poll_chunk(&mut self, now: Millis, stream: &mut FrameStream) -> Option<Vec<u8>> {
        let chunk = stream.poll_chunk(now >= self.last_sent + HEARTBEAT)?;
        Some(self.seal(now, &Packet::Chunk(chunk)))
    }

    pub fn is_silent(&self, now: Millis) -> bool {
        now >= self.last_heard + SILENCE
    }
}

fn builder(key: &DeviceKey) -> Builder<'_> {
    const PROLOGUE: [u8; 2] = VERSION.to_le_bytes();
    let builder = Builder::new(PATTERN.parse().expect("snow knows the pattern"));
    builder.prologue(&PROLOGUE).and_then(|b| b.local_private_key(&key.0)).expect("each is set once")
}

fn split_version(message: &[u8]) -> Result<(u16, &[u8]), Malformed> {
    let (version, rest) = message.split_at_checked(2).ok_or(Malformed)?;
    Ok((read_version(version)?, rest))
}

fn write(noise: &mut HandshakeState, payload: &[u8]) -> Vec<u8> {
    let mut message = vec![0; payload.len() + OVERHEAD];
    let length = noise.write_message(payload, &mut message).expect("it is this side's turn");
    message.truncate(length);
    message
}

fn read(noise: &mut HandshakeState, message: &[u8]) -> Result<Vec<u8>, Malformed> {
    let mut payload = vec![0; message.len()];
    let length = noise.read_message(message, &mut payload).map_err(|_| Malformed)?;
    payload.truncate(length);
    Ok(payload)
}
