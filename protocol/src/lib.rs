//! What Pooled's parts say to each other, and the sealed link that carries it. It does no I/O,
//! but for the browser's websocket, which page and Worker share.
//!
//! Everything is encoded with postcard, which goes by position: reordering a field or a variant
//! changes the wire and needs a new [`VERSION`].

pub mod agents;
pub mod catalogue;
pub mod chat;
pub mod direct;
pub mod event;
pub mod frame;
pub mod invite;
pub mod limits;
pub mod link;
pub mod model;
pub mod options;
pub mod pass;
pub mod pool;
pub mod problem;
pub mod prompting;
pub mod relay;
pub mod request;
pub mod saved;
pub mod settings;
pub mod sharing;
pub mod tab;
pub mod view;
pub mod weights;

use serde::{Deserialize, Serialize};

/// Peers and relays talk only to their own version.
pub const VERSION: u16 = 3;

/// Milliseconds on a clock that never goes back. Its zero is arbitrary.
pub type Millis = u64;

/// The wire form of any type in this crate.
pub fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    postcard::to_stdvec(value).expect("protocol types have known lengths")
}

/// The inverse of [`encode`].
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Malformed> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(Malformed),
    }
}

/// Bytes that no well-behaved peer of this version sends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("a malformed frame")]
pub struct Malformed;

/// Bytes from the system's secure generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a random number generator");
    bytes
}
