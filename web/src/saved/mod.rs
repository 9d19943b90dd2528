//! A room as the host's browser stores it: one record, and one text for each exchange.

mod carry;
mod ledger;

pub use carry::carry;
pub use ledger::{Ledger, Overtaken, Write};
use pooled_protocol::chat::{Conclusion, Exchange, ExchangeId};
use pooled_protocol::invite::{HostSecret, InviteSecret};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::saved::{Charter, SavedRoom};
use pooled_protocol::settings::{Audience, Settings};
use pooled_protocol::view::{MemberId, TurnId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
/// The asker of an exchange that cannot be read. That bridge never chats.
const NOBODY: MemberId = MemberId::OWN_BRIDGE;

/// All of a room but its chat, and enough of that to list it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Rises with each write, which shows a tab that another has written.
    pub revision: u64,
    /// In milliseconds since 1970.
    pub saved_at: u64,
    /// The host's, unless `pooled up` made it for one run.
    pub secret: Option<String>,
    pub host_name: String,
    /// The start of the first question.
    pub topic: String,
    pub exchanges: u32,
    pub charter: Charter,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Stored {
    pub record: Record,
    pub exchanges: Vec<Exchange>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unreadable {
    Newer,
    Damaged,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    data: T,
}

impl Record {
    pub fn read(text: &str) -> Result<Self, Unreadable> {
        from_text(text)
    }

    pub fn host_secret(&self) -> Option<HostSecret> {
        HostSecret::from_text(self.secret.as_ref()?)
    }

    /// Whether nothing could be had from it: no invite, no chat and no setting.
    pub fn is_spent(&self) -> bool {
        self.secret.is_none() && self.exchanges == 0 && self.charter.settings == Settings::default()
    }
}

impl Stored {
    /// A damaged exchange costs only itself.
    pub fn read(
        record: &str,
        exchanges: impl IntoIterator<Item = (ExchangeId, String)>,
    ) -> Result<Self, Unreadable> {
        let read = |(id, text): (ExchangeId, String)| match from_text::<Exchange>(&text) {
            Ok(exchange) if exchange.id == id => Ok(exchange),
            Err(Unreadable::Newer) => Err(Unreadable::Newer),
            _ => Ok(gap(id)),
        };
        let record = Record::read(record)?;
        Ok(Self { record, exchanges: exchanges.into_iter().map(read).collect::<Result<_, _>>()? })
    }

    /// How many exchanges could not be read.
    pub fn gaps(&self) -> usize {
        self.exchanges.iter().filter(|exchange| is_gap(exchange)).count()
    }

    pub fn room(&self) -> SavedRoom {
        SavedRoom { charter: self.record.charter.clone(), exchanges: self.exchanges.clone() }
    }
}

impl Unreadable {
    /// What is wrong with a saved room, as a clause.
    pub fn cause(self) -> &'static str {
        match self {
            Self::Newer => "was saved by a newer version of Pooled",
            Self::Damaged => "is damaged",
        }
    }
}

/// An empty room that lets nobody in, and nobody lend, unasked.
pub fn shut_room(invite: InviteSecret) -> SavedRoom {
    let charter = Charter {
        invite,
        open_door: false,
        open_lending: false,
        settings: Settings::default(),
        model: None,
        admitted: Vec::new(),
        barred: Vec::new(),
        last_member: MemberId::OWN_BRIDGE,
    };
    SavedRoom { charter, exchanges: Vec::new() }
}

/// Shows the host what is missing, and holds its id so that the damaged text is not written over.
fn gap(id: ExchangeId) -> Exchange {
    let problem =
        Problem::new(Code::Internal, "This exchange is damaged in the browser's storage.");
    Exchange {
        id,
        turn: TurnId(0),
        asker: NOBODY,
        asker_name: "Unknown".into(),
        audience: Audience::Host,
        question: "…".into(),
        reasoning: String::new(),
        answer: String::new(),
        memory_from: id,
        forgotten: 0,
        prompt: None,
        conclusion: Some(Conclusion::Failed(problem)),
    }
}

fn is_gap(exchange: &Exchange) -> bool {
    exchange.asker == NOBODY
}

fn to_text(data: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { version: VERSION, data }).expect("its keys are text")
}

fn from_text<T: DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    #[derive(Deserialize)]
    struct Version {
        version: u32,
    }
    match serde_json::from_str(text) {
        Ok(Versioned { version: VERSION, data }) => Ok(data),
        _ if serde_json::from_str(text).is_ok_and(|it: Version| it.version > VERSION) => {
            Err(Unreadable::Newer)
        }
        _ => Err(Unreadable::Damaged),
    }
}
