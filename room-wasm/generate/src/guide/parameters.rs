//! Turns XML parameters into a JSON object, or the only one into raw text.

use std::sync::LazyLock;

use pooled_protocol::problem::Problem;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::grammars::Tables;
use crate::contract::Parameter;
use crate::dialect::{Dialect, PARAMETER_CLOSE, PARAMETER_OPEN};
use crate::text_stream::TextStream;

static CLOSE: LazyLock<[String; 1]> = LazyLock::new(|| [PARAMETER_CLOSE.into()]);

/// Text that is still like JSON after this many bytes is held to its end.
const SNIFFED_BYTES: usize = 64;

pub struct Parameters<'a> {
    /// Those with a name, and the others. None for raw text.
    kinds: Option<(&'a [(String, Parameter)], &'a Parameter)>,
    tables: &'a Tables,
    /// The line so far, between values.
    tag: Vec<u8>,
    value: Option<Reading<'a>>,
    is_first: bool,
}

struct Reading<'a> {
    kind: &'a Parameter,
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
        Self { kinds: Some((named, others)), ..Self::text(tables) }
    }

    pub fn text(tables: &'a Tables) -> Self {
        Self { kinds: None, tables, tag: Vec::new(), value: None, is_first: true }
    }

    pub fn read(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), Problem> {
        let Some(value) = &mut self.value else {
            self.tag.push(byte);
            if byte == b'\n' {
                self.read_tag(out);
            }
            return Ok(());
        };
        if value.read(byte, out) {
            value.finish(self.tables, out)?;
            self.value = None;
        }
        Ok(())
    }

    fn read_tag(&mut self, out: &mut Vec<u8>) {
        let tag = String::from_utf8_lossy(&std::mem::take(&mut self.tag)).into_owned();
        let name = tag.strip_prefix(PARAMETER_OPEN).and_then(|rest| rest.strip_suffix(">\n"));
        let is_first = std::mem::take(&mut self.is_first);
        match (name, self.kinds) {
            // Like JSON, raw text goes out as it is.
            (Some(_), None) => self.value = Some(Reading::new(&Parameter::Json, out)),
            (Some(name), Some((named, others))) => {
                let before = if is_first { "{" } else { ", " };
                out.extend(format!("{before}{}: ", Value::from(name)).bytes());
                let listed = named.iter().find(|known| known.0 == name);
                self.value = Some(Reading::new(listed.map_or(others, |known| &known.1), out));
            }
            (None, Some(_)) if tag == Dialect::Xml.tail() => {
                out.extend(if is_first { "{}" } else { "}" }.bytes());
            }
            (None, _) => {}
        }
    }
}

impl<'a> Reading<'a> {
    fn new(kind: &'a Parameter, out: &mut Vec<u8>) -> Self {
        let mut stream = TextStream::new(&*CLOSE);
        stream.push(b"\n", None);
        out.extend((*kind == Parameter::String).then_some(b'"'));
        Self { kind, stream, has_begun: false, held: String::new() }
    }

    /// Says if the closing tag is complete.
    fn read(&mut self, byte: u8, out: &mut Vec<u8>) -> bool {
        let released = self.stream.push(&[byte], None);
        if !released.text.is_empty() {
            let text = &released.text[usize::from(!self.has_begun)..];
            self.has_begun = true;
            match self.kind {
                Parameter::String => escape(text, out),
                Parameter::Json => out.extend(text.bytes()),
                Parameter::Either(_) => self.hold(text, out),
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
        self.kind = &Parameter::String;
        out.push(b'"');
        escape(&self.held, out);
    }

    fn finish(&mut self, tables: &Tables, out: &mut Vec<u8>) -> Result<(), Problem> {
        if let Parameter::Either(rule) = self.kind {
            // Where any text is allowed, nothing has held the model to the grammar's spacing.
            let json = crate::template::respace(&self.held);
            match json {
                Some(json) if tables.takes(rule, json.as_bytes())? => out.extend(json.bytes()),
                _ if tables.takes(rule, self.held.as_bytes())? => out.extend(self.held.bytes()),
                _ => self.release_as_string(out),
            }
        }
        out.extend((*self.kind == Parameter::String).then_some(b'"'));
        Ok(())
    }
}

fn escape(text: &str, out: &mut Vec<u8>) {
    let quoted = Value::from(text).to_string();
    out.extend(&quoted.as_bytes()[1..quoted.len() - 1]);
}
