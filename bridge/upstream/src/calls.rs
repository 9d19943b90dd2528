//! The calls of one choice, one at a time, however the server sends them.

use pooled_protocol::event::Piece;
use pooled_protocol::request::{Tool, ToolInput};
use serde_json::Value;

use crate::chunk::{CallDelta, FunctionDelta};
use crate::fault::Fault;
use crate::tools::Toolkit;

const BAD_CALL: Fault = Fault::Ignored("a valid call of an offered tool");

pub struct Calls<'a> {
    kit: &'a Toolkit<'a>,
    limit: u8,
    pub complete: u8,
    open: Option<Open<'a>>,
}

struct Open<'a> {
    index: Option<i64>,
    id: Option<String>,
    /// `None` for a call beyond the limit, which is passed over.
    tool: Option<&'a Tool>,
    arguments: String,
}

impl<'a> Calls<'a> {
    pub fn new(kit: &'a Toolkit, limit: u8) -> Self {
        Self { kit, limit, complete: 0, open: None }
    }

    pub fn has_begun(&self) -> bool {
        self.open.is_some() || self.complete > 0
    }

    /// Takes a fragment of a call that the server has read.
    pub fn add(&mut self, delta: CallDelta, out: &mut Vec<Piece>) -> Result<(), Fault> {
        let CallDelta { index, id, function } = delta;
        let FunctionDelta { name, arguments } = function.unwrap_or_default();
        let id = id.filter(|id| !id.is_empty());
        let name = name.filter(|name| !name.is_empty());
        // Some servers give every call the index 0, and some repeat its name in every fragment.
        let is_new = self.open.as_ref().is_none_or(|open| {
            index.is_some_and(|_| index != open.index)
                || (name.is_some() && id.is_some() && id != open.id)
        });
        if is_new {
            self.close(out)?;
            let tool = name.and_then(|name| self.kit.find(&name)).ok_or(BAD_CALL)?;
            let tool = Some(tool).filter(|_| self.complete < self.limit);
            out.extend(tool.map(|tool| Piece::CallStart { name: tool.name.clone() }));
            self.open = Some(Open { index, id, tool, arguments: String::new() });
        }
        let open = self.open.as_mut().expect("one was just opened");
        let fragment = arguments.unwrap_or_default();
        open.arguments.push_str(&fragment);
        // A text tool's input is unescaped once it is whole.
        if !fragment.is_empty() && open.tool.is_some_and(takes_json) {
            out.push(Piece::CallArguments(fragment));
        }
        Ok(())
    }

    /// Takes `{"name": …, "arguments": …}` from the text, and says whether that was a call.
    pub fn add_whole(&mut self, json: &str, out: &mut Vec<Piece>) -> Result<bool, Fault> {
        let call: Value = serde_json::from_str(json).unwrap_or_default();
        let tool = call["name"].as_str().and_then(|name| self.kit.find(name));
        let Some(tool) = tool.filter(|tool| fits(tool, &call["arguments"])) else {
            return Ok(false);
        };
        let (name, arguments) = (Some(tool.name.clone()), Some(call["arguments"].to_string()));
        let function = Some(FunctionDelta { name, arguments });
        self.add(CallDelta { index: None, id: None, function }, out)?;
        self.close(out).map(|()| true)
    }

    /// Ends the open call, which must be valid.
    pub fn close(&mut self, out: &mut Vec<Piece>) -> Result<(), Fault> {
        let Some(Open { tool: Some(tool), mut arguments, .. }) = self.open.take() else {
            return Ok(());
        };
        if arguments.trim().is_empty() && takes_json(tool) {
            arguments = "{}".into();
            out.push(Piece::CallArguments(arguments.clone()));
        }
        let arguments: Value = serde_json::from_str(&arguments).unwrap_or_default();
        if !fits(tool, &arguments) {
            return Err(BAD_CALL);
        }
        let text = arguments[ToolInput::TEXT_KEY].as_str().filter(|_| !takes_json(tool));
        out.extend(text.map(|text| Piece::CallArguments(text.into())));
        out.push(Piece::CallEnd);
        self.complete += 1;
        Ok(())
    }
}

fn takes_json(tool: &Tool) -> bool {
    matches!(tool.input, ToolInput::Json(_))
}

fn fits(tool: &Tool, arguments: &Value) -> bool {
    if takes_json(tool) {
        arguments.is_object()
    } else {
        arguments[ToolInput::TEXT_KEY].is_string()
    }
}
