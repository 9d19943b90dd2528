//! The neutral events that answer a request.
//!
//! An asked request gets `Accepted`, any number of `Queued`, `Started`, `Prefill` until the prompt
//! is read, each choice's pieces and `Finished` in turn, and `Done`. A counted one gets `Counted`.
//! `Warning`s may come before `Accepted`, and a quiet upstream repeats `Prefill` as a sign of life.
//! `Failed` can come in place of any event. `Done`, `Counted` and `Failed` end a request.

use serde::{Deserialize, Serialize};

use crate::limits::MIN_ANSWER_TOKENS;
use crate::problem::Problem;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Counted(Count),
    Accepted(Count),
    /// This many turns, the running one included, come first.
    Queued {
        ahead: u32,
    },
    Started,
    /// Prompt tokens read so far, cached ones included.
    Prefill {
        done: u32,
        total: u32,
    },
    Piece {
        choice: u8,
        piece: Piece,
    },
    Finished {
        choice: u8,
        ending: Ending,
    },
    Done(Usage),
    Failed(Problem),
    /// What the host has left out of the request, such as a keyword that it cannot enforce.
    Warning(String),
}

impl Event {
    pub fn is_last(&self) -> bool {
        matches!(self, Self::Counted(_) | Self::Done(_) | Self::Failed(_))
    }
}

/// A prompt's size. A generator that cannot count leaves it unknown.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    /// Without the hidden prefix.
    pub prompt: Option<u32>,
    pub hidden: u32,
}

impl Count {
    /// Holds the prompt to a `ceiling`, and to what leaves room for an answer in the `context`.
    pub fn check_fit(self, context: Option<u32>, ceiling: Option<u32>) -> Result<(), Problem> {
        let room = context.map(|context| context.saturating_sub(MIN_ANSWER_TOKENS + self.hidden));
        match self.prompt.zip(room.into_iter().chain(ceiling).min()) {
            Some((prompt, limit)) if prompt > limit => Err(Problem::context_full(prompt, limit)),
            _ => Ok(()),
        }
    }
}

/// Part of an answer. Text always holds whole characters.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Piece {
    Reasoning(String),
    /// `logprobs` covers the tokens that completed this text, when they were asked for.
    Text {
        text: String,
        logprobs: Vec<TokenLogprobs>,
    },
    CallStart {
        name: String,
    },
    /// Fragments that join to the JSON arguments of the call last started, or to its raw text.
    CallArguments(String),
    CallEnd,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TokenLogprobs {
    pub chosen: Logprob,
    /// The likeliest first.
    pub top: Vec<Logprob>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Logprob {
    /// A token need not hold whole characters.
    pub bytes: Vec<u8>,
    pub logprob: f32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    EndOfTurn,
    Stop(String),
    Calls,
    TokenLimit,
    ContextFull,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Without the hidden prefix, as is `cached`.
    pub prompt: Option<u32>,
    /// Always fewer than `prompt`.
    pub cached: Option<u32>,
    /// Over all choices, reasoning included.
    pub generated: Option<u32>,
    pub reasoning: Option<u32>,
    /// Decoding speed, unknown for an answer of one token.
    pub tokens_per_second: Option<f32>,
}
