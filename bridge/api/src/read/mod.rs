//! The rules that every API's reader shares.

mod content;
mod field;
mod history;
mod json;
mod settings;
mod tools;

pub use self::content::{content, join_parts, output_reader, part, tool_output};
pub use self::field::Field;
pub use self::history::{History, past_call};
pub use self::json::parse_json;
pub use self::settings::{effort, format, max_tokens, sampling, stops};
pub use self::tools::{Choosing, Toolbox, check_name, drop_item, drop_tool, function, tool};
