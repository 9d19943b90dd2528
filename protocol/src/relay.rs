//! Messages between a peer and the relay, one in each binary websocket message at `/relay/{room}`.
//!
//! Each side's first message is its [`VERSION`](crate::VERSION), as two little-endian bytes, so
//! that any two versions can tell each other apart. The peer follows at once with `Claim` or
//! `Join`; the relay answers `Opened`, or `Refused` and closes. From then on it forwards `Send` as
//! `Deliver`: a member's to the host, the host's to any member. When the host's socket closes, so
//! do the members'.

use serde::{Deserialize, Serialize};

use crate::Malformed;
use crate::invite::ClaimToken;
use crate::limits::CHUNK_BYTES;
use crate::problem::Problem;

/// A chunk with its seal and headers.
pub const MAX_MESSAGE_BYTES: usize = CHUNK_BYTES + 1024;

/// One socket's number in a room. It is never used again while the host's socket lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PeerId(pub u32);

impl PeerId {
    pub const HOST: Self = Self(0);
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToRelay {
    /// Hosts the room that `token` hashes to. A claim takes over from an open socket only with the
    /// same `instance`, which tells a host that reconnects from a second tab.
    Claim {
        token: ClaimToken,
        instance: u64,
    },
    Join,
    Send {
        to: PeerId,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The host's: closes a member's socket, after what was sent to it.
    Drop(PeerId),
    /// Answered with `Pong`. A browser cannot send or see the websocket's own pings.
    Ping,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FromRelay {
    Opened,
    Refused(Problem),
    Deliver {
        from: PeerId,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// To the host: that member's socket has closed.
    Left(PeerId),
    Pong,
}

/// The first message of either side.
pub fn version_message() -> Vec<u8> {
    crate::VERSION.to_le_bytes().to_vec()
}

pub fn read_version(message: &[u8]) -> Result<u16, Malformed> {
    message.try_into().map(u16::from_le_bytes).map_err(|_| Malformed)
}
