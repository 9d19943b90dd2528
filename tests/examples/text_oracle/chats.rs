//! Conversations to render, and the same as `transformers` takes them.

use pooled_protocol::request::*;
use serde_json::{Value, json};

const SCHEMA: &str = r#"{"type":"object","properties":{"path":{"type":"string",
    "description":"Où? <a href='x'> & \"so\"\n\u0001 😀"},"lines":{"type":"array",
    "items":{"type":"number","minimum":0.5,"maximum":1e21}},"all":{"type":"boolean",
    "default":false}},"required":["path"],"additionalProperties":false}"#;

const ARGUMENTS: [&str; 3] = [
    r#"{"path":"src/é <b>.rs","lines":[1,2.0,-3.5e-7],"all":true}"#,
    r#"{"path":"\n a\n\"b\"\\ \n","more":{"z":null,"a":{},"k":[]},"n":12,"x":1.50,"none":null}"#,
    "{}",
];

/// Each point of a session where the model is asked, with and without each of a system prompt,
/// tools and thinking.
pub fn all() -> Vec<Request> {
    let session = session();
    let ends = (1..=session.len()).filter(|&end| {
        session.get(end).is_none_or(|next| matches!(next, Message::Assistant { .. }))
    });
    let efforts = [None, Some(Effort::Low), Some(Effort::Medium), Some(Effort::High)];
    let thinking = efforts.map(|effort| Some(Reasoning { effort, budget: None }));
    let mut chats = Vec::new();
    for end in ends {
        for system in [None, Some(" You are brief.\n\nSé breve. \n")] {
            for tools in [Vec::new(), vec![tool("read", SCHEMA), tool("list", "{}")]] {
                chats.extend([None].into_iter().chain(thinking).map(|reasoning| Request {
                    system: system.map(String::from),
                    tools: tools.clone(),
                    reasoning,
                    ..Request::new(session[..end].into())
                }));
            }
        }
    }
    chats
}

fn session() -> Vec<Message> {
    let result =
        |id: usize, text: &str| Message::ToolResult { call_id: id.to_string(), text: text.into() };
    vec![
        Message::User("Hello".into()),
        assistant(None, "Hi! 你好 👋", &[]),
        Message::User("\n  What is in <b>the file</b>?\t\n".into()),
        assistant(Some("\nI should look.\n\n"), "\nLet me see. ", &[0, 1]),
        result(0, "fn main() {\n    a < b\n}\n"),
        result(1, ""),
        assistant(Some("Once more."), "", &[2]),
        result(2, "\u{1f} {\"ok\": true}\u{a0}\u{1c}"),
        assistant(Some("Done."), "It compares.\n", &[]),
        Message::User("Thanks. And then?".into()),
    ]
}

fn assistant(reasoning: Option<&str>, text: &str, calls: &[usize]) -> Message {
    let call = |&id: &usize| Call {
        id: id.to_string(),
        name: "read".into(),
        arguments: ARGUMENTS[id].into(),
    };
    let (reasoning, calls) = (reasoning.map(String::from), calls.iter().map(call).collect());
    Message::Assistant { reasoning, text: text.into(), calls }
}

fn tool(name: &str, schema: &str) -> Tool {
    let input = ToolInput::Json(Schema { json: schema.into(), strict: false });
    Tool {
        name: name.into(),
        description: "Reads “it”.\nSee <docs>.".into(),
        input,
        deferred: false,
    }
}

/// The keyword arguments of `apply_chat_template`.
pub fn arguments(chat: &Request) -> Value {
    let system = chat.system.iter().map(|text| json!({"role": "system", "content": text}));
    let messages: Vec<_> = system.chain(chat.messages.iter().map(message)).collect();
    let mut arguments = json!({"messages": messages, "enable_thinking": chat.reasoning.is_some()});
    if !chat.tools.is_empty() {
        arguments["tools"] = chat.tools.iter().map(definition).collect();
    }
    if let Some(effort) = chat.reasoning.and_then(|reasoning| reasoning.effort) {
        arguments["reasoning_effort"] = match effort {
            Effort::Low => "low".into(),
            Effort::Medium => "medium".into(),
            Effort::High => "xhigh".into(),
        };
    }
    arguments
}

fn message(message: &Message) -> Value {
    match message {
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::ToolResult { text, .. } => json!({"role": "tool", "content": text}),
        Message::Assistant { reasoning, text, calls } => {
            let call = |Call { name, arguments, .. }: &Call| {
                function(json!({"name": name, "arguments": parse(arguments)}))
            };
            let calls: Vec<_> = calls.iter().map(call).collect();
            json!({
                "role": "assistant",
                "content": text,
                "reasoning_content": reasoning,
                "tool_calls": calls,
            })
        }
    }
}

fn definition(Tool { name, description, input, .. }: &Tool) -> Value {
    let ToolInput::Json(schema) = input else { unreachable!("the chats have only JSON tools") };
    function(json!({"name": name, "description": description, "parameters": parse(&schema.json)}))
}

fn function(function: Value) -> Value {
    json!({"type": "function", "function": function})
}

fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}
