//! What an answer is held to: the tools that it may call and the format of its text.
//!
//! Each schema is compiled here once, for its verdict. A job carries only the grammars' text, and
//! the generator compiles a tool's when the tool is called.

mod compile;
mod normal;
mod overlap;
mod patterns;
mod values;
mod weight;
mod xml;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use pooled_protocol::limits::MAX_CALLS;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::{Format, Grammar, Request, Schema, Tool, ToolChoice, ToolInput};
use serde::{Deserialize, Serialize};

use self::compile::{Compiler, Source, Verdict};
use crate::dialect::Dialect;
use crate::history::History;

/// Of sources and grammars. Once they take more, the verdicts are forgotten.
const REMEMBERED_BYTES: usize = 16 << 20;
/// For all of a request's schemas, since the room answers nobody meanwhile. Remembered verdicts
/// count too, so that a request always gets the same answer.
const MAX_WORK: usize = 1_000_000;
const MAX_NAME_CHARS: usize = 128;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    pub dialect: Dialect,
    pub tools: Vec<Callable>,
    pub must_call: bool,
    pub max_calls: u8,
    pub format: Option<Arc<Shape>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Callable {
    pub name: String,
    pub arguments: Arc<Shape>,
}

/// How a value or a call's arguments are written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// The body of a Lark rule, and then the definitions that it uses.
    pub rule: String,
    pub layout: Layout,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Layout {
    Json,
    /// Raw text in a JSON string, and a Lark grammar for the text alone.
    JsonText(Option<String>),
    Xml {
        named: Vec<(String, Parameter)>,
        others: Parameter,
    },
    XmlText(Parameter),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub kind: Kind,
    /// In Lark, for the value alone, where the call's rule takes any text.
    pub grammar: Option<String>,
}

/// What an XML parameter holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    String,
    /// JSON or a tool's raw text, which go out as they are written.
    Verbatim,
    /// JSON if this rule takes it, else a string.
    Either(String),
}

/// Makes contracts. Agents send the same tools with every request, so it remembers its verdicts.
pub struct Checker {
    dialect: Dialect,
    compiler: Compiler,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    verdicts: HashMap<(Source, String), Verdict>,
    bytes: usize,
}

/// One request's check.
struct Check<'a> {
    checker: &'a Checker,
    work: usize,
    warnings: Vec<String>,
}

impl Contract {
    /// Whether the answer has no free text.
    pub fn is_binding(&self) -> bool {
        self.must_call || self.format.is_some()
    }
}

impl Checker {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, compiler: Compiler::new(dialect), memory: Mutex::default() }
    }

    /// The contract, unless the answer is plain text, and warnings of what it leaves out.
    pub fn check(&self, request: &Request) -> Result<(Option<Contract>, Vec<String>), Problem> {
        let chosen = chosen_names(request)?;
        let mut check = Check { checker: self, work: 0, warnings: Vec::new() };
        let mut tools = Vec::new();
        for tool in &request.tools {
            let arguments = check.tool(tool)?;
            if chosen.contains(&tool.name) {
                tools.push(Callable { name: tool.name.clone(), arguments });
            }
        }
        let must_call = matches!(request.tool_choice, ToolChoice::Required(_));
        let contract = Contract {
            dialect: self.dialect,
            tools,
            must_call,
            max_calls: request.max_calls.min(MAX_CALLS),
            format: check.format(&request.format)?.filter(|_| !must_call),
        };
        if contract.is_binding() && History::is_continued(request) {
            return Err(refusal(
                "A last assistant message cannot be continued under an output format or a \
                 forced tool call: remove one of them.",
            ));
        }
        let has_terms = contract.is_binding() || !contract.tools.is_empty();
        Ok((has_terms.then_some(contract), check.warnings))
    }

    fn verdict(&self, source: Source, text: &str) -> Verdict {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (source, text.to_owned());
        if let Some(verdict) = memory.verdicts.get(&key) {
            return verdict.clone();
        }
        let verdict = self.compiler.compile(source, text);
        memory.bytes += text.len() + verdict.bytes();
        if memory.bytes > REMEMBERED_BYTES {
            *memory = Memory::default();
        } else {
            memory.verdicts.insert(key, verdict.clone());
        }
        verdict
    }
}

impl Check<'_> {
    fn tool(&mut self, tool: &Tool) -> Result<Arc<Shape>, Problem> {
        let (source, text, strict) = match &tool.input {
            ToolInput::Json(Schema { json, strict }) => (Source::Arguments, json.as_str(), *strict),
            ToolInput::Text(None) => (Source::Text, "", false),
            ToolInput::Text(Some(Grammar::Regex(regex))) => (Source::Regex, regex.as_str(), false),
            ToolInput::Text(Some(Grammar::Lark(lark))) => (Source::Lark, lark.as_str(), false),
        };
        let subject = format!("the tool `{}`", tool.name);
        let (fallback, what) = match source {
            Source::Arguments => ((Source::Arguments, "{}"), "schema"),
            _ => ((Source::Text, ""), "grammar"),
        };
        match self.shape(source, text, strict, &subject)? {
            Ok(shape) => Ok(shape),
            Err(fault) if strict => Err(unusable(&subject, &fault)),
            // An agent resends its tools, so a refusal would end its conversation for good.
            Err(fault) => {
                self.warnings.push(format!("The {what} of {subject} is not enforced: it {fault}."));
                let shape = self.checker.verdict(fallback.0, fallback.1).shape;
                shape.map_err(|fault| unusable(&subject, &fault))
            }
        }
    }

    fn format(&mut self, format: &Format) -> Result<Option<Arc<Shape>>, Problem> {
        let (text, strict) = match format {
            Format::Text => return Ok(None),
            Format::JsonObject => (r#"{"type": "object"}"#, false),
            Format::JsonSchema(Schema { json, strict }) => (json.as_str(), *strict),
        };
        let subject = "the output format";
        let shape = self.shape(Source::Value, text, strict, subject)?;
        shape.map(Some).map_err(|fault| unusable(subject, &fault))
    }

    fn shape(
        &mut self,
        source: Source,
        text: &str,
        strict: bool,
        subject: &str,
    ) -> Result<Result<Arc<Shape>, String>, Problem> {
        let Verdict { shape, dropped, work } = self.checker.verdict(source, text);
        self.work += work;
        if self.work > MAX_WORK {
            return Err(refusal(format_args!(
                "The schemas hold more than {MAX_WORK} nodes and bytes of patterns in all: \
                 send fewer or simpler ones."
            )));
        }
        if !dropped.is_empty() {
            let keywords = format!("`{}`", dropped.join("`, `"));
            if strict {
                return Err(refusal(format_args!(
                    "{keywords} in the schema of {subject} cannot be enforced as written: \
                     remove it, or turn `strict` off."
                )));
            }
            self.warnings.push(format!("{keywords} in the schema of {subject} is not enforced."));
        }
        Ok(shape)
    }
}

/// The tools that the answer may call.
fn chosen_names(request: &Request) -> Result<HashSet<&String>, Problem> {
    let mut declared = HashSet::new();
    for Tool { name, .. } in &request.tools {
        let is_plain = name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_.:-".contains(&c));
        if !is_plain || !(1..=MAX_NAME_CHARS).contains(&name.len()) {
            return Err(refusal(format_args!(
                "`{name:.MAX_NAME_CHARS$}` is no tool name: \
                 use 1 to {MAX_NAME_CHARS} letters, digits, `_`, `.`, `:` or `-`."
            )));
        }
        if !declared.insert(name) {
            return Err(refusal(format_args!("Two tools are named `{name}`: rename one.")));
        }
    }
    let names = match &request.tool_choice {
        ToolChoice::Free => return Ok(declared),
        ToolChoice::Required(names) if names.is_empty() => {
            return Err(refusal("`tool_choice` requires a call and allows no tool: add one."));
        }
        ToolChoice::Among(names) | ToolChoice::Required(names) => names,
    };
    match names.iter().find(|name| !declared.contains(name)) {
        Some(name) => Err(refusal(format_args!(
            "`tool_choice` names `{name:.MAX_NAME_CHARS$}`: choose one of `tools`."
        ))),
        None => Ok(names.iter().collect()),
    }
}

fn unusable(subject: &str, fault: &str) -> Problem {
    refusal(format_args!("The schema of {subject} {fault}: change it."))
}

fn refusal(message: impl ToString) -> Problem {
    Problem::new(Code::BadRequest, message)
}
