//! The frames between a member and the host.
//!
//! A new link is answered with `Lobby` and later `Admitted`, with `Admitted` at once, or with
//! `Dismissed`. An admitted member then gets `Room` whenever the room changes and, unless it is a
//! bridge, the chat. The host judges each frame by the role of the link that it came on.

use serde::{Deserialize, Serialize};

use crate::chat::{ChatUpdate, Wish};
use crate::event::Event;
use crate::options::{ModelOptions, Split};
use crate::pool::{DeviceId, Pledge};
use crate::problem::Problem;
use crate::request::Request;
use crate::saved::Save;
use crate::settings::Settings;
use crate::sharing::{Card, Showcase};
use crate::view::{ApiRequestView, MemberId, Role, RoomView, TurnId};

/// Chosen by the asker, and unique among its open requests.
pub type RequestId = u64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToHost {
    /// Queues a request. `client` labels the program behind it.
    Ask {
        id: RequestId,
        client: String,
        request: Box<Request>,
    },
    /// Checks and counts a request, even one above the context, without queueing it.
    Count {
        id: RequestId,
        request: Box<Request>,
    },
    /// Queues a question for the chat. Its `Reply` is `Accepted`, and `Started` at its turn, or
    /// `Failed`; the answer goes to its audience as `Chat`.
    Chat {
        id: RequestId,
        wish: Wish,
    },
    /// Withdraws one's own request. No more replies to it are owed.
    Cancel {
        id: RequestId,
    },
    /// Ends one's own turn; the host may end anyone's.
    Stop {
        turn: TurnId,
    },
    /// Offers this link's device, until the link ends. It is answered with `Lending`.
    Lend(Pledge),
    /// From a lender that the host has approved, for the mesh of that device.
    Tunnel {
        to: DeviceId,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The host's clears the whole chat, and a member's its own thread, where it has one.
    NewChat,
    /// Lists this link's project in the room's view, or with `None` takes it off.
    Showcase(Option<Showcase>),
    Share(Card),
    /// For another member's Code mode. It is dropped if that member has left.
    Post {
        to: MemberId,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The rest are the host's alone.
    Admit {
        member: MemberId,
        allow: bool,
    },
    SetOpenDoor(bool),
    /// Bars the member's key and ends its turns. With an open door it also rotates the invite.
    Kick(MemberId),
    /// Voids the invite for all but those who have been admitted.
    Rotate,
    Configure(Settings),
    /// Dismisses everyone, the host too.
    EndRoom,
    StartModel(ModelOptions),
    /// Gives up the model that is on its way. What has been downloaded is kept.
    CancelModel,
    /// Lets a device lend, or ends its part.
    Approve {
        device: DeviceId,
        allow: bool,
    },
    SetOpenLending(bool),
    /// Deals the layers again, once the running turn is over.
    Deal(Split),
    /// The same with so many layers for each device, and none for one that is not named.
    DealByHand(Vec<(DeviceId, u32)>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToMember {
    /// The host sees the same six digits.
    Lobby {
        digits: u32,
    },
    Admitted {
        you: MemberId,
        role: Role,
    },
    /// The last frame of a link. Joining again will not help.
    Dismissed(Problem),
    Room(Box<RoomView>),
    Chat(ChatUpdate),
    Reply {
        id: RequestId,
        event: Event,
    },
    /// A frame that was no request changed nothing.
    Refused(Problem),
    /// This link's device, whose state the room's views show.
    Lending(DeviceId),
    Tunnel {
        from: DeviceId,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// A bridge's request has begun, grown or ended. Bridges are not sent it.
    ApiRequest(Box<ApiRequestView>),
    Post {
        from: MemberId,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// Only for the page whose Worker hosts the room.
    Save(Save),
}

/// What a newcomer says of itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Introduction {
    pub name: String,
    pub kind: Kind,
    /// The bytes that it means to lend.
    pub pledge: Option<u64>,
}

impl Introduction {
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), kind, pledge: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Person,
    Bridge,
}
