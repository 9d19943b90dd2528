//! An answer as far as it has come, built from its events.

use std::time::SystemTime;

use pooled_protocol::event::{Count, Event, Usage};

use super::blocks::{Choice, State};
use crate::error::ApiError;
use crate::text::unix_seconds;

pub struct Answer {
    pub request_id: String,
    pub model: String,
    /// Whether another server runs the model.
    pub is_upstream: bool,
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

impl Answer {
    pub fn new(
        request_id: String,
        model: String,
        is_upstream: bool,
        now: SystemTime,
        choices: u8,
    ) -> Self {
        let (created, choices) = (unix_seconds(now), vec![Choice::default(); choices.into()]);
        Self {
            request_id,
            model,
            is_upstream,
            created,
            count: None,
            accepted: false,
            ahead: 0,
            choices,
            usage: None,
        }
    }

    /// For an API that has one choice.
    pub fn only(&self) -> &Choice {
        &self.choices[0]
    }

    /// Leaves no block open, after a failure.
    pub fn cut(&mut self) {
        self.choices.iter_mut().for_each(|choice| choice.close(State::Cut));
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
            Event::Finished { choice, ending } => self.unfinished(*choice)?.finish(ending),
            Event::Done(usage) if self.choices.iter().all(|choice| choice.ending.is_some()) => {
                self.usage = Some(*usage);
            }
            Event::Done(_) | Event::Failed(_) | Event::Warning(_) => return None,
        }
        Some(())
    }

    fn unfinished(&mut self, index: u8) -> Option<&mut Choice> {
        self.choices.get_mut(usize::from(index)).filter(|choice| choice.ending.is_none())
    }
}
