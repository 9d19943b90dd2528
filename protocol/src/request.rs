//! The neutral request: what every API, the chat and Code mode ask of a model.

use serde::{Deserialize, Serialize};

use crate::limits::*;
use crate::problem::{Code, Problem};

/// JSON as text, because postcard cannot decode a self-describing value.
pub type Json = String;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub system: Option<String>,
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub tool_choice: ToolChoice,
    /// In one answer, 1 or more. [`MAX_CALLS`] caps it.
    pub max_calls: u8,
    pub format: Format,
    /// `None` leaves reasoning off.
    pub reasoning: Option<Reasoning>,
    pub sampling: Sampling,
    /// For each choice, reasoning included. The context that is left caps it.
    pub max_tokens: u32,
    /// Leaves reasoning out of `max_tokens`, so that only the context bounds it.
    pub reasoning_is_extra: bool,
    pub stops: Vec<String>,
    /// Answers to generate in turn from one prefill.
    pub choices: u8,
    /// Asks for each text token's log-probability, with this many alternatives.
    pub logprobs: Option<u8>,
    /// Cached prefixes are shared only by one asker's requests of one scope.
    pub cache_scope: String,
    /// Refuses a prompt of more tokens, the hidden prefix aside, even where the context has room.
    pub prompt_ceiling: Option<u32>,
    /// The operator's text before the system prompt. It is counted apart.
    pub hidden_prefix: Option<String>,
}

/// A last `Assistant` message is continued rather than answered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Message {
    User(String),
    Assistant { reasoning: Option<String>, text: String, calls: Vec<Call> },
    ToolResult { call_id: String, text: String },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    /// An object.
    pub arguments: Json,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub name: String,
    pub description: String,
    pub input: ToolInput,
    /// It can be called, but the prompt does not list it: a tool result has described it.
    pub deferred: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ToolInput {
    Json(Schema),
    /// One raw string. In a history it is the argument [`ToolInput::TEXT_KEY`].
    Text(Option<Grammar>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Grammar {
    Lark(String),
    Regex(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub json: Json,
    /// Refuses a keyword that cannot be enforced instead of dropping it.
    pub strict: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum ToolChoice {
    #[default]
    Free,
    /// Calls are optional, and only of these tools.
    Among(Vec<String>),
    /// At least one call, of these tools.
    Required(Vec<String>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub enum Format {
    #[default]
    Text,
    JsonObject,
    JsonSchema(Schema),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Reasoning {
    pub effort: Option<Effort>,
    /// Tokens after which the host closes the reasoning.
    pub budget: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effort {
    Low,
    Medium,
    High,
}

/// A field that is `None` takes the model's default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    /// 0 is greedy.
    pub temperature: Option<f32>,
    /// 0 is off.
    pub top_k: Option<u32>,
    pub top_p: Option<f32>,
    pub min_p: Option<f32>,
    pub seed: Option<u64>,
    pub presence_penalty: Option<f32>,
    pub frequency_penalty: Option<f32>,
    pub repeat_penalty: Option<f32>,
    pub logit_bias: Vec<(u32, f32)>,
}

impl Request {
    /// A plain conversation with every default.
    pub fn new(messages: Vec<Message>) -> Self {
        Self {
            system: None,
            messages,
            tools: Vec::new(),
            tool_choice: ToolChoice::Free,
            max_calls: MAX_CALLS,
            format: Format::Text,
            reasoning: None,
            sampling: Sampling::default(),
            max_tokens: DEFAULT_ANSWER_TOKENS,
            reasoning_is_extra: false,
            stops: Vec::new(),
            choices: 1,
            logprobs: None,
            cache_scope: String::new(),
            prompt_ceiling: None,
            hidden_prefix: None,
        }
    }

    /// Unicode scalar values in all the text that reaches the prompt.
    pub fn characters(&self) -> usize {
        let count = |text: &String| text.chars().count();
        let messages = self.messages.iter().map(|message| match message {
            Message::User(text) | Message::ToolResult { text, .. } => count(text),
            Message::Assistant { reasoning, text, calls } => {
                let arguments = calls.iter().flat_map(|call| [&call.name, &call.arguments]);
                reasoning.iter().chain([text]).chain(arguments).map(count).sum()
            }
        });
        let listed = self.tools.iter().filter(|tool| !tool.deferred);
        let tools =
            listed.flat_map(|t| t.input.source().into_iter().chain([&t.name, &t.description]));
        let rest = self.system.iter().chain(&self.hidden_prefix).chain(tools);
        messages.chain(rest.map(count)).sum()
    }

    /// Holds the request to the limits. A bridge checks to spare the trip, the host to be sure.
    pub fn check(&self) -> Result<(), Problem> {
        require(!self.messages.is_empty(), "`messages` holds no user message: add one.")?;
        at_most("messages", self.messages.len(), MAX_MESSAGES)?;
        at_most("characters of text", self.characters(), MAX_REQUEST_CHARS)?;
        at_most("past tool calls", self.past_calls(), MAX_PAST_CALLS)?;
        at_most("tools", self.tools.len(), MAX_TOOLS)?;
        for schema in self.schemas() {
            at_most("characters in one schema", schema.chars().count(), MAX_SCHEMA_CHARS)?;
        }
        at_most("stop strings", self.stops.len(), MAX_STOPS)?;
        for stop in &self.stops {
            require(!stop.is_empty(), "A stop string is empty: remove it.")?;
            at_most("characters in one stop string", stop.chars().count(), MAX_STOP_CHARS)?;
        }
        require(self.max_calls > 0, "The limit on tool calls is 0: allow at least one.")?;
        within("n", Some(self.choices), 1, MAX_CHOICES)?;
        within("top_logprobs", self.logprobs, 0, MAX_TOP_LOGPROBS)?;
        self.sampling.check()
    }

    fn past_calls(&self) -> usize {
        let calls = self.messages.iter().map(|message| match message {
            Message::Assistant { calls, .. } => calls.len(),
            Message::User(_) | Message::ToolResult { .. } => 0,
        });
        calls.sum()
    }

    fn schemas(&self) -> impl Iterator<Item = &String> {
        let format = match &self.format {
            Format::JsonSchema(schema) => Some(&schema.json),
            Format::Text | Format::JsonObject => None,
        };
        self.tools.iter().filter_map(|tool| tool.input.source()).chain(format)
    }
}

impl ToolInput {
    pub const TEXT_KEY: &str = "input";

    /// The text of its schema or grammar.
    fn source(&self) -> Option<&String> {
        match self {
            Self::Json(Schema { json: source, .. })
            | Self::Text(Some(Grammar::Lark(source) | Grammar::Regex(source))) => Some(source),
            Self::Text(None) => None,
        }
    }
}

impl Sampling {
    fn check(&self) -> Result<(), Problem> {
        within("temperature", self.temperature, 0.0, 2.0)?;
        within("top_p", self.top_p, 0.0, 1.0)?;
        within("min_p", self.min_p, 0.0, 1.0)?;
        within("presence_penalty", self.presence_penalty, -2.0, 2.0)?;
        within("frequency_penalty", self.frequency_penalty, -2.0, 2.0)?;
        let positive = self.repeat_penalty.is_none_or(|p| p > 0.0 && p.is_finite());
        require(positive, "`repeat_penalty` must be above 0; 1 turns it off.")?;
        self.logit_bias.iter().try_for_each(|&(_, b)| within("logit_bias", Some(b), -100.0, 100.0))
    }
}

fn require(holds: bool, message: impl ToString) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err(Problem::new(Code::BadRequest, message)) }
}

fn at_most(what: &str, count: usize, limit: usize) -> Result<(), Problem> {
    require(
        count <= limit,
        format_args!("The request has {count} {what} and the limit is {limit}: send fewer."),
    )
}

fn within<T>(field: &str, value: Option<T>, least: T, most: T) -> Result<(), Problem>
where
    T: PartialOrd + std::fmt::Display,
{
    let Some(value) = value else { return Ok(()) };
    require(
        least <= value && value <= most,
        format_args!("`{field}` must be from {least} to {most}, not {value}."),
    )
}
