//! What the prompter hands to the generator.

use pooled_protocol::event::Count;
use pooled_protocol::invite::PublicKey;
use serde::{Deserialize, Serialize};

use crate::contract::Contract;
use crate::sampler::Settings;

/// A request that is checked, tokenized and ready to run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub(crate) prompt: Prompt,
    pub(crate) owner: Owner,
    pub(crate) sampling: Settings,
    pub(crate) max_tokens: u32,
    pub(crate) reasoning_is_extra: bool,
    pub(crate) may_reason: bool,
    pub(crate) reasoning_budget: Option<u32>,
    pub(crate) stops: Vec<String>,
    pub(crate) choices: u8,
    /// None for plain text.
    pub(crate) contract: Option<Contract>,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prompt {
    /// Never empty.
    pub tokens: Vec<u32>,
    /// How many of them the hidden prefix adds.
    pub hidden: u32,
    /// Whether the template has opened the reasoning, so that the answer starts inside it.
    pub opens_reasoning: bool,
}

/// Whose a cached prefix is. Sharing one more widely would let `cached` reveal another's prompt.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub asker: PublicKey,
    pub scope: String,
}

impl Job {
    pub fn count(&self) -> Count {
        self.prompt.count()
    }

    /// What the request asks for and will not get.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The whole prompt, the hidden prefix included.
    pub fn tokens(&self) -> &[u32] {
        &self.prompt.tokens
    }
}

impl Prompt {
    pub fn count(&self) -> Count {
        Count { prompt: Some(self.visible()), hidden: self.hidden }
    }

    /// The size that the asker is told.
    pub fn visible(&self) -> u32 {
        self.visible_of(self.tokens.len())
    }

    /// How many of the first `tokens` the asker is told of.
    pub fn visible_of(&self, tokens: usize) -> u32 {
        (tokens as u32).saturating_sub(self.hidden)
    }
}
