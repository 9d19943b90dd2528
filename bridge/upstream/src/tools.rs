//! How a request's tools and format reach the model.

use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::prompting::{CALL_CLOSE, CALL_OPEN, describe_text, explain_tools};
use pooled_protocol::request::{Format, Request, Tool, ToolChoice, ToolInput};
use serde_json::{Value, json};

use crate::listing::Kind;
use crate::schema;
use crate::server::Server;

#[derive(Clone, Copy, PartialEq)]
pub enum Calling {
    /// The server lists the tools and reads the calls.
    Native,
    /// The system prompt lists them, and calls are tagged in the text.
    Tagged,
    /// The same prompt, but the whole answer is held to a schema: a call, or the format's value.
    Json,
}

pub struct Toolkit<'a> {
    pub calling: Calling,
    pub callable: Vec<&'a Tool>,
    pub is_required: bool,
    /// Of the tools that the model is shown, as `function` objects.
    pub listed: Vec<Value>,
    /// What the whole answer is held to.
    pub format: Option<Value>,
}

impl<'a> Toolkit<'a> {
    pub fn new(
        request: &'a Request,
        server: &Server,
        warnings: &mut Vec<String>,
    ) -> Result<Self, Problem> {
        let (names, is_required) = match &request.tool_choice {
            ToolChoice::Free => (None, false),
            ToolChoice::Among(names) => (Some(names), false),
            ToolChoice::Required(names) => (Some(names), true),
        };
        let is_callable = |tool: &&Tool| names.is_none_or(|names| names.contains(&tool.name));
        let callable: Vec<_> = request.tools.iter().filter(is_callable).collect();
        if is_required && callable.is_empty() {
            let message = "`tool_choice` requires a call, and names no tool of the request.";
            return Err(Problem::new(Code::BadRequest, message));
        }
        let format = match &request.format {
            _ if is_required => None,
            Format::Text => None,
            // `llama-server` reads `json_object` as no constraint at all.
            Format::JsonObject => Some(json!({"type": "object"})),
            Format::JsonSchema(format) => {
                Some(schema::adapt(format, "the format", server.kind(), warnings)?)
            }
        };
        let calling = match (server.knows_tools, format.is_some()) {
            // No server lets a model choose between a call and a format.
            (_, true) if !callable.is_empty() => Calling::Json,
            (true, _) => Calling::Native,
            (false, _) if is_required => Calling::Json,
            (false, _) => Calling::Tagged,
        };
        let mut kit = Self { calling, callable, is_required, listed: Vec::new(), format };
        kit.list(request, server, warnings)?;
        if calling == Calling::Json {
            kit.format = Some(kit.call_or_value(server, warnings)?);
        }
        Ok(kit)
    }

    pub fn find(&self, name: &str) -> Option<&'a Tool> {
        self.callable.iter().copied().find(|tool| tool.name == name)
    }

    /// For the system prompt, where the server does not list the tools.
    pub fn explanation(&self) -> Option<String> {
        if self.calling == Calling::Native || self.listed.is_empty() {
            return None;
        }
        Some(explain_tools(&Vec::from_iter(self.listed.iter().map(Value::to_string))))
    }

    /// A choice among tools narrows the list, since `llama-server` takes no named choice.
    fn list(
        &mut self,
        request: &Request,
        server: &Server,
        warnings: &mut Vec<String>,
    ) -> Result<(), Problem> {
        let is_native = self.calling == Calling::Native;
        let shown: Vec<_> = match self.calling {
            Calling::Native => self.callable.clone(),
            _ => request.tools.iter().filter(|tool| !tool.deferred).collect(),
        };
        for tool in shown {
            let parameters = parameters(tool, is_native.then_some(server.kind()), warnings)?;
            let mut function = json!({"name": tool.name, "description": tool.description, "parameters": parameters});
            if is_native && matches!(&tool.input, ToolInput::Json(schema) if schema.strict) {
                function["strict"] = json!(true);
            }
            self.listed.push(server.shield.hide_value(function));
        }
        let any = |is: fn(&Tool) -> bool| self.callable.iter().any(|tool| is(tool));
        let notes = [
            (
                any(|tool| matches!(tool.input, ToolInput::Text(Some(_)))),
                "A text tool's grammar is shown to the upstream's model, and not enforced.",
            ),
            (
                is_native && any(|tool| tool.deferred),
                "The upstream server lists a deferred tool in the prompt once it can be called.",
            ),
            (
                self.calling == Calling::Tagged && !self.callable.is_empty(),
                "The upstream server offers this model no tools, so a call that is not required \
                 is not held to its schema.",
            ),
        ];
        warnings.extend(notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.into()));
        Ok(())
    }

    fn call_or_value(&self, server: &Server, warnings: &mut Vec<String>) -> Result<Value, Problem> {
        let mut choices = Vec::new();
        for tool in &self.callable {
            choices.push((parameters(tool, Some(server.kind()), warnings)?, Some(&tool.name)));
        }
        choices.extend(self.format.clone().map(|value| (value, None)));
        Ok(schema::any_of(choices.into_iter().map(|(schema, name)| {
            (schema, move |arguments| match name {
                None => arguments,
                Some(name) => json!({
                    "type": "object",
                    "properties": {"name": {"const": name}, "arguments": arguments},
                    "required": ["name", "arguments"],
                    "additionalProperties": false,
                }),
            })
        })))
    }
}

pub fn spell_call(name: &str, arguments: &str) -> String {
    format!("{CALL_OPEN}\n{{\"name\": {}, \"arguments\": {arguments}}}\n{CALL_CLOSE}", json!(name))
}

/// `enforcer` is the server that will compile them, if any will.
fn parameters(
    tool: &Tool,
    enforcer: Option<Kind>,
    warnings: &mut Vec<String>,
) -> Result<Value, Problem> {
    let owner = format!("the tool `{}`", tool.name);
    let description = match (&tool.input, enforcer) {
        (ToolInput::Json(json), Some(kind)) => return schema::adapt(json, &owner, kind, warnings),
        (ToolInput::Json(json), None) => return schema::parse(json, &owner),
        (ToolInput::Text(grammar), _) => describe_text(grammar.as_ref()),
    };
    let (key, text) = (ToolInput::TEXT_KEY, json!({"type": "string", "description": description}));
    Ok(json!({"type": "object", "properties": {key: text}, "required": [key]}))
}
