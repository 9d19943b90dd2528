//! The link between a member and the host: sealed, chunked, and able to outlive its socket.
//!
//! From the bottom up: `uplink` keeps a socket to the relay, `seal` makes a Noise session through
//! it, and `stream` carries frames over one session after another. [`MemberEnd`] and [`HostEnd`]
//! put the three together as state machines that are given the time; [`run`] drives either.

#[cfg(target_arch = "wasm32")]
mod browser;
mod driver;
mod host;
mod member;
mod seal;
mod stream;
mod uplink;

#[cfg(target_arch = "wasm32")]
pub use browser::BrowserNetwork;
pub use driver::{Endpoint, Network, run};
pub use host::{HostCommand, HostEnd, HostEvent, LinkId};
pub use member::MemberEnd;
pub use uplink::{SocketAction, SocketEvent};

use serde::{Deserialize, Serialize};

use crate::frame::ToMember;
use crate::problem::Problem;

/// What a member hears from its link.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum LinkEvent {
    /// A new link is up. Frames sent before it may never have arrived.
    Opened,
    Frame(ToMember),
    /// The transport is down, for this reason, and is being tried again. An open link loses
    /// nothing by it, and frames may still be sent.
    Interrupted(Problem),
    Resumed,
    /// The link is over, and so are its open requests. A new one is tried without end.
    Lost(Problem),
    /// The last event: trying again cannot help.
    Ended(Problem),
}
