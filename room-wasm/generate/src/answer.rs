//! Reads one choice's tokens as reasoning and text, and knows when it has ended.

use pooled_protocol::event::{Ending, Logprob, Piece, TokenLogprobs};
use pooled_protocol::pass::PickedLogprobs;

use crate::job::Job;
use crate::text_stream::{Released, TextStream};
use crate::vocabulary::Vocabulary;

pub struct Answer<'a> {
    job: &'a Job,
    vocabulary: &'a Vocabulary,
    /// Tokens that the context has left for it.
    room: u32,
    part: Part,
    stream: TextStream<'a>,
    /// The line breaks around reasoning belong to its markers, so a part's first ones are dropped
    /// and the reasoning's last ones wait for more to follow.
    skips_line_breaks: bool,
    held_line_breaks: usize,
    pieces: Vec<Piece>,
    pub generated: u32,
    /// Its markers included.
    pub reasoning: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// The model may yet open its reasoning.
    Undecided,
    Reasoning,
    Text,
}

impl<'a> Answer<'a> {
    pub fn new(job: &'a Job, vocabulary: &'a Vocabulary, context: u32) -> Self {
        let mut answer = Self {
            job,
            vocabulary,
            room: context.saturating_sub(job.tokens().len() as u32),
            part: Part::Undecided,
            stream: TextStream::new(&job.stops),
            skips_line_breaks: false,
            held_line_breaks: 0,
            pieces: Vec::new(),
            generated: 0,
            reasoning: 0,
        };
        if job.prompt.opens_reasoning && vocabulary.think.is_some() {
            answer.enter(Part::Reasoning);
        }
        answer
    }

    /// Takes the next token, and says if the answer ends with it.
    pub fn push(&mut self, token: u32, logprobs: Option<PickedLogprobs>) -> Option<Ending> {
        self.generated += 1;
        let ending = if self.vocabulary.ends_turn(token) {
            Some(Ending::EndOfTurn)
        } else {
            self.read(token, logprobs).map(Ending::Stop).or(self.limit())
        };
        if ending.is_some() {
            self.flush();
        }
        ending
    }

    /// The limit that leaves no room for another token.
    pub fn limit(&self) -> Option<Ending> {
        let token_limit = (self.generated >= self.job.max_tokens).then_some(Ending::TokenLimit);
        token_limit.or((self.generated >= self.room).then_some(Ending::ContextFull))
    }

    /// The tokens that must come next: those that close the reasoning once its budget is spent.
    pub fn forced(&self) -> &'a [u32] {
        let spent = self.job.reasoning_budget.is_some_and(|budget| self.reasoning >= budget);
        match &self.vocabulary.think {
            Some(think) if spent && self.part == Part::Reasoning => &think.closing,
            _ => &[],
        }
    }

    /// What has become ready to show.
    pub fn pieces(&mut self) -> impl Iterator<Item = Piece> {
        self.pieces.drain(..)
    }

    /// Returns the stop string that the token completes.
    fn read(&mut self, token: u32, logprobs: Option<PickedLogprobs>) -> Option<String> {
        let think = self.vocabulary.think.as_ref();
        let opens = self.part == Part::Undecided && think.is_some_and(|think| think.open == token);
        let closes =
            self.part == Part::Reasoning && think.is_some_and(|think| think.close == token);
        self.reasoning += u32::from(opens || self.part == Part::Reasoning);
        if opens || closes {
            self.enter(if opens { Part::Reasoning } else { Part::Text });
            return None;
        }
        let bytes = self.shown_bytes(token);
        if bytes.is_empty() {
            return None;
        }
        if self.part == Part::Undecided && !bytes.trim_ascii().is_empty() {
            self.part = Part::Text;
        }
        let logprobs = logprobs.filter(|_| self.part != Part::Reasoning);
        let released = self.stream.push(bytes, logprobs.map(|picked| self.spell(token, picked)));
        self.show(released)
    }

    fn enter(&mut self, part: Part) {
        self.flush();
        self.part = part;
        self.skips_line_breaks = true;
        self.stream = TextStream::new(if part == Part::Text { &self.job.stops } else { &[] });
    }

    fn shown_bytes(&mut self, token: u32) -> &'a [u8] {
        let mut bytes = self.vocabulary.bytes(token);
        while let (true, [b'\n', rest @ ..]) = (self.skips_line_breaks, bytes) {
            bytes = rest;
        }
        self.skips_line_breaks &= bytes.is_empty();
        bytes
    }

    fn flush(&mut self) {
        let rest = self.stream.finish();
        self.show(rest);
    }

    fn show(&mut self, Released { text, logprobs, stop }: Released) -> Option<String> {
        if self.part == Part::Reasoning {
            self.show_reasoning(&text);
        } else if !text.is_empty() || !logprobs.is_empty() {
            self.pieces.push(Piece::Text { text, logprobs });
        }
        stop
    }

    fn show_reasoning(&mut self, text: &str) {
        let body = text.trim_end_matches('\n');
        if !body.is_empty() {
            let line_breaks = "\n".repeat(std::mem::take(&mut self.held_line_breaks));
            self.pieces.push(Piece::Reasoning(line_breaks + body));
        }
        self.held_line_breaks += text.len() - body.len();
    }

    fn spell(&self, token: u32, picked: PickedLogprobs) -> TokenLogprobs {
        let entry =
            |(token, logprob)| Logprob { bytes: self.vocabulary.bytes(token).into(), logprob };
        let top = picked.top.into_iter().map(entry).collect();
        TokenLogprobs { chosen: entry((token, picked.chosen)), top }
    }
}
