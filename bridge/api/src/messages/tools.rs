//! The tools of a Messages request, some of which wait for a `tool_reference`.

use std::collections::HashSet;

use pooled_protocol::request::{Tool, ToolInput};
use serde_json::Value;

use crate::error::ApiError;
use crate::read::{self, Choosing, Field, Toolbox};

#[derive(Default)]
pub struct Tools {
    toolbox: Toolbox,
    /// Deferred tools that the history has described.
    referenced: HashSet<String>,
    /// Tools that the history has taken away.
    removed: HashSet<String>,
    /// The names of vendor-defined tools, whose past calls look like any other.
    dropped: HashSet<String>,
}

impl Tools {
    pub fn read(body: &Field) -> Result<Self, ApiError> {
        if body.get("mcp_servers").is_used() {
            read::drop_tool("mcp_servers");
        }
        let (mut tools, list) = (Self::default(), body.get("tools"));
        // Without the vendor's search, nothing could find a deferred tool.
        let is_search = |tool: Field| {
            tool.value["type"].as_str().is_some_and(|kind| kind.starts_with("tool_search_tool"))
        };
        let defers = !list.items()?.any(is_search);
        for definition in list.items()? {
            if let Some(tool) = tools.define(&definition)? {
                let deferred = defers && definition.get("defer_loading").flag()? == Some(true);
                tools.toolbox.declare(Tool { deferred, ..tool }, &definition)?;
            }
        }
        Ok(tools)
    }

    /// None for a vendor's own.
    fn define(&mut self, definition: &Field) -> Result<Option<Tool>, ApiError> {
        let Some(kind) = definition.get("type").text()?.filter(|&kind| kind != "custom") else {
            return read::function(definition, "input_schema").map(Some);
        };
        read::drop_tool(kind);
        self.dropped.extend(definition.get("name").text()?.map(String::from));
        Ok(None)
    }

    /// The text that stands for a `tool_addition` of this reference or definition.
    pub fn add(&mut self, added: &Field) -> Result<String, ApiError> {
        if added.value["type"] == "tool_reference" {
            return Ok(self.refer(added.get("name").required_text()?));
        }
        let definition = added.get("definition");
        let Some(tool) = self.define(&definition.or(*added))? else { return Ok(String::new()) };
        let name = tool.name.clone();
        self.referenced.remove(&name);
        self.toolbox.redeclare(Tool { deferred: true, ..tool }, &definition)?;
        Ok(self.refer(&name))
    }

    /// The text that stands for a `tool_removal`.
    pub fn remove(&mut self, removed: &Field) -> Result<String, ApiError> {
        if removed.value["type"] != "tool_reference" {
            return Ok(String::new());
        }
        let name = removed.get("name").required_text()?;
        self.removed.insert(name.into());
        Ok(unavailable(name))
    }

    pub fn is_dropped(&self, name: &str) -> bool {
        self.dropped.contains(name)
    }

    /// The text that stands for a reference. Only a tool's first one holds its definition.
    pub fn refer(&mut self, name: &str) -> String {
        self.removed.remove(name);
        match self.toolbox.get(name) {
            Some(Tool { deferred: true, description, input: ToolInput::Json(schema), .. })
                if self.referenced.insert(name.into()) =>
            {
                let (description, schema) = (Value::from(&**description), &schema.json);
                format!(
                    "You can now call this tool:\n\
                     {{\"name\":\"{name}\",\"description\":{description},\"parameters\":{schema}}}"
                )
            }
            Some(_) => format!("You can call the tool {name}."),
            None => unavailable(name),
        }
    }

    /// A deferred tool that nothing has referenced is left out, unless the choice names it.
    pub fn callable(self, choosing: &Choosing) -> Vec<Tool> {
        let mut tools = self.toolbox.tools;
        tools.retain(|tool| !self.removed.contains(&tool.name));
        tools.retain_mut(|tool| {
            if !tool.deferred || self.referenced.contains(&tool.name) {
                return true;
            }
            tool.deferred = false;
            matches!(choosing, Choosing::Subset { names, .. } if names.contains(&tool.name))
        });
        tools
    }
}

fn unavailable(name: &str) -> String {
    format!("The tool {name} is not available.")
}
