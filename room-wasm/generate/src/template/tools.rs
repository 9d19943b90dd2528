//! Tools as a prompt lists them.

use pooled_protocol::prompting::{describe_text, explain_tools};
use pooled_protocol::request::{Tool, ToolInput};
use serde_json::{Value, json};

use super::python_json;
use crate::shield::Shield;

/// In the form of OpenAI's API, which templates expect.
pub fn definition(tool: &Tool, shield: &Shield) -> Value {
    let parameters = match &tool.input {
        ToolInput::Json(schema) => serde_json::from_str(schema.json.trim_start_matches('\u{feff}'))
            .unwrap_or_else(|_| json!({"type": "object"})),
        ToolInput::Text(grammar) => {
            let description = describe_text(grammar.as_ref());
            let key = ToolInput::TEXT_KEY;
            let text = json!({"type": "string", "description": description});
            json!({"type": "object", "properties": {key: text}, "required": [key]})
        }
    };
    let function = json!({
        "name": shield.hide(&tool.name),
        "description": shield.hide(&tool.description),
        "parameters": shield.hide_value(parameters),
    });
    json!({"type": "function", "function": function})
}

/// For the system prompt of a model whose template knows no tools.
pub fn explain(definitions: &[Value]) -> String {
    let lines = definitions.iter().map(|tool| python_json::write(&tool["function"]));
    explain_tools(&Vec::from_iter(lines))
}
