//! Reads a call's arguments as they are written. The grammar has vouched for every byte.

use llguidance::toktrie::SimpleVob;
use pooled_protocol::problem::Problem;

use super::grammars::Tables;
use super::parameters::Parameters;
use super::text_grammar::{Position, TextGrammar};
use crate::contract::Layout;
use crate::text_stream::TextStream;

/// What stands before a tool's raw text.
const JSON_TEXT: &[u8] = b"{\"input\": \"";

#[derive(Clone)]
pub struct Arguments<'a> {
    reader: Reader<'a>,
    text_grammar: Option<TextGrammar<'a>>,
    characters: TextStream<'a>,
}

#[derive(Clone)]
enum Reader<'a> {
    Json(JsonObject),
    JsonText(JsonString),
    Xml(Box<Parameters<'a>>),
}

/// Finds the end of an object.
#[derive(Clone, Default)]
struct JsonObject {
    depth: usize,
    in_string: bool,
    in_escape: bool,
    has_ended: bool,
}

/// Unescapes the string that follows [`JSON_TEXT`].
#[derive(Clone, Default)]
struct JsonString {
    read: usize,
    escape: Vec<u8>,
    has_ended: bool,
}

impl<'a> Arguments<'a> {
    pub fn new(layout: &'a Layout, tables: &'a Tables) -> Result<Self, Problem> {
        let (reader, grammar) = match layout {
            Layout::Json => (Reader::Json(JsonObject::default()), None),
            Layout::JsonText(grammar) => {
                (Reader::JsonText(JsonString::default()), grammar.as_ref())
            }
            Layout::Xml { named, others } => {
                (Reader::Xml(Box::new(Parameters::object(named, others, tables))), None)
            }
            Layout::XmlText(text) => (Reader::Xml(Box::new(Parameters::text(text, tables))), None),
        };
        let text_grammar = grammar
            .map(|grammar| TextGrammar::new(grammar, Position::BeforeJson(JSON_TEXT), tables));
        Ok(Self {
            reader,
            text_grammar: text_grammar.transpose()?,
            characters: TextStream::default(),
        })
    }

    /// The next fragment of the JSON object or raw text. Bytes after its end are ignored.
    pub fn read(&mut self, bytes: &[u8]) -> Result<String, Problem> {
        self.text_grammar.iter_mut().try_for_each(|grammar| grammar.read(bytes))?;
        let mut fragment = Vec::new();
        for &byte in bytes {
            match &mut self.reader {
                Reader::Json(object) => object.read(byte, &mut fragment),
                Reader::JsonText(string) => string.read(byte, &mut fragment),
                Reader::Xml(parameters) => parameters.read(byte, &mut fragment)?,
            }
        }
        Ok(self.characters.push(&fragment, None).text)
    }

    /// Takes out the tokens that the call's own grammar cannot judge.
    pub fn narrow(&mut self, mask: &mut SimpleVob) -> Result<(), Problem> {
        match (&mut self.reader, &mut self.text_grammar) {
            (Reader::Xml(parameters), _) => parameters.narrow(mask),
            (_, grammar) => grammar.iter_mut().try_for_each(|grammar| grammar.narrow(mask)),
        }
    }
}

impl JsonObject {
    fn read(&mut self, byte: u8, out: &mut Vec<u8>) {
        match byte {
            _ if self.has_ended => return,
            _ if self.in_escape => self.in_escape = false,
            b'\\' => self.in_escape = true,
            b'"' => self.in_string = !self.in_string,
            b'{' if !self.in_string => self.depth += 1,
            b'}' if !self.in_string => self.depth -= 1,
            _ => {}
        }
        self.has_ended = self.depth == 0;
        out.push(byte);
    }
}

impl JsonString {
    fn read(&mut self, byte: u8, out: &mut Vec<u8>) {
        self.read += 1;
        match byte {
            _ if self.has_ended || self.read <= JSON_TEXT.len() => {}
            _ if byte == b'\\' || !self.escape.is_empty() => self.read_escape(byte, out),
            b'"' => self.has_ended = true,
            _ => out.push(byte),
        }
    }

    /// An escape is complete when it parses, which half of a surrogate pair does not.
    fn read_escape(&mut self, byte: u8, out: &mut Vec<u8>) {
        self.escape.push(byte);
        let quoted = [b"\"", self.escape.as_slice(), b"\""].concat();
        if let Ok(character) = serde_json::from_slice::<String>(&quoted) {
            out.extend(character.bytes());
            self.escape.clear();
        }
    }
}
