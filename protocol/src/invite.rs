//! Keys, and the invite that carries them.
//!
//! A host has one secret, from which all else is derived. An invite is `ORIGIN/join#FRAGMENT`; a
//! browser never sends a fragment to the server.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use snow::params::DHChoice;
use snow::resolvers::{CryptoResolver, DefaultResolver};
use subtle::ConstantTimeEq;

use crate::problem::{Code, Problem};
use crate::{decode, encode, random};

/// The first byte of an invite's fragment and of a stored key.
const FORMAT_VERSION: u8 = 1;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invite {
    /// Where the relay is, such as `https://pooled.example`.
    pub origin: String,
    pub ticket: Ticket,
}

/// An invite's fragment.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub room: RoomId,
    pub host_key: PublicKey,
    pub secret: InviteSecret,
}

/// Whoever has it is the host.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostSecret([u8; 32]);

/// A device's private key. A room knows a device by the public half.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceKey(pub(crate) [u8; 32]);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublicKey(pub [u8; 32]);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RoomId(pub [u8; 16]);

/// Shows the relay that a room is one's own, and opens no link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimToken(pub [u8; 32]);

#[derive(Debug, Clone, Copy, Eq, Serialize, Deserialize)]
pub struct InviteSecret(pub [u8; 16]);

impl HostSecret {
    pub fn generate() -> Self {
        Self(random())
    }

    pub fn invite(&self, origin: &str) -> Invite {
        Invite { origin: origin.trim_end_matches('/').into(), ticket: self.ticket() }
    }

    pub fn ticket(&self) -> Ticket {
        Ticket {
            room: self.claim_token().room(),
            host_key: self.host_key().public(),
            secret: InviteSecret(derive("invite", &self.0)),
        }
    }

    pub fn claim_token(&self) -> ClaimToken {
        ClaimToken(derive("claim", &self.0))
    }

    /// The room's end of every link.
    pub fn host_key(&self) -> DeviceKey {
        DeviceKey(derive("host", &self.0))
    }

    /// A device with this key has the host's role: a page that steers a room hosted natively.
    pub fn owner_key(&self) -> DeviceKey {
        DeviceKey(derive("owner", &self.0))
    }

    /// A bridge with this key is admitted unasked: the one inside `pooled up`.
    pub fn bridge_key(&self) -> DeviceKey {
        DeviceKey(derive("bridge", &self.0))
    }

    /// The path segment under which `pooled up` serves models to the host's tab.
    pub fn models_token(&self) -> String {
        BASE64.encode(derive::<24>("models", &self.0))
    }
}

impl DeviceKey {
    pub fn generate() -> Self {
        Self(random())
    }

    pub fn public(&self) -> PublicKey {
        let mut curve =
            DefaultResolver.resolve_dh(&DHChoice::Curve25519).expect("a feature of snow");
        curve.set(&self.0);
        PublicKey(curve.pubkey().try_into().expect("an X25519 key has 32 bytes"))
    }
}

impl ClaimToken {
    pub fn room(&self) -> RoomId {
        RoomId(derive("room", &self.0))
    }
}

impl InviteSecret {
    pub fn generate() -> Self {
        Self(random())
    }
}

impl PartialEq for InviteSecret {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl Invite {
    /// The same room's invite after a rotation.
    pub fn with_secret(&self, secret: InviteSecret) -> Self {
        Self { origin: self.origin.clone(), ticket: Ticket { secret, ..self.ticket.clone() } }
    }

    /// The websocket of this room.
    pub fn relay_url(&self) -> String {
        format!("{}/relay/{}", self.origin.replacen("http", "ws", 1), self.ticket.room)
    }

    /// Whether only this machine can follow the invite.
    pub fn is_loopback(&self) -> bool {
        let authority = self.origin.split_once("://").map_or("", |(_, rest)| rest);
        let host = authority.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':');
        let host = host.unwrap_or(authority).trim_matches(['[', ']']);
        host == "localhost" || host.parse().is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
    }
}

impl FromStr for Invite {
    type Err = Problem;

    /// Takes the link as people paste it: with spaces, quotes, brackets or a full stop around it.
    fn from_str(text: &str) -> Result<Self, Problem> {
        let text =
            text.trim_matches(|c: char| c.is_whitespace() || "\"'<>().,\u{feff}".contains(c));
        let (address, fragment) = text.split_once('#').ok_or_else(invite_invalid)?;
        let page = address.split('?').next().unwrap_or(address).trim_end_matches('/');
        let origin = page.strip_suffix("/join").ok_or_else(invite_invalid)?;
        if !origin.starts_with("http://") && !origin.starts_with("https://") {
            return Err(invite_invalid());
        }
        let ticket = from_text(fragment).ok_or_else(invite_invalid)?;
        Ok(Self { origin: origin.into(), ticket })
    }
}

impl fmt::Display for Invite {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/join#{}", self.origin, to_text(&self.ticket))
    }
}

pub fn invite_invalid() -> Problem {
    let message = "This invite is cut short, mistyped or no longer valid: \
                   ask the host for the whole link, with the part after `#`.";
    Problem::new(Code::InviteInvalid, message)
}

/// Gives a key its text form, for a URL's fragment or a browser's storage.
macro_rules! text_form {
    ($($kind:ty),+) => {$(
        impl $kind {
            pub fn to_text(&self) -> String {
                to_text(self)
            }

            pub fn from_text(text: &str) -> Option<Self> {
                from_text(text.trim())
            }
        }
    )+};
}

text_form!(HostSecret, DeviceKey);

impl fmt::Display for RoomId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&BASE64.encode(self.0))
    }
}

impl FromStr for RoomId {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let bytes = BASE64.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or_else(invite_invalid)
    }
}

fn to_text<T: Serialize>(value: &T) -> String {
    BASE64.encode(encode(&(FORMAT_VERSION, value)))
}

fn from_text<T: for<'a> Deserialize<'a>>(text: &str) -> Option<T> {
    let (version, value): (u8, T) = decode(&BASE64.decode(text).ok()?).ok()?;
    (version == FORMAT_VERSION).then_some(value)
}

pub(crate) fn derive<const N: usize>(purpose: &str, from: &[u8]) -> [u8; N] {
    let hash = Sha256::new().chain_update(format!("pooled {purpose}\0")).chain_update(from);
    *hash.finalize().first_chunk().expect("at most a hash's length is derived")
}
