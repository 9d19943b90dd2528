//! `llguidance` over the model's vocabulary.

use std::cell::OnceCell;

use llguidance::toktrie::{SimpleVob, TokRxInfo, TokTrie};
use llguidance::{ParserFactory, TokenParser};
use pooled_protocol::problem::{Code, Problem};

use crate::lark;
use crate::tokenizer::Encoder;
use crate::vocabulary::Vocabulary;

/// Inside a string nearly all tokens are allowed, and a mask admits each of these sets at once: the
/// first where the length is bounded. Every further set costs several copies of the trie.
const SLICES: [&str; 2] = [r#"[^"\\\x00-\x1F\x7F]{1,16}"#, r#"[^"\\\x00-\x1F\x7F]+"#];

/// Builds its tables when the first grammar is needed, so that plain chat never pays for them.
#[derive(Default)]
pub struct Grammars(OnceCell<Tables>);

pub struct Tables {
    factory: ParserFactory,
    encoder: Encoder,
    /// The tokens without a quote, a backslash, a line break or `<`, and the trie of the others.
    pub plain: SimpleVob,
    pub framing: TokTrie,
}

impl Grammars {
    pub fn tables(&self, vocabulary: &Vocabulary) -> Result<&Tables, Problem> {
        if let Some(tables) = self.0.get() {
            return Ok(tables);
        }
        let tables = Tables::new(vocabulary)?;
        Ok(self.0.get_or_init(|| tables))
    }
}

impl Tables {
    fn new(vocabulary: &Vocabulary) -> Result<Self, Problem> {
        let Some(&end) = vocabulary.turn_ends.first() else {
            let message = "This model has no token that ends a turn: ask for plain text.";
            return Err(Problem::new(Code::BadRequest, message));
        };
        let mut words: Vec<Vec<u8>> =
            (0..vocabulary.size()).map(|token| vocabulary.bytes(token).into()).collect();
        // Markers spell nothing here, so a grammar admits one only by its id.
        for &token in vocabulary.markers.iter().chain(&vocabulary.turn_ends) {
            let name = format!("<{token}>");
            words[token as usize] = [&[TokTrie::SPECIAL_TOKEN_MARKER], name.as_bytes()].concat();
        }
        let trie = TokTrie::from(&TokRxInfo::new(vocabulary.size(), end), &words);
        let (mut plain, mut framing) = (trie.alloc_token_set(), trie.alloc_token_set());
        for (token, word) in (0..).zip(&words) {
            let may_frame = word.iter().any(|byte| b"\"\\\n<".contains(byte));
            if may_frame { &mut framing } else { &mut plain }.allow_token(token);
        }
        Ok(Self {
            plain,
            framing: trie.filter(&framing),
            factory: lark::factory(trie, &SLICES.map(String::from)),
            encoder: Encoder::new(&vocabulary.source)?,
        })
    }

    pub fn parser(&self, grammar: String) -> Result<TokenParser, Problem> {
        lark::parser(&self.factory, grammar).map_err(failure)
    }

    pub fn trie(&self) -> &TokTrie {
        self.factory.tok_env().tok_trie()
    }

    /// The tokens of `text` in a prompt, where it follows `previous`.
    pub fn tokenize_after(&self, previous: Option<u32>, text: &[u8]) -> Vec<u32> {
        if text.is_empty() {
            return Vec::new();
        }
        let previous = previous.filter(|&token| !self.trie().is_special_token(token));
        let in_context = previous.and_then(|previous| {
            let tokens = self.tokenize(&[self.trie().token(previous), text].concat());
            Some(tokens.strip_prefix(&[previous])?.into())
        });
        in_context.unwrap_or_else(|| self.tokenize(text))
    }

    /// Falls back on the longest tokens where normalizing would change the text.
    fn tokenize(&self, bytes: &[u8]) -> Vec<u32> {
        self.trie().tokenize_with_greedy_fallback(bytes, |text| {
            let tokens = self.encoder.encode(text).ok();
            let exact = tokens.filter(|tokens| self.trie().decode_raw(tokens) == text.as_bytes());
            exact.unwrap_or_else(|| self.trie().greedy_tokenize(text.as_bytes()))
        })
    }

    /// Whether all of `text` is a sentence of `rule`.
    pub fn takes(&self, rule: &str, text: &[u8]) -> Result<bool, Problem> {
        let mut parser = self.parser(format!("start: {rule}"))?;
        let mut tokens = self.trie().greedy_tokenize(text);
        tokens.push(self.trie().eos_token());
        Ok(parser.validate_tokens_raw(&tokens).map_err(failure)? == tokens.len())
    }
}

/// A grammar that compiled has reached a dead end or a limit of the parser.
pub fn failure(error: impl ToString) -> Problem {
    let cause = lark::cause(error);
    let message = format!("The answer could not be held to its schema ({cause}): simplify that.");
    Problem::new(Code::BadRequest, message)
}
