//! What generating needs to know of tokens.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::tokenizer::{Kind, Token, alphabet};

pub const THINK_OPEN: &str = "<think>";
pub const THINK_CLOSE: &str = "</think>";

/// Files name one end token, yet models close a turn with any of these that they have.
const TURN_ENDS: &[&str] =
    &["<|im_end|>", "<|endoftext|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"];

/// Each token's bytes, and the tokens with a meaning.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Vocabulary {
    /// Token `t` is `bytes[starts[t]..starts[t + 1]]`.
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    starts: Vec<u32>,
    turn_ends: Vec<u32>,
    /// Leaves out padding that lies between tokens, if there is any.
    pub(crate) mask: Option<Vec<u32>>,
    pub(crate) think: Option<Think>,
}

/// The markers around reasoning.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Think {
    pub open: u32,
    pub close: u32,
    /// `close` with the line breaks that the model itself puts around it.
    pub closing: Vec<u32>,
}

impl Vocabulary {
    pub(crate) fn new(tokens: &[Token], eos: Option<&str>) -> Self {
        let mut bytes = Vec::new();
        let mut starts = vec![0];
        for token in tokens {
            match token.kind {
                Kind::Ordinary => alphabet::decode(&token.spelling, &mut bytes),
                Kind::UserDefined => bytes.extend(token.spelling.as_bytes()),
                Kind::Control | Kind::Padding => {}
            }
            starts.push(bytes.len() as u32);
        }
        let find = |spelling| Token::find(tokens, spelling);
        let marker = |spelling| find(spelling).filter(|&id| tokens[id as usize].is_marker());
        let turn_ends = TURN_ENDS.iter().copied().filter_map(marker).chain(eos.and_then(find));
        let think = marker(THINK_OPEN).zip(marker(THINK_CLOSE));
        Self {
            bytes,
            starts,
            turn_ends: turn_ends.collect(),
            mask: padding_mask(tokens),
            think: think.map(|(open, close)| Think { open, close, closing: vec![close] }),
        }
    }

    /// The ids from here on only pad the embedding.
    pub fn size(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    /// What a token adds to an answer's text, which for a control token or padding is nothing.
    pub fn bytes(&self, token: u32) -> &[u8] {
        match self.starts.get(token as usize..) {
            Some(&[start, end, ..]) => &self.bytes[start as usize..end as usize],
            _ => &[],
        }
    }

    pub fn ends_turn(&self, token: u32) -> bool {
        self.turn_ends.contains(&token)
    }
}

impl Think {
    pub fn pad_closing(&mut self, before: &[u32], after: &[u32]) {
        self.closing = [before, &[self.close], after].concat();
    }
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Vocabulary").field("size", &self.size()).finish_non_exhaustive()
    }
}

fn padding_mask(tokens: &[Token]) -> Option<Vec<u32>> {
    let is_real = |token: &Token| token.kind != Kind::Padding;
    let word =
        |tokens: &[Token]| tokens.iter().rfold(0, |bits, t| bits << 1 | u32::from(is_real(t)));
    (!tokens.iter().all(is_real)).then(|| tokens.chunks(32).map(word).collect())
}
