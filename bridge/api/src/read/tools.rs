//! Declared tools, and the choice among them.

use std::collections::{HashMap, HashSet};

use pooled_protocol::request::{Request, Tool, ToolChoice, ToolInput};
use serde_json::json;

use super::Field;
use super::settings::schema;
use crate::error::ApiError;
use crate::text::{printable, warn_once};

const MAX_NAME_CHARS: usize = 128;

#[derive(Default)]
pub struct Toolbox {
    pub tools: Vec<Tool>,
    places: HashMap<String, usize>,
}

/// `tool_choice` in any API's spelling.
pub enum Choosing {
    Free,
    /// The tools leave the prompt.
    None,
    Required,
    Subset {
        names: Vec<String>,
        required: bool,
    },
}

/// A tool of a name and a description.
pub fn tool(definition: &Field, input: ToolInput) -> Result<Tool, ApiError> {
    let name = definition.get("name").required_text()?.into();
    let description = definition.get("description").text()?.unwrap_or_default().into();
    Ok(Tool { name, description, input, deferred: false })
}

/// `parameters` is the key under which its API keeps the schema.
pub fn function(definition: &Field, parameters: &str) -> Result<Tool, ApiError> {
    definition.require_object()?;
    let no_parameters = json!({"type": "object", "properties": {}});
    let parameters = definition.get(parameters).or(Field::root(&no_parameters));
    tool(definition, ToolInput::Json(schema(&parameters, &definition.get("strict"))?))
}

impl Toolbox {
    /// `definition` is what the tool was read from.
    pub fn declare(&mut self, tool: Tool, definition: &Field) -> Result<(), ApiError> {
        if self.places.contains_key(&tool.name) {
            let complaint = format!("repeats \"{}\": give each tool its own name", tool.name);
            return Err(definition.get("name").error(complaint));
        }
        self.redeclare(tool, definition)
    }

    /// Replaces a tool of the same name.
    pub fn redeclare(&mut self, tool: Tool, definition: &Field) -> Result<(), ApiError> {
        check_name(&tool.name, &definition.get("name"))?;
        match *self.places.entry(tool.name.clone()).or_insert(self.tools.len()) {
            at if at < self.tools.len() => self.tools[at] = tool,
            _ => self.tools.push(tool),
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.get(*self.places.get(name)?)
    }
}

/// `name` is the field's, with any namespace in front.
pub fn check_name(name: &str, field: &Field) -> Result<(), ApiError> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_.:-".contains(c);
    if (1..=MAX_NAME_CHARS).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(());
    }
    let whole = if field.value == name { "" } else { " with its namespace" };
    Err(field.expected(&format!("1 to {MAX_NAME_CHARS} letters, digits or _.:-{whole}")))
}

impl Choosing {
    /// Puts the tools and the choice into `request`. `field` is where the choice was made.
    pub fn offer(
        self,
        tools: Vec<Tool>,
        field: &Field,
        request: &mut Request,
    ) -> Result<(), ApiError> {
        let declared = tools.iter().map(|tool| tool.name.clone());
        let (names, required): (Vec<_>, _) = match self {
            Self::Free => {
                request.tools = tools;
                return Ok(());
            }
            Self::None => (Vec::new(), false),
            Self::Required => (declared.collect(), true),
            Self::Subset { names, required } => {
                let chosen: HashSet<_> = names.into_iter().collect();
                (declared.filter(|name| chosen.contains(name)).collect(), required)
            }
        };
        request.tool_choice = match (names.is_empty(), required) {
            (true, true) => {
                let complaint = "requires a tool that `tools` lacks or the room cannot run: \
                                 declare a function for it";
                return Err(field.error(complaint));
            }
            (true, false) => return Ok(()),
            (false, true) => ToolChoice::Required(names),
            (false, false) => ToolChoice::Among(names),
        };
        request.tools = tools;
        Ok(())
    }
}

/// For a tool that only its vendor can run. Refusing it would shut out the agents that send one.
pub fn drop_tool(kind: &str) {
    let kind = printable(kind, 40);
    warn_once(&format!("The room cannot run `{kind}` tools, so they are left out of requests."));
}

/// For what such a tool left in a history.
pub fn drop_item(kind: &str) {
    let kind = printable(kind, 40);
    warn_once(&format!("`{kind}` belongs to a vendor's tool, so it is left out of histories."));
}
