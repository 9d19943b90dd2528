//! Finds the tokens that a grammar leaves no choice about.
//!
//! The library's own search runs to the end of the forced text, which a few characters of schema
//! can put beyond any memory. This one looks a short way ahead and changes nothing.

use llguidance::TokenParser;
use llguidance::toktrie::{Recognizer, TokTrie};

use super::grammars::Tables;

const LOOK_AHEAD_BYTES: usize = 512;

/// As a prompt would have them after `previous`, without those that a longer token could replace.
pub fn forced_tokens(parser: &mut TokenParser, previous: Option<u32>, tables: &Tables) -> Vec<u32> {
    let (mut tokens, is_marker_next) = parser.parser.with_recognizer(|parser| {
        parser.trie_started("forced");
        let mut text = Vec::new();
        let mut next = only_byte(parser);
        while let Some(byte) = next.filter(|&byte| byte != TokTrie::SPECIAL_TOKEN_MARKER)
            && text.len() < LOOK_AHEAD_BYTES
            && parser.try_push_byte(byte)
        {
            text.push(byte);
            next = only_byte(parser);
        }
        let mut tokens = tables.tokenize_after(previous, &text);
        let (unsure, _) = tables.trie().chop_tokens(&mut Ahead { parser, pushed: 0 }, &tokens);
        tokens.truncate(tokens.len() - unsure);
        parser.trie_finished();
        (tokens, text.is_empty() && next.is_some())
    });
    if is_marker_next && let Ok(mask) = parser.compute_mask() {
        tokens.extend(mask.iter().take(usize::from(mask.num_set() == 1)));
    }
    tokens
}

fn only_byte(parser: &mut impl Recognizer) -> Option<u8> {
    let mut allowed = (0..=u8::MAX).filter(|&byte| parser.byte_allowed(byte));
    allowed.next().filter(|_| allowed.next().is_none())
}

/// Lets a walk of the vocabulary start from bytes that are themselves only tried.
struct Ahead<'a, R> {
    parser: &'a mut R,
    pushed: usize,
}

impl<R: Recognizer> Recognizer for Ahead<'_, R> {
    fn try_push_byte(&mut self, byte: u8) -> bool {
        let is_allowed = self.parser.try_push_byte(byte);
        self.pushed += usize::from(is_allowed);
        is_allowed
    }

    fn pop_bytes(&mut self, count: usize) {
        self.pushed -= count;
        self.parser.pop_bytes(count);
    }

    fn collapse(&mut self) {}

    fn trie_finished(&mut self) {
        self.pop_bytes(self.pushed);
    }
}
