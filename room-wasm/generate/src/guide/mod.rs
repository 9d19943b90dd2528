//! Holds an answer to its contract, token by token, and reads its calls.
//!
//! A small grammar covers what may come next: any tool's head, or the format's value. As soon as
//! the text fits one tool alone, that tool's whole call takes its place and reads the same tokens
//! again. So the cost of a call does not grow with the tools that are not called.

mod arguments;
mod forcing;
mod grammars;
mod parameters;
mod text_grammar;

use std::collections::VecDeque;

use llguidance::TokenParser;
use pooled_protocol::event::Piece;
use pooled_protocol::problem::Problem;

use self::arguments::Arguments;
pub use self::grammars::Grammars;
use self::grammars::{Tables, failure};
use crate::contract::{Callable, Contract};
use crate::dialect::{BETWEEN_CALLS, CALL_CLOSE, CALL_OPEN};
use crate::lark::literal;
use crate::vocabulary::Vocabulary;

/// Takes over from free text at a call's opening, or from the start under a binding contract.
#[derive(Clone)]
pub struct Guide<'a> {
    contract: &'a Contract,
    vocabulary: &'a Vocabulary,
    tables: &'a Tables,
    parser: TokenParser,
    state: State<'a>,
    /// What is left of the tokens that the parser last forced.
    forced: VecDeque<u32>,
    previous: Option<u32>,
    pub calls: u8,
}

#[derive(Clone)]
enum State<'a> {
    /// What is written so far fits several tools, or is nothing.
    Choosing {
        tokens: Vec<u32>,
        text: Vec<u8>,
    },
    /// `head` bytes are still to come before the arguments.
    Calling {
        head: usize,
        arguments: Box<Arguments<'a>>,
    },
    /// The format's value.
    Writing,
    Done,
}

impl<'a> Guide<'a> {
    pub fn new(
        contract: &'a Contract,
        vocabulary: &'a Vocabulary,
        grammars: &'a Grammars,
    ) -> Result<Self, Problem> {
        let tables = grammars.tables(vocabulary)?;
        let mut branches = Vec::new();
        branches.extend(any_head(contract, vocabulary));
        branches.extend(contract.format.as_ref().map(|format| format.rule.clone()));
        let parser = tables.parser(grammar(contract, &branches.join(" | ")))?;
        let (state, forced) = (State::choosing(), VecDeque::new());
        Ok(Self { contract, vocabulary, tables, parser, state, forced, previous: None, calls: 0 })
    }

    /// Reads what free text has written of a call. False if no call starts so.
    pub fn catch_up(&mut self, text: &[u8], pieces: &mut Vec<Piece>) -> Result<bool, Problem> {
        let tokens = self.tables.trie().greedy_tokenize(text);
        if self.parser.validate_tokens_raw(&tokens).map_err(failure)? < tokens.len() {
            return Ok(false);
        }
        tokens.into_iter().try_for_each(|token| self.push(token, pieces).map(drop))?;
        Ok(true)
    }

    /// The next token, if the grammar leaves no choice.
    pub fn forced(&mut self) -> Option<u32> {
        if self.parser.is_accepting() {
            self.forced.clear();
        } else if self.forced.is_empty() {
            self.forced =
                forcing::forced_tokens(&mut self.parser, self.previous, self.tables).into();
        }
        self.forced.pop_front()
    }

    pub fn mask(&mut self) -> Result<Vec<u32>, Problem> {
        let mut mask = self.parser.compute_mask().map_err(failure)?;
        if let State::Calling { head: 0, arguments } = &mut self.state {
            arguments.narrow(&mut mask)?;
        }
        if mask.is_allowed(self.tables.trie().eos_token()) {
            self.vocabulary.turn_ends.iter().for_each(|&token| mask.allow_token(token));
        }
        Ok(mask.as_slice()[..self.vocabulary.size().div_ceil(32) as usize].into())
    }

    /// Whether the next token may belong to the format's value.
    pub fn may_write(&self) -> bool {
        match &self.state {
            State::Choosing { text, .. } => {
                self.contract.format.is_some() && self.calls == 0 && text.is_empty()
            }
            State::Writing => true,
            State::Calling { .. } | State::Done => false,
        }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Done)
    }

    /// Takes a token other than the end of the turn, and says if it is the answer's text.
    pub fn push(&mut self, token: u32, pieces: &mut Vec<Piece>) -> Result<bool, Problem> {
        let bytes = self.vocabulary.spelling_in_call(token);
        let is_text = self.may_write()
            && (matches!(self.state, State::Writing)
                || !bytes.starts_with(&CALL_OPEN.as_bytes()[..1]));
        self.parser.consume_token(token).map_err(failure)?;
        self.previous = Some(token);
        match &mut self.state {
            _ if is_text => self.state = State::Writing,
            State::Choosing { tokens, text } => {
                tokens.push(token);
                text.extend(bytes);
                return self.choose(pieces).map(|()| false);
            }
            State::Calling { head, arguments } => {
                let skipped = bytes.len().min(*head);
                *head -= skipped;
                let fragment = arguments.read(&bytes[skipped..])?;
                pieces.extend((!fragment.is_empty()).then_some(Piece::CallArguments(fragment)));
            }
            State::Writing | State::Done => {}
        }
        if self.parser.check_stop().map_err(failure)? {
            self.finish(pieces)?;
        }
        Ok(is_text)
    }

    /// Starts the call once only one tool is left. The line break after a call commits to nothing.
    fn choose(&mut self, pieces: &mut Vec<Piece>) -> Result<(), Problem> {
        let State::Choosing { tokens, text } = &mut self.state else { return Ok(()) };
        let lead = if self.calls == 0 { "" } else { BETWEEN_CALLS };
        let written = text.get(lead.len()..).unwrap_or_default();
        let head = |tool: &Callable| [CALL_OPEN, &self.contract.dialect.head(&tool.name)].concat();
        let fits = |tool: &&Callable| head(tool).bytes().zip(written).all(|(a, b)| a == *b);
        let mut fitting = self.contract.tools.iter().filter(fits);
        let (Some(tool), None, false) = (fitting.next(), fitting.next(), written.is_empty()) else {
            return Ok(());
        };
        let tokens = std::mem::take(tokens);
        let [open, close] = markers(self.vocabulary);
        let [lead_text, head_text, tail] =
            [lead, &self.contract.dialect.head(&tool.name), self.contract.dialect.tail()]
                .map(literal);
        self.parser = self.tables.parser(format!(
            "start: {lead_text} {open} {head_text} arguments {tail} {close}\narguments: {}",
            tool.arguments.rule
        ))?;
        let arguments = Box::new(Arguments::new(&tool.arguments.layout, self.tables)?);
        self.state = State::Calling { head: lead.len() + head(tool).len(), arguments };
        self.forced.clear();
        pieces.push(Piece::CallStart { name: tool.name.clone() });
        tokens.into_iter().try_for_each(|token| self.push(token, pieces).map(drop))
    }

    fn finish(&mut self, pieces: &mut Vec<Piece>) -> Result<(), Problem> {
        let was_call = matches!(self.state, State::Calling { .. });
        self.state = State::Done;
        if was_call {
            pieces.push(Piece::CallEnd);
            self.calls += 1;
        }
        if was_call && self.calls < self.contract.max_calls {
            let next = any_head(self.contract, self.vocabulary).unwrap_or_default();
            let rule = format!("({} ({next})?)?", literal(BETWEEN_CALLS));
            self.parser = self.tables.parser(grammar(self.contract, &rule))?;
            self.state = State::choosing();
        }
        Ok(())
    }
}

impl State<'_> {
    fn choosing() -> Self {
        Self::Choosing { tokens: Vec::new(), text: Vec::new() }
    }
}

fn any_head(contract: &Contract, vocabulary: &Vocabulary) -> Option<String> {
    let [open, _] = markers(vocabulary);
    (!contract.tools.is_empty()).then(|| format!("{open} HEAD"))
}

fn grammar(contract: &Contract, start: &str) -> String {
    let head = |tool: &Callable| literal(&contract.dialect.head(&tool.name));
    let heads: Vec<_> = contract.tools.iter().map(head).collect();
    let heads = if heads.is_empty() { literal("") } else { heads.join(" | ") };
    format!("start: {start}\nHEAD: {heads}")
}

/// The two ends of a call, as items of a rule.
fn markers(vocabulary: &Vocabulary) -> [String; 2] {
    match vocabulary.call {
        Some(tokens) => tokens.map(|token| format!("<[{token}]>")),
        None => [CALL_OPEN, CALL_CLOSE].map(literal),
    }
}
