//! The agent's tools: how they are declared and read, and those that need only the files.

mod edit;
mod look;
mod search;
mod write;

use pooled_protocol::request::{Schema, Tool, ToolInput};
use serde::Deserialize;
use serde_json::{Value, json};

pub use edit::edit_file;
pub use look::{inventory, list_dir, read_file};
pub use search::search;
pub use write::{MAX_FILE_BYTES, MAX_FILES, MAX_PROJECT_BYTES, Rewrite, admit, write_file};

use crate::files::Files;
use crate::paths;

pub const MAX_RESULT_CHARS: usize = 6_000;
const SUBJECT_CHARS: usize = 240;

/// Either way it is for the model, and a failure says what to try next.
pub type Outcome<T = String> = Result<T, String>;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    ListDir { path: Option<String> },
    ReadFile { path: String, from_line: Option<usize> },
    Search { pattern: String, path: Option<String> },
    WriteFile { path: String, content: String, append: Option<bool> },
    EditFile { path: String, old: String, new: String },
    Serve { path: Option<String>, port: Option<u16> },
    PreviewLogs { since: Option<u64> },
    RunJs { code: String },
}

impl Action {
    /// The room holds calls to their schemas, but an upstream server may not.
    pub fn read(tool: &str, arguments: &str) -> Outcome<Self> {
        let action = format!("{{{}: {arguments}}}", json!(tool));
        serde_json::from_str(&action).map_err(|cause| format!("The call is malformed: {cause}."))
    }
}

/// Every word is read at each step by a model that may be small, so there are few.
pub fn declarations() -> Vec<Tool> {
    let text = || json!({"type": "string"});
    let whole =
        |least: u32, most: u32| json!({"type": "integer", "minimum": least, "maximum": most});
    let tool = |name: &str, description: &str, properties: Value, required: &[&str]| {
        let json =
            json!({"type": "object", "properties": properties, "required": required}).to_string();
        let input = ToolInput::Json(Schema { json, strict: false });
        Tool { name: name.into(), description: description.into(), input, deferred: false }
    };
    vec![
        tool("list_dir", "List a folder.", json!({"path": text()}), &[]),
        tool(
            "read_file",
            "Read a file.",
            json!({"path": text(), "from_line": whole(1, 999_999)}),
            &["path"],
        ),
        tool(
            "search",
            "Find a regex in the files.",
            json!({"pattern": text(), "path": text()}),
            &["pattern"],
        ),
        tool(
            "write_file",
            "Create or replace a whole file, or append to it.",
            json!({"path": text(), "content": text(), "append": {"type": "boolean"}}),
            &["path", "content"],
        ),
        tool(
            "edit_file",
            "Replace old, which occurs once in the file, with new.",
            json!({"path": text(), "old": text(), "new": text()}),
            &["path", "old", "new"],
        ),
        tool(
            "serve",
            "Preview a folder's index.html and get its errors.",
            json!({"path": text(), "port": whole(1, 65_535)}),
            &[],
        ),
        tool(
            "preview_logs",
            "Read the preview's console.",
            json!({"since": whole(0, 999_999)}),
            &[],
        ),
        tool(
            "run_js",
            "Run a JavaScript module and get what it prints.",
            json!({"code": text()}),
            &["code"],
        ),
    ]
}

/// What a call is about, as soon as its arguments have come that far.
pub fn subject(arguments: &str) -> String {
    let value = |key: &str| {
        let rest = arguments.split_once(key)?.1.trim_start().strip_prefix(':')?;
        String::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()
    };
    let subject = [r#""pattern""#, r#""path""#, r#""code""#].into_iter().find_map(value);
    crate::text::start(&subject.unwrap_or_default(), SUBJECT_CHARS)
}

/// The tidied path and the text of a file that must exist.
fn text_of<'a>(files: &'a Files, path: &str) -> Outcome<(String, &'a str)> {
    let path = paths::file(path)?;
    let Some(content) = files.get(&path) else {
        let namesake =
            files.keys().find(|other| paths::name(other).eq_ignore_ascii_case(paths::name(&path)));
        return Err(match namesake {
            Some(other) => format!("There is no file {path}. Did you mean {other}?"),
            None => format!("There is no file {path}. {}", inventory(files)),
        });
    };
    let text = crate::text::of(content).ok_or(format!("{path} is not a text file."))?;
    Ok((path, text))
}
