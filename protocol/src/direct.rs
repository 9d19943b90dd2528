//! What the mesh asks of a platform's WebRTC, and what it hears back.
//!
//! A call is one peer connection with one data channel: reliable, ordered, and negotiated as id 0.
//! A description holds all its candidates. It travels on a sealed link, and its fingerprint then
//! seals the channel.

use serde::{Deserialize, Serialize};

use crate::pool::DeviceId;

/// A device's choices.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DirectOptions {
    /// Without it the device keeps to the relay, and no member learns its address.
    pub enabled: bool,
    /// `HOST:PORT` of a STUN server.
    pub stun: Option<String>,
}

impl Default for DirectOptions {
    fn default() -> Self {
        Self { enabled: true, stun: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Call {
    pub peer: DeviceId,
    /// Chosen at random by the side that offers.
    pub number: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum DirectCommand {
    /// Is owed `Described`, with an offer.
    Offer(Call),
    /// Takes the peer's offer, and is owed `Described`, with the answer.
    Answer(Call, String),
    /// Takes the peer's answer.
    Finish(Call, String),
    /// Only once the call has opened. One that cannot be sent closes the call.
    Send(Call, #[serde(with = "serde_bytes")] Vec<u8>),
    Close(Call),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum DirectEvent {
    Described(Call, String),
    Opened(Call),
    Message(Call, #[serde(with = "serde_bytes")] Vec<u8>),
    /// Also when it never opened.
    Closed(Call),
}
