//! The room as its members see it: plain data to draw.

use serde::{Deserialize, Serialize};

use crate::event::{Ending, Usage};
use crate::frame::Kind;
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
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum ModelState {
    #[default]
    Absent,
    Preparing {
        id: String,
        progress: Progress,
    },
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
    /// Such as "GPU: Apple M3" or "CPU".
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
