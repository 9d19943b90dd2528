//! From a schema or grammar as a client sent it to a shape that is known to compile.

use std::collections::BTreeSet;
use std::sync::Arc;

use llguidance::ParserFactory;
use llguidance::toktrie::{ApproximateTokEnv, TokenizerEnv};
use pooled_protocol::request::ToolInput;
use serde_json::{Value, json};

use super::normal::{Keywords, normalize};
use super::{Layout, Shape, xml};
use crate::dialect::Dialect;
use crate::lark;

const CIRCULAR: &str = "circular references";
/// Words in an error of `llguidance`, and the keywords without which it is gone.
const CULPRITS: &[(&str, &[&str])] = &[
    ("oneOf constraints", &["oneOf"]),
    ("min/maxProperties", &["minProperties", "maxProperties"]),
    ("patternProperty", &["patternProperties"]),
    ("Unable to determine if regex", &["pattern"]),
    ("relevance of lexemes", &["pattern"]),
    ("lookarounds", &["pattern"]),
    (CIRCULAR, &["$ref"]),
    ("Failed to generate regex", &["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]),
];

/// A Lark grammar is compiled by recursion, as deep as its rules and brackets go.
const MAX_LARK_NESTING: usize = 400;
/// These reach past the text: to tokens, to other grammars, or back into what was generated.
const LARK_EXTENSIONS: &[&str] = &["%json", "%lark", "%llguidance", "<stop>"];

pub struct Compiler {
    dialect: Dialect,
    /// Its tokens are single bytes, since a verdict depends on no vocabulary.
    factory: ParserFactory,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    /// The schema of an output format.
    Value,
    /// The schema of a tool.
    Arguments,
    /// A tool's raw text: free, or held to a regular expression or a grammar.
    Text,
    Regex,
    Lark,
}

#[derive(Clone)]
pub struct Verdict {
    /// The fault reads on from "the schema".
    pub shape: Result<Arc<Shape>, String>,
    /// Keywords that the shape does not enforce.
    pub dropped: Vec<String>,
    /// What reaching it took: nodes of schemas, and bytes of patterns and grammars.
    pub work: usize,
}

impl Compiler {
    pub fn new(dialect: Dialect) -> Self {
        let bytes = ApproximateTokEnv::single_byte().tok_trie().clone();
        Self { dialect, factory: lark::factory(bytes, &[]) }
    }

    pub fn compile(&self, source: Source, text: &str) -> Verdict {
        let text = text.trim_start_matches('\u{feff}');
        let mut keywords = Keywords::default();
        let shape = match source {
            Source::Value | Source::Arguments => self.schema(source, text, &mut keywords),
            Source::Text => Ok(self.text(None)),
            Source::Regex => self.lark(&format!("start: {}", lark::regex(text))),
            Source::Lark => self.lark(text),
        };
        let work =
            if matches!(source, Source::Regex | Source::Lark) { text.len() } else { keywords.work };
        Verdict {
            shape: shape.map(Arc::new),
            dropped: keywords.dropped.into_iter().collect(),
            work,
        }
    }

    /// Tries again with less, for as long as an error leaves something to give up.
    fn schema(&self, source: Source, text: &str, keywords: &mut Keywords) -> Result<Shape, String> {
        let document: Value =
            serde_json::from_str(text).map_err(|error| format!("is no JSON ({error})"))?;
        loop {
            let mut schema =
                normalize(&document, &document, source == Source::Arguments, keywords)?;
            if source == Source::Arguments {
                schema["type"] = "object".into();
            }
            let shape = lark::check_json(&self.factory, schema.clone()).and_then(|()| {
                match (source, self.dialect) {
                    (Source::Arguments, Dialect::Xml) => {
                        xml::arguments(&schema, keywords, &self.factory)
                    }
                    _ => Ok(Shape { rule: lark::json(schema, true), layout: Layout::Json }),
                }
            });
            match shape {
                Err(error) if give_way(&error, keywords) => {}
                shape => return shape.map_err(fault),
            }
        }
    }

    fn lark(&self, grammar: &str) -> Result<Shape, String> {
        let grammar = grammar.replace("\r\n", "\n");
        if let Some(extension) = LARK_EXTENSIONS.iter().find(|word| grammar.contains(*word)) {
            return Err(format!("uses `{extension}`"));
        }
        if grammar.matches([':', '(', '[', '~']).count() > MAX_LARK_NESTING {
            return Err("has too many rules".into());
        }
        // Alone first, so that it cannot close the braces that it is put in.
        let parser = lark::parser(&self.factory, grammar.clone()).map_err(fault)?;
        let lexer = parser.parser.grammar().lexer_spec();
        if !lexer.can_rollback() || lexer.special_token_rx.is_some() {
            return Err("speaks of tokens, or uses `stop`".into());
        }
        lark::check(&self.factory, grammar.clone()).map_err(fault)?;
        Ok(self.text(Some(grammar)))
    }

    fn text(&self, grammar: Option<String>) -> Shape {
        if self.dialect == Dialect::Xml {
            return xml::text(grammar);
        }
        let key = ToolInput::TEXT_KEY;
        let schema = json!({
            "type": "object",
            "properties": {key: {"type": "string"}},
            "required": [key],
            "additionalProperties": false,
        });
        Shape { rule: lark::json(schema, grammar.is_none()), layout: Layout::JsonText(grammar) }
    }
}

impl Verdict {
    /// Roughly, what remembering it costs. A layout holds no more than its rule.
    pub fn bytes(&self) -> usize {
        256 + 2 * self.shape.as_ref().map_or(0, |shape| shape.rule.len())
    }
}

/// False if nothing is left to change.
fn give_way(error: &str, keywords: &mut Keywords) -> bool {
    let turn_on = |flag: &mut bool| !std::mem::replace(flag, true);
    lark::cause(error).contains(CIRCULAR) && turn_on(&mut keywords.cuts_circles)
        || ban_culprits(error, &mut keywords.banned)
        // Hundreds of bounded integers are too much for the lexer.
        || turn_on(&mut keywords.spares_integers)
}

fn ban_culprits(error: &str, banned: &mut BTreeSet<&'static str>) -> bool {
    let before = banned.len();
    let error = lark::cause(error);
    let culprits = CULPRITS.iter().filter(|(words, _)| error.contains(words));
    banned.extend(culprits.flat_map(|(_, keywords)| *keywords));
    banned.len() > before
}

fn fault(error: String) -> String {
    let cause = lark::cause(error);
    match cause.strip_prefix(lark::UNSATISFIABLE) {
        Some(cause) => format!("is satisfied by no value ({cause})"),
        None => format!("does not compile ({cause})"),
    }
}
