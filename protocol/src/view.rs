//! The room as its members see it: plain data to draw.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Millis;
use crate::chat::Conclusion;
use crate::frame::Kind;
use crate::invite::InviteSecret;
use crate::options::Split;
use crate::pool::DeviceId;
use crate::problem::Problem;
use crate::settings::Settings;
use crate::sharing::{PostedCard, Showcase};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId(pub u32);

impl MemberId {
    pub const HOST: Self = Self(0);
    /// The bridge inside `pooled up`. Guests' ids are above it.
    pub const OWN_BRIDGE: Self = Self(1);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TurnId(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Member,
    Bridge,
    Host,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RoomView {
    pub model: ModelState,
    pub members: Vec<MemberView>,
    /// The running turns first, then those that wait, in order.
    pub turns: Vec<TurnView>,
    /// Empty except for the host.
    pub lobby: Vec<Newcomer>,
    pub open_door: bool,
    pub pool: PoolView,
    pub settings: Settings,
    /// The secret of today's invite: for the host, and for a member who came with it.
    pub invite: Option<InviteSecret>,
    /// The last few, the newest last.
    pub cards: Vec<PostedCard>,
    /// Where another server runs the model, which then cannot be changed or lent to.
    pub upstream: Option<UpstreamView>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpstreamView {
    /// Generations at once, 1 or more.
    pub parallel: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PoolView {
    /// The ring in its order, and then the others. The host's is there once a model is open.
    pub devices: Vec<DeviceView>,
    /// The model's.
    pub layers: u32,
    /// The bytes that one more lender would have to pledge, while there is no deal.
    pub missing: u64,
    /// `None` for a deal by hand.
    pub split: Option<Split>,
    /// Once a token has gone round this deal's lenders.
    pub lap: Option<LapView>,
    pub open_lending: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DeviceView {
    pub id: DeviceId,
    pub member: MemberId,
    pub adapter: String,
    /// In bytes. A host need not have one.
    pub pledge: Option<u64>,
    pub state: DeviceState,
    /// From 0, and empty outside the ring.
    pub layers: Range<u32>,
    /// The bytes that they take.
    pub memory: u64,
    /// A token's time in them.
    pub micros: Option<u32>,
    /// To the next device of the ring, or from outside it to the host.
    pub link: Option<LinkView>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum DeviceState {
    /// It waits for the host's approval.
    Asking,
    Spare,
    Loading(Option<Progress>),
    Running,
    /// It is silent, and answers wait for it.
    Stalled,
    /// It is dealt nothing until it is heard again.
    Lost,
    /// It is dealt nothing until the host approves it again.
    Out(Problem),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkView {
    pub kind: LinkKind,
    pub round_trip: Millis,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkKind {
    Direct,
    Relayed,
}

/// A token's time beside that in the devices' layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LapView {
    pub head_micros: u32,
    pub network_micros: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum ModelState {
    #[default]
    Absent,
    Preparing {
        id: String,
        progress: Progress,
    },
    /// It starts by itself once enough is pledged.
    Short {
        id: String,
        problem: Problem,
    },
    /// Also while its layers are dealt again, when turns wait.
    Ready(ModelView),
    /// Members learn the code; the host alone gets a message that may name its files.
    Failed(Problem),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub phase: Phase,
    /// In bytes. `total` is 0 while unknown.
    pub done: u64,
    pub total: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Finding,
    Downloading,
    /// Hashing what an earlier download left.
    Verifying,
    Loading,
    /// A download waits for the hub, or the line to it, to come back.
    Reconnecting,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelView {
    pub id: String,
    pub context: Option<u32>,
    /// Such as "GPU: Apple M3" or "CPU", or "3 devices".
    pub device: String,
    /// What was decided for the host, such as a smaller context or the CPU.
    pub notices: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MemberView {
    pub id: MemberId,
    pub name: String,
    pub role: Role,
    /// The requests of a bridge that have been queued.
    pub requests: u32,
    pub showcase: Option<Showcase>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Newcomer {
    pub id: MemberId,
    pub name: String,
    pub kind: Kind,
    pub digits: u32,
    /// The bytes that it means to lend.
    pub pledge: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TurnView {
    pub id: TurnId,
    pub asker: MemberId,
    /// The program behind a request, a bridge's client or Code mode; `None` for the chat.
    pub client: Option<String>,
    /// The start of the question, for those who may read it. Code mode's has none.
    pub excerpt: Option<String>,
    pub state: TurnState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnState {
    Waiting,
    Reading { done: u32, total: u32 },
    Answering,
}

/// A bridge's turn, from its start.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApiRequestView {
    pub turn: TurnId,
    pub bridge: MemberId,
    pub client: String,
    /// In tokens.
    pub prompt: Option<u32>,
    /// `None` for those who may not read it.
    pub text: Option<ApiText>,
    /// `None` while it runs.
    pub conclusion: Option<Conclusion>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiText {
    /// The start of the last user message.
    pub question: String,
    /// The end of the answer so far, with the names of the tools that it calls.
    pub answer: String,
}

impl RoomView {
    /// How many turns can run at once.
    pub fn parallel(&self) -> u32 {
        self.upstream.map_or(1, |upstream| upstream.parallel)
    }
}
