//! The Jinja dialect that chat templates are written for, which is that of `transformers`.

use std::borrow::Cow;
use std::fmt::Write;

use chrono::DateTime;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::StringInput;
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};
use minijinja_contrib::pycompat;
use web_time::{SystemTime, UNIX_EPOCH};

use super::python_json;
use crate::shield::SPACES;

pub const NAME: &str = "chat_template";

/// Instructions for one rendering: enough for the largest request, and an end to an endless loop.
const FUEL: u64 = 20_000_000;

pub fn environment(
    source: &str,
    bos: Option<&str>,
    eos: Option<&str>,
) -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(python_method);
    environment.add_filter("trim", trim);
    environment.add_filter("tojson", python_json::filter);
    environment.add_test("iterable", is_iterable);
    environment.add_function("raise_exception", raise_exception);
    environment.add_function("strftime_now", strftime_now);
    environment.add_global("bos_token", bos.unwrap_or_default());
    environment.add_global("eos_token", eos.unwrap_or_default());
    // Jinja reads every line ending as `\n`.
    let source = source.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    environment.add_template_owned(NAME, without_generation_blocks(&source))?;
    Ok(environment)
}

/// `{% generation %}` marks the assistant's text for training. Here it only renders its body.
fn without_generation_blocks(source: &str) -> String {
    let rewrite = |part: &str| {
        let tag = part.split_once("%}").map_or("", |(tag, _)| tag);
        match tag.trim_matches(|c: char| c.is_whitespace() || "+-".contains(c)) {
            "generation" => part.replacen("generation", "if true", 1),
            "endgeneration" => part.replacen("endgeneration", "endif", 1),
            _ => part.to_owned(),
        }
    };
    source.split_inclusive("{%").map(rewrite).collect()
}

fn python_method(
    state: &mut State,
    value: &Value,
    method: &str,
    args: &[Value],
) -> Result<Value, Error> {
    let strips_spaces = args.is_empty() && matches!(method, "strip" | "lstrip" | "rstrip");
    let args = if strips_spaces { &[Value::from(SPACES)] } else { args };
    pycompat::unknown_method_callback(state, value, method, args)
}

fn trim(text: StringInput<'_>, characters: Option<Cow<'_, str>>) -> Value {
    filters::trim(text, characters.or(Some(SPACES.into())))
}

/// Python cannot iterate over `None`, which is how templates tell that there are no `tools`.
fn is_iterable(value: &Value) -> bool {
    !value.is_none() && value.try_iter().is_ok()
}

fn raise_exception(message: String) -> Result<String, Error> {
    Err(Error::new(ErrorKind::InvalidOperation, message))
}

/// In UTC, so that a prompt does not reveal where the host is.
fn strftime_now(format: &str) -> Result<String, Error> {
    let seconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let now = DateTime::from_timestamp(seconds as i64, 0).unwrap_or_default();
    let mut text = String::new();
    match write!(text, "{}", now.format(format)) {
        Ok(()) => Ok(text),
        Err(_) => raise_exception(format!("`{format}` is no date format")),
    }
}
