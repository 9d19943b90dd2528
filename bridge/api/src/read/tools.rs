//! Declared tools, and the choice among them.

use std::collections::HashSet;

use pooled_protocol::request::{Request, Tool, ToolChoice};
use serde_json::json;

use super::Field;
use super::settings::schema;
use crate::error::ApiError;
use crate::text::{printable, warn_once};

const MAX_NAME_CHARS: usize = 128;

#[derive(Default)]
pub struct Toolbox {
    tools: Vec<Tool>,
    names: HashSet<String>,
}

/// `tool_choice` in any API's spelling.
pub enum Choosing {
    Free,
    /// The tools leave the prompt.
    None,
    Required,
    Named(String),
    Subset {
        names: Vec<String>,
        required: bool,
    },
}

impl Toolbox {
    /// `parameters` is the definition's schema, under whatever key its API has for it.
    pub fn declare(&mut self, definition: &Field, parameters: &Field) -> Result<(), ApiError> {
        definition.require_object()?;
        let name = self.new_name(&definition.get("name"))?;
        let description = definition.get("description").text()?.unwrap_or_default().into();
        let no_parameters = json!({"type": "object", "properties": {}});
        let parameters = parameters.or(Field::root(&no_parameters));
        let parameters = schema(&parameters, &definition.get("strict"))?;
        self.tools.push(Tool { name, description, parameters });
        Ok(())
    }

    fn new_name(&mut self, field: &Field) -> Result<String, ApiError> {
        let name = field.required_text()?;
        let allowed = |c: char| c.is_ascii_alphanumeric() || "_.:-".contains(c);
        if !(1..=MAX_NAME_CHARS).contains(&name.len()) || !name.chars().all(allowed) {
            return Err(field.expected(&format!("1 to {MAX_NAME_CHARS} letters, digits or _.:-")));
        }
        if !self.names.insert(name.into()) {
            return Err(field.error(format!("repeats \"{name}\": give each tool its own name")));
        }
        Ok(name.into())
    }

    /// Puts the tools and the choice into `request`. `field` is where the choice was made.
    pub fn offer(
        self,
        choosing: Choosing,
        field: &Field,
        request: &mut Request,
    ) -> Result<(), ApiError> {
        let (mut names, required) = match choosing {
            Choosing::Free => {
                request.tools = self.tools;
                return Ok(());
            }
            Choosing::None => (Vec::new(), false),
            Choosing::Required => (self.tools.iter().map(|tool| tool.name.clone()).collect(), true),
            Choosing::Named(name) => (vec![name], true),
            Choosing::Subset { names, required } => (names, required),
        };
        names.retain(|name| self.names.contains(name));
        request.tool_choice = match (names.is_empty(), required) {
            (true, true) => {
                return Err(field.error("requires a function that `tools` lacks: declare it"));
            }
            (true, false) => return Ok(()),
            (false, true) => ToolChoice::Required(names),
            (false, false) => ToolChoice::Among(names),
        };
        request.tools = self.tools;
        Ok(())
    }
}

/// For a tool that only its vendor can run. Refusing it would shut out the agents that send one.
pub fn drop_tool(kind: &str) {
    let kind = printable(kind, 40);
    warn_once(&format!("The room cannot run `{kind}` tools, so they are left out of requests."));
}
