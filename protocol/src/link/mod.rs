//! The link between a member and the host: sealed, chunked, and able to outlive its socket.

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
