//! The room's conversation.

use serde::{Deserialize, Serialize};

use crate::event::{Ending, Usage};
use crate::problem::Problem;
use crate::settings::Audience;
use crate::view::{MemberId, TurnId};

/// Rises with each question, also over a host's reloads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ExchangeId(pub u64);

/// What a member wants of the chat. Only its own exchange, and the last of its [`Thread`], can be
/// taken up again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Wish {
    Ask(String),
    Continue(ExchangeId),
    Regenerate(ExchangeId),
    Edit(ExchangeId, String),
}

/// A change to the chat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ChatUpdate {
    /// Also the start of what a new link is sent.
    Cleared,
    /// This thread's exchanges are gone.
    Forgotten(Thread),
    /// A new exchange, or one in the place of that with its id.
    Exchange(Box<Exchange>),
    Reasoning(ExchangeId, String),
    Text(ExchangeId, String),
    Ended(ExchangeId, Conclusion),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub id: ExchangeId,
    /// The last one that worked on it.
    pub turn: TurnId,
    pub asker: MemberId,
    pub asker_name: String,
    /// A later setting never widens it.
    pub audience: Audience,
    pub question: String,
    pub reasoning: String,
    pub answer: String,
    /// Its prompt held the exchanges of its thread from this one on.
    pub memory_from: ExchangeId,
    /// How many before that one were left out.
    pub forgotten: u32,
    /// In tokens.
    pub prompt: Option<u32>,
    /// `None` while the answer streams.
    pub conclusion: Option<Conclusion>,
}

/// One history, as the model is given it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Thread {
    Shared,
    Own(MemberId, Audience),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Conclusion {
    Answered { ending: Ending, usage: Usage },
    Failed(Problem),
}

impl Thread {
    pub fn of(asker: MemberId, audience: Audience) -> Self {
        if audience == Audience::Everyone { Self::Shared } else { Self::Own(asker, audience) }
    }
}

impl Wish {
    /// The text that it brings.
    pub fn question(&self) -> Option<&str> {
        match self {
            Self::Ask(question) | Self::Edit(_, question) => Some(question),
            Self::Continue(_) | Self::Regenerate(_) => None,
        }
    }

    /// The exchange that it takes up again.
    pub fn exchange(&self) -> Option<ExchangeId> {
        match *self {
            Self::Ask(_) => None,
            Self::Continue(id) | Self::Regenerate(id) | Self::Edit(id, _) => Some(id),
        }
    }
}

impl Exchange {
    pub fn thread(&self) -> Thread {
        Thread::of(self.asker, self.audience)
    }

    /// Whether its answer was cut short.
    pub fn can_continue(&self) -> bool {
        matches!(
            self.conclusion,
            Some(
                Conclusion::Failed(_)
                    | Conclusion::Answered { ending: Ending::TokenLimit | Ending::ContextFull, .. }
            )
        )
    }
}

/// Exchanges in the order of their ids. Host and page keep their copies alike by it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Transcript(Vec<Exchange>);

impl Transcript {
    pub fn apply(&mut self, update: &ChatUpdate) {
        let mut change = |id: &ExchangeId, change: &dyn Fn(&mut Exchange)| {
            self.place(*id).into_iter().for_each(|place| change(&mut self.0[place]));
        };
        match update {
            ChatUpdate::Reasoning(id, text) => change(id, &|it| it.reasoning.push_str(text)),
            ChatUpdate::Text(id, text) => change(id, &|it| it.answer.push_str(text)),
            ChatUpdate::Ended(id, end) => change(id, &|it| it.conclusion = Some(end.clone())),
            ChatUpdate::Cleared => self.0.clear(),
            ChatUpdate::Forgotten(thread) => self.0.retain(|it| it.thread() != *thread),
            ChatUpdate::Exchange(exchange) => match self.place(exchange.id) {
                Ok(place) => self.0[place] = Exchange::clone(exchange),
                Err(place) => self.0.insert(place, Exchange::clone(exchange)),
            },
        }
    }

    pub fn exchanges(&self) -> &[Exchange] {
        &self.0
    }

    pub fn get(&self, id: ExchangeId) -> Option<&Exchange> {
        self.place(id).ok().map(|place| &self.0[place])
    }

    pub fn thread(&self, thread: Thread) -> impl DoubleEndedIterator<Item = &Exchange> {
        self.0.iter().filter(move |exchange| exchange.thread() == thread)
    }

    /// Whether `member` may continue, regenerate or edit it.
    pub fn is_open_to(&self, id: ExchangeId, member: MemberId) -> bool {
        let is_last =
            |it: &Exchange| self.thread(it.thread()).next_back().is_some_and(|l| l.id == id);
        self.get(id).is_some_and(|it| it.asker == member && it.conclusion.is_some() && is_last(it))
    }

    fn place(&self, id: ExchangeId) -> Result<usize, usize> {
        self.0.binary_search_by_key(&id, |exchange| exchange.id)
    }
}
