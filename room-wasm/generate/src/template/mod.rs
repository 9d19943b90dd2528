//! The model's own chat template.
//!
//! Templates differ in what they accept and some skip what they do not know. So each is tried on
//! small conversations at load, and what it fails to show is later given to it as plain text.

mod jinja;
mod messages;
mod python_json;
pub mod tools;

use minijinja::value::Serde;
use minijinja::{Environment, Value, context};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::{Effort, Reasoning};

use crate::dialect::{Dialect, PARAMETER_CLOSE, PARAMETER_OPEN};
use crate::history::{Call, History, Turn};
use crate::shield;
use crate::vocabulary::{THINK_CLOSE, THINK_OPEN};

pub struct Template {
    environment: Environment<'static>,
    shows_system: bool,
    shows_calls: bool,
    dialect: Dialect,
    reasons: bool,
    /// The template's word for each effort that it accepts.
    efforts: Vec<(Effort, &'static str)>,
}

pub struct Rendered {
    pub text: String,
    pub opens_reasoning: bool,
}

impl Template {
    pub fn new(
        source: Option<&str>,
        bos: Option<&str>,
        eos: Option<&str>,
    ) -> Result<Self, Problem> {
        let source = source.filter(|text| !text.trim().is_empty());
        let source = source.ok_or_else(|| unusable("is missing"))?;
        let broken = |error| unusable(&format!("is broken ({error})"));
        let environment = jinja::environment(source, bos, eos).map_err(broken)?;
        let question = History { turns: vec![Turn::User(PROBE.into())], ..History::default() };
        if !run(&environment, &question, false, None).map_err(broken)?.contains(PROBE) {
            return Err(unusable("leaves out the user's message"));
        }
        let instructed = History { system: Some(PROBE.into()), ..question.clone() };
        let highest = if source.contains("xhigh") { "xhigh" } else { "high" };
        let mut efforts =
            vec![(Effort::Low, "low"), (Effort::Medium, "medium"), (Effort::High, highest)];
        efforts.retain(|&(_, word)| run(&environment, &question, true, Some(word)).is_ok());
        let shows_calls = probes_shown(&environment, &calling_probe()) >= PROBES_IN_CALLING;
        Ok(Self {
            shows_system: probes_shown(&environment, &instructed) >= 2,
            shows_calls,
            dialect: dialect(&environment).filter(|_| shows_calls).unwrap_or(Dialect::Generic),
            reasons: source.contains("think"),
            efforts,
            environment,
        })
    }

    pub fn reasons(&self) -> bool {
        self.reasons
    }

    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The prompt up to where the model takes over.
    pub fn render(
        &self,
        history: &History,
        reasoning: Option<Reasoning>,
    ) -> Result<Rendered, Problem> {
        let effort = reasoning.and_then(|reasoning| reasoning.effort);
        let word = self.efforts.iter().find(|known| Some(known.0) == effort).map(|known| known.1);
        // Past calls must look like those that the model is asked for.
        let is_explained = self.dialect == Dialect::Generic && !history.tools.is_empty();
        let keep_calls = self.shows_calls && !is_explained;
        let plain = messages::simplify(history, self.shows_system, keep_calls);
        let mut text =
            run(&self.environment, &plain, reasoning.is_some(), word).map_err(refused)?;
        let opened = text.trim_end().ends_with(THINK_OPEN);
        if opened && reasoning.is_none() {
            // Some templates open the reasoning whatever they are told.
            text = format!("{}\n\n{THINK_CLOSE}\n\n", text.trim_end());
        }
        text.push_str(&history.prefill);
        Ok(Rendered { text, opens_reasoning: opened && reasoning.is_some() })
    }
}

fn run(
    environment: &Environment,
    history: &History,
    thinking: bool,
    effort: Option<&str>,
) -> Result<String, minijinja::Error> {
    environment.get_template(jinja::NAME)?.render(context! {
        messages => messages::to_value(history),
        tools => Value::from(Serde(Some(&history.tools).filter(|tools| !tools.is_empty()))),
        add_generation_prompt => true,
        enable_thinking => thinking,
        reasoning_effort => effort.map_or(Value::UNDEFINED, Value::from),
    })
}

/// Text that no template writes by itself.
const PROBE: &str = "pooled_probe";
const PROBES_IN_CALLING: usize = 8;

fn probes_shown(environment: &Environment, history: &History) -> usize {
    run(environment, history, false, None).map_or(0, |text| text.matches(PROBE).count())
}

/// The form of calls in a template that lists tools, if it is one that can be read.
fn dialect(environment: &Environment) -> Option<Dialect> {
    let mut history = calling_probe();
    let listed = "pooled_listed";
    let function = serde_json::json!({"name": listed, "description": "", "parameters": {}});
    history.tools.push(serde_json::json!({"type": "function", "function": function}));
    let text = run(environment, &history, false, None).ok().filter(|text| text.contains(listed))?;
    let forms = [
        (Dialect::Json, format!(r#"{{"key": "{PROBE}"}}"#)),
        (Dialect::Xml, format!("{PARAMETER_OPEN}key>\n{PROBE}{PARAMETER_CLOSE}")),
    ];
    let shown =
        |(dialect, arguments): &(Dialect, String)| text.contains(&dialect.call(PROBE, arguments));
    forms.into_iter().find(shown).map(|(dialect, _)| dialect)
}

/// JSON text as `tojson` would write it.
pub fn respace(json: &str) -> Option<String> {
    Some(python_json::write(&serde_json::from_str::<serde_json::Value>(json).ok()?))
}

/// A question, then text with two calls, then their results.
fn calling_probe() -> History {
    let ids = ["call_1", "call_2"];
    let arguments = serde_json::Map::from_iter([("key".into(), PROBE.into())]);
    let calls =
        ids.map(|id| Call { id: id.into(), name: PROBE.into(), arguments: arguments.clone() });
    let mut turns = vec![
        Turn::User(PROBE.into()),
        Turn::Assistant { reasoning: String::new(), text: PROBE.into(), calls: calls.into() },
    ];
    turns.extend(ids.map(|id| Turn::ToolResult { call_id: id.into(), text: PROBE.into() }));
    History { turns, ..History::default() }
}

fn unusable(fault: &str) -> Problem {
    let message = format!(
        "This model's chat template {fault}: choose an instruct model with a working `chat_template`."
    );
    Problem::new(Code::ModelUnsupported, message)
}

fn refused(error: minijinja::Error) -> Problem {
    let cause = error.detail().map_or_else(|| error.kind().to_string(), String::from);
    let cause = shield::reveal(cause.trim_end_matches('.'));
    let message =
        format!("The model's chat template refused the request ({cause}): change `messages`.");
    Problem::new(Code::BadRequest, message)
}
