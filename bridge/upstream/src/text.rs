//! An answer's text, held back while it may be the start of a stop string or of a call.

use std::collections::VecDeque;

use pooled_protocol::event::{Piece, TokenLogprobs};

pub struct HeldText<'a> {
    marks: Vec<&'a str>,
    held: String,
    /// The bytes that came before `held`.
    released: usize,
    /// Of each delta in `held`, with where its text starts and ends in the whole answer.
    logprobs: VecDeque<(usize, usize, Vec<TokenLogprobs>)>,
}

impl<'a> HeldText<'a> {
    pub fn new(marks: Vec<&'a str>) -> Self {
        Self { marks, held: String::new(), released: 0, logprobs: VecDeque::new() }
    }

    /// What is safe to show, and the mark that follows it with all that follows the mark.
    pub fn push(
        &mut self,
        text: &str,
        logprobs: Vec<TokenLogprobs>,
    ) -> (Option<Piece>, Option<(&'a str, String)>) {
        let start = self.released + self.held.len();
        self.held.push_str(text);
        if !logprobs.is_empty() {
            self.logprobs.push_back((start, start + text.len(), logprobs));
        }
        // The mark that is complete first, so that it matters not where deltas were cut.
        let found = self.marks.iter().filter_map(|&mark| Some((self.held.find(mark)?, mark)));
        let Some((at, mark)) = found.min_by_key(|&(at, mark)| (at + mark.len(), at)) else {
            let may_begin =
                |&at: &usize| self.marks.iter().any(|it| it.starts_with(&self.held[at..]));
            let safe = self.held.char_indices().map(|(at, _)| at).find(may_begin);
            return (self.release(safe.unwrap_or(self.held.len())), None);
        };
        let rest = self.held.split_off(at + mark.len());
        self.held.truncate(at);
        // A token that the mark cuts in two still counts.
        self.logprobs.retain(|(start, ..)| *start < self.released + at);
        (self.flush(), Some((mark, rest)))
    }

    pub fn flush(&mut self) -> Option<Piece> {
        let last = self.released + self.held.len();
        self.logprobs.iter_mut().for_each(|(_, end, _)| *end = last.min(*end));
        self.release(self.held.len())
    }

    fn release(&mut self, length: usize) -> Option<Piece> {
        let text: String = self.held.drain(..length).collect();
        self.released += length;
        let complete = self.logprobs.partition_point(|(_, end, _)| *end <= self.released);
        let logprobs: Vec<_> = self.logprobs.drain(..complete).flat_map(|(.., it)| it).collect();
        (!text.is_empty() || !logprobs.is_empty()).then_some(Piece::Text { text, logprobs })
    }
}
