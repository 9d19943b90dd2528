//! The paths that the bridge knows, and their methods.

use axum::http::Method;

use crate::error::{ApiError, Cause, Vendor};

pub enum Route {
    Banner,
    Health,
    Status,
    Metrics,
    Plans,
    Account,
    Models,
    Model,
    Chat,
    Responses,
    CountResponses,
    Stored {
        id: String,
    },
    InputItems {
        id: String,
    },
    Messages,
    CountMessages,
    /// With the vendor whose API the path lies in, if that decides the error's shape.
    Unserved(Option<Vendor>),
}

impl Route {
    /// Base URLs get typed with and without `/v1` and a last slash, so neither counts.
    pub fn of(path: &str) -> Self {
        let segments = path.split('/').filter(|segment| !segment.is_empty());
        match segments.skip_while(|&segment| segment == "v1").collect::<Vec<_>>()[..] {
            [] => Self::Banner,
            ["health"] => Self::Health,
            ["api", "status"] => Self::Status,
            ["metrics"] => Self::Metrics,
            ["api", "billing", "plans"] => Self::Plans,
            ["api", "account", "me"] => Self::Account,
            ["models"] => Self::Models,
            ["models", ..] => Self::Model,
            ["chat", "completions"] => Self::Chat,
            ["responses"] => Self::Responses,
            ["responses", "input_tokens"] => Self::CountResponses,
            ["responses", "compact"] => Self::Unserved(None),
            ["responses", id] => Self::Stored { id: id.into() },
            ["responses", id, "input_items"] => Self::InputItems { id: id.into() },
            ["messages"] => Self::Messages,
            ["messages", "count_tokens"] => Self::CountMessages,
            ["messages", ..] => Self::Unserved(Some(Vendor::Anthropic)),
            _ => Self::Unserved(None),
        }
    }

    /// Whether it answers without the token.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Health | Self::Status)
    }

    /// Whether a key for metrics reaches it.
    pub fn is_monitored(&self) -> bool {
        self.is_open() || matches!(self, Self::Metrics)
    }

    /// The vendor whose shapes it uses whatever the headers say.
    pub fn vendor(&self) -> Option<Vendor> {
        match self {
            Self::Messages | Self::CountMessages => Some(Vendor::Anthropic),
            Self::Unserved(vendor) => *vendor,
            _ => None,
        }
    }

    pub fn check_method(&self, method: &Method) -> Result<(), ApiError> {
        let allow = match self {
            Self::Unserved(_) => return Ok(()),
            Self::Chat | Self::Responses | Self::Messages => "POST",
            Self::CountResponses | Self::CountMessages => "POST",
            Self::Stored { .. } => "GET, HEAD, DELETE",
            _ => "GET, HEAD",
        };
        if allow.split(", ").any(|allowed| allowed == method) {
            return Ok(());
        }
        let message = format!("This path does not take {method}: use {allow}.");
        Err(ApiError::new(Cause::WrongMethod { allow }, message))
    }
}
