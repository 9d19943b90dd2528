//! Grammars in `llguidance`'s dialect of Lark, and the parsers made of them.

use std::sync::Arc;

use llguidance::api::{ParserLimits, TopLevelGrammar};
use llguidance::toktrie::{ApproximateTokEnv, InferenceCapabilities, TokEnv, TokTrie};
use llguidance::{ParserFactory, TokenParser};
use serde_json::{Value, json};

/// Starts the error of a schema that no value satisfies.
pub const UNSATISFIABLE: &str = "Unsatisfiable schema: ";

pub fn literal(text: &str) -> String {
    Value::from(text).to_string().replace('\x7f', "\\u007f")
}

/// `\d` and `\w` mean what they do in JSON Schema.
pub fn regex(pattern: &str) -> String {
    format!("/{}/", llguidance::regex_to_lark(pattern, "dw"))
}

/// The values of a normal schema, spaced as `tojson` spaces them. An answer that comes back is
/// then rendered as it was generated, and a model cannot pad without end.
pub fn json(schema: Value, unicode_escapes: bool) -> String {
    format!("%json {}", with_options(schema, unicode_escapes))
}

fn with_options(mut schema: Value, unicode_escapes: bool) -> Value {
    schema["x-guidance"] = json!({
        "item_separator": ", ",
        "key_separator": ": ",
        "whitespace_flexible": false,
        "json_allowed_escapes": if unicode_escapes { "nrbtf\\\"u" } else { "nrbtf\\\"" },
        "json_allow_general_unicode_escapes": unicode_escapes,
    });
    schema
}

/// A whole grammar as one item of another.
pub fn nested(grammar: &str) -> String {
    format!("%lark {{\n{grammar}\n}}")
}

/// `slices` are patterns whose tokens a mask can admit at once.
pub fn factory(trie: TokTrie, slices: &[String]) -> ParserFactory {
    // Told that it cannot tokenize, the library forces no tokens by itself.
    let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
    let factory = ParserFactory::new(&tokens, InferenceCapabilities::default(), slices);
    let mut factory = factory.expect("the slices are valid patterns");
    *factory.quiet().limits_mut() = ParserLimits {
        // Each optional property and each branch of a union is a few items.
        max_items_in_row: 20_000,
        step_max_items: 500_000,
        step_lexer_fuel: 1_000_000,
        // Under a `maxLength`, each character of a string takes about ten.
        max_lexer_states: 1_000_000,
        // Most of a schema is never reached, so its states are made when they are.
        precompute_large_lexemes: false,
        verbose_errors: false,
        ..ParserLimits::default()
    };
    factory
}

pub fn parser(factory: &ParserFactory, grammar: String) -> Result<TokenParser, String> {
    started(factory, TopLevelGrammar::from_lark(grammar))
}

/// The first mask also finds a grammar that cannot even start.
pub fn check(factory: &ParserFactory, grammar: String) -> Result<(), String> {
    parser(factory, grammar).and_then(first_mask)
}

/// Spares reading Lark, which takes longer than compiling most schemas.
pub fn check_json(factory: &ParserFactory, schema: Value) -> Result<(), String> {
    started(factory, TopLevelGrammar::from_json_schema(with_options(schema, true)))
        .and_then(first_mask)
}

fn first_mask(mut parser: TokenParser) -> Result<(), String> {
    parser.compute_mask().map(drop).map_err(|error| error.to_string())
}

fn started(factory: &ParserFactory, grammar: TopLevelGrammar) -> Result<TokenParser, String> {
    let mut parser = factory.create_parser(grammar).map_err(|error| error.to_string())?;
    parser.start_without_prompt();
    Ok(parser)
}

/// The start of an error, without the excerpt of the grammar that follows it.
pub fn cause(error: impl ToString) -> String {
    let error = error.to_string();
    let line = error.lines().next().unwrap_or_default();
    let line = line.rsplit("failed to compile JSON schema: ").next().unwrap_or(line);
    line.chars().take(160).collect()
}
