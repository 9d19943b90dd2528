//! The part of a chat completion's body that decides its prompt, and so is also what is counted.

use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::prompting::{append, tidy};
use pooled_protocol::request::{Call, Effort, Message, Request};
use serde_json::{Value, json};

use crate::extend;
use crate::listing::Kind;
use crate::server::Server;
use crate::shield::Shield;
use crate::tools::{Calling, Toolkit, spell_call};

pub fn conversation(
    request: &Request,
    hidden_prefix: Option<&str>,
    kit: &Toolkit,
    server: &Server,
) -> Result<Value, Problem> {
    let system = hidden_prefix.into_iter().chain(request.system.as_deref());
    let system = system.map(|text| server.shield.hide(text).into_owned()).chain(kit.explanation());
    let mut history = History { messages: Vec::new(), shield: &server.shield };
    system.filter(|text| !text.is_empty()).for_each(|text| history.say("system", &text));
    tidy(&request.messages)?.iter().for_each(|message| history.add(message, server.knows_tools));

    let mut body = json!({"model": server.listing.model, "messages": history.messages});
    if kit.calling == Calling::Native && !kit.listed.is_empty() {
        let tools = kit.listed.iter().map(|it| json!({"type": "function", "function": it}));
        body["tools"] = tools.collect();
    }
    let is_continued = matches!(request.messages.last(), Some(Message::Assistant { .. }));
    if is_continued {
        check_continuation(kit, server)?;
        extend(&mut body, json!({"continue_final_message": true, "add_generation_prompt": false}));
    }
    let reasoning = request.reasoning.filter(|_| !is_continued);
    if server.kind() != Kind::Other {
        // Qwen's templates read the first, DeepSeek's the second.
        let is_on = reasoning.is_some();
        body["chat_template_kwargs"] = json!({"enable_thinking": is_on, "thinking": is_on});
    }
    if let Some(effort) = reasoning.and_then(|reasoning| reasoning.effort) {
        let holder = match server.kind() {
            Kind::Llama => &mut body["chat_template_kwargs"],
            _ => &mut body,
        };
        holder["reasoning_effort"] = json!(match effort {
            Effort::Low => "low",
            Effort::Medium => "medium",
            Effort::High => "high",
        });
    }
    Ok(body)
}

fn check_continuation(kit: &Toolkit, server: &Server) -> Result<(), Problem> {
    let message = if server.kind() == Kind::Other {
        "This upstream server cannot continue an assistant message: end with the user's."
    } else if kit.is_required || kit.format.is_some() {
        "An assistant message cannot be continued under a format or a required call."
    } else {
        return Ok(());
    };
    Err(Problem::new(Code::BadRequest, message))
}

struct History<'a> {
    messages: Vec<Value>,
    shield: &'a Shield,
}

impl History<'_> {
    /// A template that knows no tools would drop or refuse calls and results, so they become text.
    fn add(&mut self, message: &Message, keeps_calls: bool) {
        let hide = |text| self.shield.hide(text);
        match message {
            Message::User(text) => self.say("user", &hide(text)),
            Message::ToolResult { call_id, text } if keeps_calls => {
                let result =
                    json!({"role": "tool", "tool_call_id": hide(call_id), "content": hide(text)});
                self.messages.push(result);
            }
            Message::ToolResult { text, .. } => {
                self.say("user", &format!("<tool_response>\n{}\n</tool_response>", hide(text)));
            }
            Message::Assistant { reasoning, text, calls } => {
                let mut turn = json!({"role": "assistant", "content": hide(text)});
                if let Some(reasoning) = reasoning {
                    turn["reasoning_content"] = json!(hide(reasoning));
                }
                if keeps_calls && !calls.is_empty() {
                    turn["tool_calls"] = calls.iter().map(|call| self.call(call)).collect();
                } else if !calls.is_empty() {
                    let spell = |call: &Call| {
                        spell_call(&self.shield.hide(&call.name), &self.arguments(call))
                    };
                    let said = (!text.is_empty()).then(|| hide(text).into_owned());
                    let parts: Vec<_> = said.into_iter().chain(calls.iter().map(spell)).collect();
                    turn["content"] = json!(parts.join("\n"));
                }
                self.messages.push(turn);
            }
        }
    }

    /// Many templates want roles to alternate.
    fn say(&mut self, role: &str, text: &str) {
        let last = self.messages.last_mut().filter(|last| last["role"] == role);
        match last.map(|last| &mut last["content"]) {
            Some(Value::String(content)) => append(content, text),
            _ => self.messages.push(json!({"role": role, "content": text})),
        }
    }

    fn call(&self, call: &Call) -> Value {
        let function =
            json!({"name": self.shield.hide(&call.name), "arguments": self.arguments(call)});
        json!({"id": self.shield.hide(&call.id), "type": "function", "function": function})
    }

    fn arguments(&self, call: &Call) -> String {
        let arguments = serde_json::from_str(&call.arguments).unwrap_or(json!({}));
        self.shield.hide_value(arguments).to_string()
    }
}
