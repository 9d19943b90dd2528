//! An answer as far as it has come, built from its events.

use std::time::SystemTime;

use pooled_protocol::event::{Count, Ending, Event, Piece, TokenLogprobs, Usage};

use crate::error::ApiError;
use crate::text::{new_id, unix_seconds};

pub struct Answer {
    pub model: String,
    /// In Unix seconds.
    pub created: u64,
    /// Known once the host has looked at the prompt.
    pub count: Option<Count>,
    pub accepted: bool,
    /// Turns that come first, while it waits.
    pub ahead: u32,
    pub choices: Vec<Choice>,
    /// Known once the answer is complete.
    pub usage: Option<Usage>,
}

#[derive(Clone, Default)]
pub struct Choice {
    pub reasoning: String,
    pub text: String,
    pub logprobs: Vec<TokenLogprobs>,
    pub calls: Vec<ToolCall>,
    pub ending: Option<Ending>,
}

#[derive(Clone)]
pub struct ToolCall {
    /// Random. Each API puts its own prefix in front.
    pub id: String,
    pub name: String,
    pub arguments: String,
    /// False for a call that is under way, or was cut by a limit.
    pub complete: bool,
}

impl Answer {
    pub fn new(model: String, now: SystemTime, choices: u8) -> Self {
        let (created, choices) = (unix_seconds(now), vec![Choice::default(); choices.into()]);
        Self { model, created, count: None, accepted: false, ahead: 0, choices, usage: None }
    }

    /// Fails for an event that cannot follow those before it.
    pub fn add(&mut self, event: &Event) -> Result<(), ApiError> {
        self.try_add(event).ok_or_else(ApiError::broken_protocol)
    }

    fn try_add(&mut self, event: &Event) -> Option<()> {
        match event {
            Event::Counted(count) => self.count = Some(*count),
            Event::Accepted(count) => (self.count, self.accepted) = (Some(*count), true),
            Event::Queued { ahead } => self.ahead = *ahead,
            _ if !self.accepted => return None,
            Event::Started | Event::Prefill { .. } => self.ahead = 0,
            Event::Piece { choice, piece } => self.unfinished(*choice)?.add(piece)?,
            Event::Finished { choice, ending } => {
                self.unfinished(*choice)?.ending = Some(ending.clone());
            }
            Event::Done(usage) if self.choices.iter().all(|choice| choice.ending.is_some()) => {
                self.usage = Some(*usage);
            }
            Event::Done(_) | Event::Failed(_) => return None,
        }
        Some(())
    }

    fn unfinished(&mut self, index: u8) -> Option<&mut Choice> {
        self.choices.get_mut(usize::from(index)).filter(|choice| choice.ending.is_none())
    }
}

impl Choice {
    fn add(&mut self, piece: &Piece) -> Option<()> {
        let open_call = self.calls.last_mut().filter(|call| !call.complete);
        match piece {
            Piece::Reasoning(text) => self.reasoning.push_str(text),
            Piece::Text { text, logprobs } => {
                self.text.push_str(text);
                self.logprobs.extend_from_slice(logprobs);
            }
            Piece::CallStart { .. } if open_call.is_some() => return None,
            Piece::CallStart { name } => {
                let (name, arguments) = (name.clone(), String::new());
                self.calls.push(ToolCall { id: new_id(""), name, arguments, complete: false });
            }
            Piece::CallArguments(fragment) => open_call?.arguments.push_str(fragment),
            Piece::CallEnd => open_call?.complete = true,
        }
        Some(())
    }
}
