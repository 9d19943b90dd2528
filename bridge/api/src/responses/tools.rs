//! The tools of a Responses request: functions, custom tools, and namespaces of both.

use std::collections::HashMap;

use pooled_protocol::request::{Grammar, Request, Tool, ToolInput};

use crate::error::ApiError;
use crate::openai;
use crate::read::{self, Field, Toolbox};

#[derive(Default)]
pub struct Tools {
    toolbox: Toolbox,
    callees: Callees,
    /// Whether a name may repeat, as in an `additional_tools` item that a history holds twice.
    replaces: bool,
}

/// By the name that the model calls.
pub type Callees = HashMap<String, Callee>;

/// How a tool's calls are written.
#[derive(Default)]
pub struct Callee {
    pub namespace: Option<String>,
    pub is_custom: bool,
}

impl Tools {
    pub fn read(list: &Field) -> Result<Self, ApiError> {
        let mut tools = Self::default();
        tools.add(list)?;
        Ok(tools)
    }

    pub fn add_later(&mut self, list: &Field) -> Result<(), ApiError> {
        self.replaces = true;
        self.add(list)
    }

    /// Puts the tools and the choice into `request`.
    pub fn offer(self, choice: &Field, request: &mut Request) -> Result<Callees, ApiError> {
        let mut members: HashMap<&str, Vec<String>> = HashMap::new();
        for (name, callee) in &self.callees {
            if let Some(namespace) = &callee.namespace {
                members.entry(namespace).or_default().push(name.clone());
            }
        }
        let choosing = openai::tool_choice(choice, choice, |tool| {
            Ok(match tool.get("type").text()? {
                None | Some("function" | "custom") => vec![qualified_name(tool)?],
                Some("namespace") => {
                    members.remove(tool.get("name").required_text()?).unwrap_or_default()
                }
                Some(_) => Vec::new(),
            })
        })?;
        choosing.offer(self.toolbox.tools, choice, request)?;
        Ok(self.callees)
    }

    fn add(&mut self, list: &Field) -> Result<(), ApiError> {
        for definition in list.items()? {
            if definition.value["type"] == "namespace" {
                self.add_namespace(&definition)?;
            } else if let Some(tool) = tool(&definition)? {
                self.declare(tool, None, &definition)?;
            }
        }
        Ok(())
    }

    /// The model sees a flat list, so the namespace's description goes with its first member.
    fn add_namespace(&mut self, namespace: &Field) -> Result<(), ApiError> {
        let prefix = namespace.get("name").required_text()?;
        read::check_name(prefix, &namespace.get("name"))?;
        let mut about = namespace.get("description").text()?.filter(|text| !text.is_empty());
        for definition in namespace.get("tools").items()? {
            let Some(mut tool) = tool(&definition)? else { continue };
            tool.name = format!("{prefix}.{}", tool.name);
            if let Some(about) = about.take() {
                tool.description = format!("{prefix}: {about}\n\n{}", tool.description);
            }
            self.declare(tool, Some(prefix.into()), &definition)?;
        }
        Ok(())
    }

    fn declare(
        &mut self,
        tool: Tool,
        namespace: Option<String>,
        definition: &Field,
    ) -> Result<(), ApiError> {
        let is_custom = matches!(tool.input, ToolInput::Text(_));
        self.callees.insert(tool.name.clone(), Callee { namespace, is_custom });
        if self.replaces {
            self.toolbox.redeclare(tool, definition)
        } else {
            self.toolbox.declare(tool, definition)
        }
    }
}

/// The name that the model knows, for a call or a reference to a tool.
pub fn qualified_name(item: &Field) -> Result<String, ApiError> {
    let name = item.get("name").required_text()?;
    let namespace = item.get("namespace").text()?.filter(|namespace| !namespace.is_empty());
    Ok(namespace.map_or_else(|| name.into(), |namespace| format!("{namespace}.{name}")))
}

/// None for a vendor's own.
fn tool(definition: &Field) -> Result<Option<Tool>, ApiError> {
    match definition.get("type").text()? {
        None | Some("function") => read::function(definition, "parameters").map(Some),
        Some("custom") => {
            read::tool(definition, ToolInput::Text(grammar(&definition.get("format"))?)).map(Some)
        }
        Some("namespace") => Err(definition.error("is a namespace in a namespace: flatten it")),
        Some(kind) => {
            read::drop_tool(kind);
            Ok(None)
        }
    }
}

fn grammar(format: &Field) -> Result<Option<Grammar>, ApiError> {
    format.object()?;
    match format.get("type").text()? {
        None | Some("text") => return Ok(None),
        Some("grammar") => {}
        Some(_) => return Err(format.get("type").expected("text or grammar")),
    }
    let definition = format.get("definition").required_text()?.into();
    match format.get("syntax").text()? {
        Some("lark") => Ok(Some(Grammar::Lark(definition))),
        Some("regex") => Ok(Some(Grammar::Regex(definition))),
        _ => Err(format.get("syntax").expected("lark or regex")),
    }
}
