//! Watching, driving and cards, as state machines over the posts that the room carries.
//!
//! Everything is pulled. A [`Visit`] asks for news since a stamp and for files by their hashes, and
//! asks again when nothing comes, so a post that is refused or lost costs only time. A [`Stall`]
//! answers what its owner has allowed, and keeps silent otherwise: a post reaches all of a member's
//! tabs, and another may be the one that can answer.

mod fetch;
pub mod message;
mod parcel;
mod stall;
mod visit;

pub use parcel::{BadParcel, Hash, Parcel};
pub use stall::{Access, Stall};
pub use visit::{Progress, Visit};

use message::Message;
use pooled_protocol::view::MemberId;

/// What a machine wants sent.
pub type Posts = Vec<(MemberId, Message)>;
