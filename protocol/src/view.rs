//! The room as its members see it: plain data to draw.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Millis;
use crate::event::{Ending, Usage};
use crate::frame::Kind;
use crate::options::Split;
use crate::pool::DeviceId;
use crate::problem::Problem;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MemberId(pub u32);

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
    /// The running turn first, then those that wait, in order.
    pub turns: Vec<TurnView>,
    /// Empty except for the host.
    pub lobby: Vec<Newcomer>,
    pub open_door: bool,
    pub pool: PoolView,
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
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Newcomer {
    pub id: MemberId,
    pub name: String,
    pub kind: Kind,
    pub digits: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TurnView {
    pub id: TurnId,
    pub asker: MemberId,
    /// The program behind an API request; `None` for the chat.
    pub client: Option<String>,
    /// The start of the question. An API request's is sent to the host alone, and none to a bridge.
    pub excerpt: Option<String>,
    pub state: TurnState,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TurnState {
    Waiting,
    Reading { done: u32, total: u32 },
    Answering,
}

/// A change to the shared chat. Pieces and endings belong to the exchange last begun.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ChatUpdate {
    Cleared,
    /// A new exchange; for a latecomer, also one that is under way or over.
    Exchange(Exchange),
    Reasoning(String),
    Text(String),
    Ended(Conclusion),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub turn: TurnId,
    pub asker: MemberId,
    pub asker_name: String,
    pub question: String,
    pub reasoning: String,
    pub answer: String,
    /// Earlier exchanges that had to leave the prompt for this one to fit.
    pub forgotten: u32,
    /// `None` while the answer streams.
    pub conclusion: Option<Conclusion>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Conclusion {
    Answered { ending: Ending, usage: Usage },
    Failed(Problem),
}

impl Exchange {
    /// Takes an update that continues this exchange. Host and page keep their copies alike by it.
    pub fn extend(&mut self, update: &ChatUpdate) {
        match update {
            ChatUpdate::Reasoning(text) => self.reasoning.push_str(text),
            ChatUpdate::Text(text) => self.answer.push_str(text),
            ChatUpdate::Ended(conclusion) => self.conclusion = Some(conclusion.clone()),
            ChatUpdate::Cleared | ChatUpdate::Exchange(_) => {}
        }
    }
}
