//! How a model writes a tool call.

pub use pooled_protocol::prompting::{CALL_CLOSE, CALL_OPEN};
use serde::{Deserialize, Serialize};

pub const BETWEEN_CALLS: &str = "\n";
pub const PARAMETER_OPEN: &str = "<parameter=";
/// With the line break that ends the value.
pub const PARAMETER_CLOSE: &str = "\n</parameter>\n";

/// A call is [`CALL_OPEN`], a head, the arguments, a tail and [`CALL_CLOSE`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    /// Qwen3's: the arguments are a JSON object.
    Json,
    /// Qwen3.6's: each argument is an element, which holds a string raw and all else as JSON.
    Xml,
    /// The JSON form, which the prompt explains because the template knows neither.
    Generic,
}

impl Dialect {
    pub fn head(self, name: &str) -> String {
        match self {
            Self::Json | Self::Generic => format!("\n{{\"name\": \"{name}\", \"arguments\": "),
            Self::Xml => format!("\n<function={name}>\n"),
        }
    }

    pub fn tail(self) -> &'static str {
        match self {
            Self::Json | Self::Generic => "}\n",
            Self::Xml => "</function>\n",
        }
    }

    pub fn call(self, name: &str, arguments: &str) -> String {
        [CALL_OPEN, &self.head(name), arguments, self.tail(), CALL_CLOSE].concat()
    }

    /// What the prompt puts between a turn's text and its first call.
    pub fn after_text(self) -> &'static str {
        match self {
            Self::Json => "\n",
            Self::Xml | Self::Generic => "\n\n",
        }
    }
}
