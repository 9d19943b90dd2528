//! Tools and formats, over SmolLM2's vocabulary and a template of each dialect.

mod calls;
mod formats;
mod models;
mod schemas;
mod validator;
mod walks;

use futures::FutureExt;
use pooled_generate::{Generator, Prompter};
use pooled_protocol::event::{Ending, Event, Piece};
use pooled_protocol::model::{TextAssets, TokenizerAssets};
use pooled_protocol::options::Speculate;
use pooled_protocol::request::{Format, Grammar, Request, Schema, Tool, ToolChoice, ToolInput};
use pooled_protocol::{decode, encode};
use serde_json::{Value, json};

use self::models::{Mind, Shared};
use crate::harness::{ALICE, Heard, ask};

const CONTEXT: u32 = 1 << 17;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Form {
    Json,
    Xml,
    /// SmolLM2 as it is, with no markers for calls or reasoning.
    Generic,
}

const FORMS: [Form; 3] = [Form::Json, Form::Xml, Form::Generic];

/// `CALL` stands for one call. The model opens its own reasoning.
const TEMPLATE: &str = r#"
{%- for tool in tools or [] %}{{ tool | tojson + '\n' }}{% endfor %}
{%- for m in messages %}
{{- '<|im_start|>' + m.role + '\n' }}
{%- if m.reasoning_content %}{{ '<think>\n' + m.reasoning_content + '\n</think>\n\n' }}{% endif %}
{{- m.content }}
{%- for call in m.tool_calls %}
{%- if not loop.first %}{{ '\n' }}{% elif m.content %}{{ AFTER_TEXT }}{% endif %}
{{- '<tool_call>\n' }}CALL{{ '\n</tool_call>' }}
{%- endfor %}
{{- '<|im_end|>\n' }}
{%- endfor %}
{{- '<|im_start|>assistant\n' }}"#;
const JSON_CALL: &str = r#"{{ call.function | tojson }}"#;
const XML_CALL: &str = r#"{{ '<function=' + call.function.name + '>\n' }}
{%- for name, value in call.function.arguments | items %}
{{- '<parameter=' + name + '>\n' + (value if value is string else value | tojson) }}
{{- '\n</parameter>\n' }}
{%- endfor %}</function>"#;

struct Rig {
    form: Form,
    prompter: Prompter,
    generator: Generator<Shared>,
    model: Shared,
}

/// The first choice of an answer.
#[derive(Debug, Default)]
struct Reply {
    reasoning: String,
    text: String,
    /// Names and arguments.
    calls: Vec<(String, String)>,
    /// A call with no end.
    cut: Option<(String, String)>,
    ending: Option<Ending>,
    events: Vec<Event>,
}

impl Rig {
    fn new(form: Form) -> Self {
        let prompter = Prompter::new(&assets(form), Default::default(), CONTEXT).unwrap();
        let model = Shared::new(prompter.vocabulary());
        let vocabulary = decode(&encode(&prompter.vocabulary())).unwrap();
        let generator = Generator::new(model.clone(), vocabulary, CONTEXT, Speculate::Auto);
        Self { form, prompter, generator, model }
    }

    fn say(&mut self, request: &Request, text: &str) -> Reply {
        self.run(request, Mind::Says(text.into()))
    }

    fn wander(&mut self, request: &Request, seed: u64) -> Reply {
        self.run(request, Mind::Wanders { random: fastrand::Rng::with_seed(seed), urge: b"" })
    }

    fn run(&mut self, request: &Request, mind: Mind) -> Reply {
        let job = self.prompter.prepare(request, ALICE).unwrap();
        let mut model = self.model.0.borrow_mut();
        (model.mind, model.prompt) = (mind, job.tokens().len());
        model.masked.clear();
        drop(model);
        let mut heard = Heard::default();
        self.generator.generate(decode(&encode(&job)).unwrap(), &mut heard).now_or_never().unwrap();
        let said = String::from_utf8_lossy(&self.model.0.borrow().said()).into_owned();
        assert!(
            matches!(heard.events.last(), Some(Event::Done(_))),
            "{:?}, {said:?}",
            heard.events.last()
        );
        Reply::new(heard)
    }

    fn masked(&self) -> Vec<bool> {
        self.model.0.borrow().masked.clone()
    }

    /// A call as the model writes it.
    fn call(&self, name: &str, arguments: &str) -> String {
        if self.form != Form::Xml {
            return format!(
                "<tool_call>\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n</tool_call>"
            );
        }
        let arguments: serde_json::Map<_, _> = serde_json::from_str(arguments).unwrap();
        let parameter = |(name, value): (String, Value)| {
            let json = || value.to_string().replace(',', ", ").replace(':', ": ");
            let value = value.as_str().map_or_else(json, String::from);
            format!("<parameter={name}>\n{value}\n</parameter>\n")
        };
        let parameters: String = arguments.into_iter().map(parameter).collect();
        format!("<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>")
    }
}

impl Reply {
    fn new(heard: Heard) -> Self {
        let mut reply = Self { ending: heard.endings().first().cloned(), ..Self::default() };
        for piece in heard.pieces(0) {
            match piece {
                Piece::Reasoning(text) => reply.reasoning += text,
                Piece::Text { text, .. } => {
                    assert!(reply.calls.is_empty() && reply.cut.is_none(), "text after a call");
                    reply.text += text;
                }
                Piece::CallStart { name } => {
                    assert_eq!(reply.cut.replace((name.clone(), String::new())), None);
                }
                Piece::CallArguments(text) => reply.cut.as_mut().unwrap().1 += text,
                Piece::CallEnd => reply.calls.push(reply.cut.take().unwrap()),
            }
        }
        Self { events: heard.events, ..reply }
    }

    fn calls(&self) -> Vec<(&str, &str)> {
        self.calls.iter().map(|(name, arguments)| (name.as_str(), arguments.as_str())).collect()
    }
}

fn assets(form: Form) -> TextAssets {
    let mut assets = crate::smollm2::assets();
    let (call, after_text) = match form {
        Form::Json => (JSON_CALL, r"'\n'"),
        Form::Xml => (XML_CALL, r"'\n\n'"),
        Form::Generic => return assets,
    };
    let TokenizerAssets::Json { tokenizer, .. } = &mut assets.tokenizer else { unreachable!() };
    let mut json: Value = serde_json::from_str(tokenizer).unwrap();
    for content in ["<think>", "</think>", "<tool_call>", "</tool_call>"] {
        let added = json!({"id": assets.rows, "content": content, "special": false});
        json["added_tokens"].as_array_mut().unwrap().push(added);
        assets.rows += 1;
    }
    *tokenizer = json.to_string();
    let template = TEMPLATE.replace("CALL", call).replace("AFTER_TEXT", after_text);
    TextAssets { chat_template: Some(template), ..assets }
}

fn tool(name: &str, schema: Value) -> Tool {
    let input = ToolInput::Json(Schema { json: schema.to_string(), strict: false });
    Tool { name: name.into(), description: format!("About {name}."), input, deferred: false }
}

fn text_tool(name: &str, grammar: Option<Grammar>) -> Tool {
    Tool { input: ToolInput::Text(grammar), ..tool(name, Value::Null) }
}

fn with_tools(tools: Vec<Tool>) -> Request {
    Request { tools, ..ask("Go on.") }
}

fn forcing(tool: Tool) -> Request {
    let tool_choice = ToolChoice::Required(vec![tool.name.clone()]);
    Request { tool_choice, max_calls: 1, ..with_tools(vec![tool]) }
}

fn with_format(schema: Value) -> Request {
    let schema = Schema { json: schema.to_string(), strict: false };
    Request { format: Format::JsonSchema(schema), ..ask("Go on.") }
}

/// One name begins another, and one tool takes nothing.
fn file_tools() -> Vec<Tool> {
    let path = json!({"type": "string"});
    let lines = json!({"type": "array", "items": {"type": "integer"}});
    vec![
        tool("read", json!({"properties": {"path": path, "lines": lines}, "required": ["path"]})),
        tool("read_all", json!({"type": "object", "properties": {}})),
        tool("write", json!({"properties": {"path": path, "text": path}, "required": ["text"]})),
    ]
}

const PATCH_GRAMMAR: &str = r#"start: "*** Begin" LF line+ "*** End" LF?
line: ("+" | "-") /(.*)/ LF
%import common.LF"#;
