//! Turns XML parameters into a JSON object, or the only one into raw text.

use std::sync::LazyLock;

use llguidance::toktrie::SimpleVob;
use pooled_protocol::problem::Problem;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::grammars::Tables;
use super::text_grammar::{Position, TextGrammar};
use crate::contract::{Kind, Parameter};
use crate::dialect::{Dialect, PARAMETER_CLOSE, PARAMETER_OPEN};
use crate::text_stream::TextStream;

static CLOSE: LazyLock<[String; 1]> = LazyLock::new(|| [PARAMETER_CLOSE.into()]);

/// Text that is still like JSON after this many bytes is held to its end.
const SNIFFED_BYTES: usize = 64;

#[derive(Clone)]
pub struct Parameters<'a> {
    named: &'a [(String, Parameter)],
    others: &'a Parameter,
    /// Without it the only value goes out bare.
    is_object: bool,
    tables: &'a Tables,
    /// The line so far, between values.
    tag: Vec<u8>,
    value: Option<Reading<'a>>,
    is_first: bool,
}

#[derive(Clone)]
struct Reading<'a> {
    kind: &'a Kind,
    grammar: Option<TextGrammar<'a>>,
    /// It starts with the tag's line break, which in an empty value may also begin the closing.
    stream: TextStream<'static>,
    has_begun: bool,
    /// What may yet be JSON or a string.
    held: String,
}

impl<'a> Parameters<'a> {
    pub fn object(
        named: &'a [(String, Parameter)],
        others: &'a Parameter,
        tables: &'a Tables,
    ) -> Self {
        Self {
            named,
            others,
            is_object: true,
            tables,
            tag: Vec::new(),
            value: None,
            is_first: true,
        }
    }

    pub fn text(text: &'a Parameter, tables: &'a Tables) -> Self {
        Self { is_object: false, ..Self::object(&[], text, tables) }
    }

    pub fn read(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), Problem> {
        let Some(value) = &mut self.value else {
            self.tag.push(byte);
            return if byte == b'\n' { self.read_tag(out) } else { Ok(()) };
        };
        value.grammar.iter_mut().try_for_each(|grammar| grammar.read(&[byte]))?;
        if value.read(byte, out) {
            value.finish(self.tables, out)?;
            self.value = None;
        }
        Ok(())
    }

    pub fn narrow(&mut self, mask: &mut SimpleVob) -> Result<(), Problem> {
        if let Some(value) = &mut self.value {
            return value.grammar.iter_mut().try_for_each(|grammar| grammar.narrow(mask));
        }
        // A value's grammar starts after its tag, so no token may reach from one into the other.
        let mut framing = mask.clone();
        framing.sub(&self.tables.plain);
        for token in framing.iter() {
            let line = [&self.tag, self.tables.trie().token(token)].concat();
            let line = String::from_utf8_lossy(&line);
            if let Some((tag, rest)) = line.split_once('\n')
                && !rest.is_empty()
                && self.parameter(tag).is_some_and(|(_, parameter)| parameter.grammar.is_some())
            {
                mask.disallow_token(token);
            }
        }
        Ok(())
    }

    /// The one that this tag opens, and its name.
    fn parameter<'t>(&self, tag: &'t str) -> Option<(&'t str, &'a Parameter)> {
        let name = tag.strip_prefix(PARAMETER_OPEN)?.strip_suffix('>')?;
        let listed = self.named.iter().find(|known| known.0 == name);
        Some((name, listed.map_or(self.others, |known| &known.1)))
    }

    fn read_tag(&mut self, out: &mut Vec<u8>) -> Result<(), Problem> {
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.tag)).into_owned();
        let is_first = std::mem::take(&mut self.is_first);
        if let Some((name, parameter)) = self.parameter(&line[..line.len() - 1]) {
            if self.is_object {
                let before = if is_first { "{" } else { ", " };
                out.extend(format!("{before}{}: ", Value::from(name)).bytes());
            }
            self.value = Some(Reading::new(parameter, self.tables, out)?);
        } else if self.is_object && line == Dialect::Xml.tail() {
            out.extend(if is_first { "{}" } else { "}" }.bytes());
        }
        Ok(())
    }
}

impl<'a> Reading<'a> {
    fn new(
        parameter: &'a Parameter,
        tables: &'a Tables,
        out: &mut Vec<u8>,
    ) -> Result<Self, Problem> {
        let Parameter { kind, grammar } = parameter;
        let grammar = grammar.as_ref().map(|lark| TextGrammar::new(lark, Position::Xml(0), tables));
        let mut stream = TextStream::new(&*CLOSE);
        stream.push(b"\n", None);
        out.extend((*kind == Kind::String).then_some(b'"'));
        Ok(Self {
            kind,
            grammar: grammar.transpose()?,
            stream,
            has_begun: false,
            held: String::new(),
        })
    }

    /// Says if the closing tag is complete.
    fn read(&mut self, byte: u8, out: &mut Vec<u8>) -> bool {
        let released = self.stream.push(&[byte], None);
        if !released.text.is_empty() {
            let text = &released.text[usize::from(!self.has_begun)..];
            self.has_begun = true;
            match self.kind {
                Kind::String => escape(text, out),
                Kind::Verbatim => out.extend(text.bytes()),
                Kind::Either(_) => self.hold(text, out),
            }
        }
        released.stop.is_some()
    }

    fn hold(&mut self, text: &str, out: &mut Vec<u8>) {
        self.held.push_str(text);
        let is_no_json =
            |text| serde_json::from_str::<IgnoredAny>(text).is_err_and(|e| !e.is_eof());
        // `1e` is the start of a number, though it is reported as a wrong one.
        let is_number = self.held.bytes().all(|byte| b"0123456789+-.eE".contains(&byte));
        if self.held.len() <= SNIFFED_BYTES && !is_number && is_no_json(&self.held) {
            self.release_as_string(out);
        }
    }

    fn release_as_string(&mut self, out: &mut Vec<u8>) {
        self.kind = &Kind::String;
        out.push(b'"');
        escape(&self.held, out);
    }

    fn finish(&mut self, tables: &Tables, out: &mut Vec<u8>) -> Result<(), Problem> {
        if let Kind::Either(rule) = self.kind {
            // Where any text is allowed, nothing has held the model to the grammar's spacing.
            let json = crate::template::respace(&self.held);
            match json {
                Some(json) if tables.takes(rule, json.as_bytes())? => out.extend(json.bytes()),
                _ if tables.takes(rule, self.held.as_bytes())? => out.extend(self.held.bytes()),
                _ => self.release_as_string(out),
            }
        }
        out.extend((*self.kind == Kind::String).then_some(b'"'));
        Ok(())
    }
}

fn escape(text: &str, out: &mut Vec<u8>) {
    let quoted = Value::from(text).to_string();
    out.extend(&quoted.as_bytes()[1..quoted.len() - 1]);
}
