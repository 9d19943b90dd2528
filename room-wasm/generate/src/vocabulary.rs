//! What generating needs to know of tokens.

use std::fmt;
use std::sync::Arc;

use pooled_protocol::model::TextAssets;
use serde::{Deserialize, Serialize};

use crate::dialect::{CALL_CLOSE, CALL_OPEN};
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
    pub(crate) turn_ends: Vec<u32>,
    /// The tokens that no text of a user becomes.
    pub(crate) markers: Vec<u32>,
    /// Leaves out padding that lies between tokens, if there is any.
    pub(crate) mask: Option<Vec<u32>>,
    pub(crate) think: Option<Think>,
    /// The markers that open and close a call. Without them a model spells the tags out.
    pub(crate) call: Option<[u32; 2]>,
    /// For tokenizing what a grammar forces.
    pub(crate) source: Arc<TextAssets>,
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
    pub(crate) fn new(tokens: &[Token], eos: Option<&str>, source: &TextAssets) -> Self {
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
        let is_shielded = |token: &Token| token.is_marker() && !token.spelling.trim().is_empty();
        Self {
            bytes,
            markers: (0..).zip(tokens).filter(|(_, t)| is_shielded(t)).map(|(id, _)| id).collect(),
            call: marker(CALL_OPEN).zip(marker(CALL_CLOSE)).map(<[u32; 2]>::from),
            source: Arc::new(source.clone()),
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

    /// As [`Self::bytes`], but a call's opening is spelled even where it is a control token.
    pub(crate) fn spelling_in_call(&self, token: u32) -> &[u8] {
        if self.opens_call(token) { CALL_OPEN.as_bytes() } else { self.bytes(token) }
    }

    pub(crate) fn opens_call(&self, token: u32) -> bool {
        self.call.is_some_and(|[open, _]| open == token)
    }

    /// Admits every token that does not end the turn.
    pub(crate) fn mask_without_ends(&self) -> Vec<u32> {
        let all = || vec![u32::MAX; self.size().div_ceil(32) as usize];
        let mut mask = self.mask.clone().unwrap_or_else(all);
        self.turn_ends.iter().for_each(|&end| mask[end as usize / 32] &= !(1 << (end % 32)));
        mask
    }
}

impl Think {
    pub fn pad_closing(&mut self, before: &[u32], after: &[u32]) {
        self.closing = [before, &[self.close], after].concat();
    }

    pub fn after_close(&self) -> &[u32] {
        self.closing.rsplit(|&token| token == self.close).next().unwrap_or_default()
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
