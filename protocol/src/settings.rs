//! How the host wants the chat to behave.

use serde::{Deserialize, Serialize};

use crate::limits::CHAT_ANSWER_TOKENS;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub audience: Audience,
    /// After reasoning. Without it, the context is the limit.
    pub answer_tokens: Option<u32>,
    pub temper: Temper,
    pub style: Style,
    pub thinking: bool,
    /// Shows API requests' text to those who see the whole chat.
    pub show_api_text: bool,
    pub api_clients: bool,
}

/// Who sees an exchange, the widest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Audience {
    Everyone,
    AskerAndHost,
    Host,
}

/// How the chat's tokens are sampled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Temper {
    ModelsOwn,
    Creative,
    Focused,
    Exact,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    Plain,
    Brief,
    Tutor,
    Programmer,
    /// The host's own system prompt, which others are sent empty.
    Typed(String),
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            audience: Audience::Everyone,
            answer_tokens: Some(CHAT_ANSWER_TOKENS),
            temper: Temper::ModelsOwn,
            style: Style::Plain,
            thinking: false,
            show_api_text: false,
            api_clients: true,
        }
    }
}

impl Temper {
    /// The temperature and top-k that it sets.
    pub fn sampling(self) -> Option<(f32, u32)> {
        match self {
            Self::ModelsOwn => None,
            Self::Creative => Some((0.8, 40)),
            Self::Focused => Some((0.4, 20)),
            Self::Exact => Some((0.0, 0)),
        }
    }
}

impl Style {
    pub fn system_prompt(&self) -> Option<&str> {
        Some(match self {
            Self::Plain => return None,
            Self::Brief => "Answer in as few words as the question allows.",
            Self::Tutor => "You are a patient tutor. Explain step by step, with one example.",
            Self::Programmer => {
                "You are a senior programmer. Give working code, then a short note."
            }
            Self::Typed(prompt) => prompt.trim(),
        })
        .filter(|prompt| !prompt.is_empty())
    }
}
