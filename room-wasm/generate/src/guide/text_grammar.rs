//! Holds a tool's raw text, or the value of an XML parameter, to a grammar of its own.
//!
//! That speaks of the text alone, without the escapes or the closing tag that a call puts it in. So
//! a second parser reads it. Most tokens mean to it what they spell; the others are decoded for it.

use llguidance::TokenParser;
use llguidance::toktrie::{Recognizer, SimpleVob, TokTrie};
use pooled_protocol::problem::Problem;

use super::grammars::{Tables, failure};
use crate::dialect::PARAMETER_CLOSE;
use crate::lark;

/// The letter after a backslash, and the byte that the two stand for.
const ESCAPES: [(u8, u8); 7] = [
    (b'n', b'\n'),
    (b'r', b'\r'),
    (b't', b'\t'),
    (b'b', 8),
    (b'f', 12),
    (b'"', b'"'),
    (b'\\', b'\\'),
];
const CLOSE: &[u8] = PARAMETER_CLOSE.as_bytes();
/// Starts the marker that follows the text. It is allowed where the text may end.
const END: u8 = TokTrie::SPECIAL_TOKEN_MARKER;

#[derive(Clone)]
pub struct TextGrammar<'a> {
    tables: &'a Tables,
    parser: TokenParser,
    position: Position,
}

/// In a call's arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Position {
    /// What is still to come before the text.
    BeforeJson(&'static [u8]),
    Json,
    Escape,
    /// This many bytes may begin the closing tag, and the parser has not seen them.
    Xml(usize),
    After,
}

/// Where a byte leads, and the text that it settles.
struct Step {
    to: Position,
    held: &'static [u8],
    byte: Option<u8>,
}

/// Stands between a walk of the vocabulary and the parser.
struct Decoding<'a, R> {
    parser: &'a mut R,
    /// After each byte of the walk, with the number of bytes that the parser was given for it.
    steps: Vec<(Position, usize)>,
}

impl<'a> TextGrammar<'a> {
    pub fn new(grammar: &str, position: Position, tables: &'a Tables) -> Result<Self, Problem> {
        let (text, end) = (lark::nested(grammar), tables.trie().eos_token());
        Ok(Self { tables, parser: tables.parser(format!("start: {text} <[{end}]>"))?, position })
    }

    pub fn read(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let mut text = Vec::new();
        for &byte in bytes {
            let step = self.position.step(byte).ok_or_else(|| failure("a wrong escape"))?;
            self.position = step.to;
            text.extend(step.text().filter(|_| step.to != Position::After));
        }
        let mut tokens = self.tables.trie().greedy_tokenize(&text).into_iter();
        tokens.try_for_each(|token| self.parser.consume_token(token).map(drop).map_err(failure))
    }

    pub fn narrow(&mut self, mask: &mut SimpleVob) -> Result<(), Problem> {
        if self.position == Position::After {
            return Ok(());
        }
        let mut allowed = self.parser.compute_mask().map_err(failure)?;
        let mut walked = &self.tables.framing;
        match self.position {
            Position::Json | Position::Xml(0) => {}
            Position::Xml(1) => allowed = self.mask_after_line_break()?,
            _ => {
                allowed.set_all(false);
                walked = self.tables.trie();
            }
        }
        allowed.and(&self.tables.plain);
        self.parser.parser.with_recognizer(|parser| {
            let mut decoding = Decoding { parser, steps: vec![(self.position, 0)] };
            walked.add_bias(&mut decoding, &mut allowed, &[]);
        });
        mask.and(&allowed);
        if mask.is_zero() { Err(failure("a call cannot hold its text")) } else { Ok(()) }
    }

    /// Before a plain token, a line break turns out to be text.
    fn mask_after_line_break(&mut self) -> Result<SimpleVob, Problem> {
        let trie = self.tables.trie();
        let is_text = |&token: &u32| self.parser.validate_token(token).unwrap_or(false);
        let Some(line_break) = trie.token_id(b"\n").filter(is_text) else {
            return Ok(trie.alloc_token_set());
        };
        self.parser.consume_token(line_break).map_err(failure)?;
        let mask = self.parser.compute_mask().map_err(failure)?;
        self.parser.rollback(1).map_err(failure)?;
        self.parser.parser.invalidate_bias_cache();
        Ok(mask)
    }
}

impl Position {
    fn step(self, byte: u8) -> Option<Step> {
        let step = |to, byte| Some(Step { to, held: &[], byte });
        match self {
            Self::BeforeJson(&[last]) if last == byte => step(Self::Json, None),
            Self::BeforeJson(text) => step(Self::BeforeJson(text.strip_prefix(&[byte])?), None),
            Self::Json if byte == b'"' => step(Self::After, Some(END)),
            Self::Json if byte == b'\\' => step(Self::Escape, None),
            Self::Json => step(self, Some(byte)),
            Self::Escape => step(Self::Json, Some(ESCAPES.iter().find(|e| e.0 == byte)?.1)),
            Self::Xml(held) if CLOSE[held..] == [byte] => step(Self::After, Some(END)),
            Self::Xml(held) if CLOSE[held] == byte => step(Self::Xml(held + 1), None),
            Self::Xml(held) => {
                let restarts = byte == CLOSE[0];
                let (to, byte) = (Self::Xml(restarts.into()), (!restarts).then_some(byte));
                Some(Step { to, held: &CLOSE[..held], byte })
            }
            Self::After => step(self, None),
        }
    }
}

impl Step {
    fn text(&self) -> impl Iterator<Item = u8> + use<> {
        self.held.iter().copied().chain(self.byte)
    }
}

impl<R: Recognizer> Decoding<'_, R> {
    /// Pushes all of `text` or nothing.
    fn push(&mut self, text: impl Iterator<Item = u8>) -> Option<usize> {
        let mut pushed = 0;
        for byte in text {
            if !self.parser.try_push_byte(byte) {
                self.parser.pop_bytes(pushed);
                return None;
            }
            pushed += 1;
        }
        Some(pushed)
    }

    /// Whether what the parser has not seen yet can come to anything.
    fn has_future(&mut self, position: Position) -> bool {
        match position {
            Position::Escape => ESCAPES.iter().any(|escape| self.parser.byte_allowed(escape.1)),
            Position::Xml(held @ 1..) => {
                let as_text = self.push(CLOSE[..held].iter().copied());
                as_text.map(|pushed| self.parser.pop_bytes(pushed)).is_some()
                    || self.parser.byte_allowed(END)
            }
            _ => true,
        }
    }
}

impl<R: Recognizer> Recognizer for Decoding<'_, R> {
    fn try_push_byte(&mut self, byte: u8) -> bool {
        let Some(step) = self.steps[self.steps.len() - 1].0.step(byte) else { return false };
        let Some(pushed) = self.push(step.text()) else { return false };
        self.steps.push((step.to, pushed));
        let has_future = self.has_future(step.to);
        self.pop_bytes(usize::from(!has_future));
        has_future
    }

    fn pop_bytes(&mut self, count: usize) {
        let popped = self.steps.drain(self.steps.len() - count..);
        self.parser.pop_bytes(popped.map(|step| step.1).sum());
    }

    fn collapse(&mut self) {}

    fn trie_started(&mut self, label: &str) {
        self.parser.trie_started(label);
    }

    fn trie_finished(&mut self) {
        self.parser.trie_finished();
    }
}
