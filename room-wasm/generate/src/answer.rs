//! Reads one choice's tokens as reasoning, text and calls, and knows when it has ended.

use pooled_protocol::event::{Ending, Logprob, Piece, TokenLogprobs};
use pooled_protocol::pass::PickedLogprobs;
use pooled_protocol::problem::Problem;

use crate::contract::Contract;
use crate::dialect::CALL_OPEN;
use crate::guide::{Grammars, Guide};
use crate::job::Job;
use crate::text_stream::{Released, TextStream};
use crate::vocabulary::Vocabulary;

#[derive(Clone)]
pub struct Answer<'a> {
    job: &'a Job,
    vocabulary: &'a Vocabulary,
    grammars: &'a Grammars,
    /// Tokens that the context has left for it.
    room: u32,
    part: Part,
    stream: TextStream<'a>,
    /// None while the text is free.
    guide: Option<Guide<'a>>,
    /// What is still to come of the tokens that close the reasoning.
    closing: &'a [u32],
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
    pub fn new(
        job: &'a Job,
        vocabulary: &'a Vocabulary,
        grammars: &'a Grammars,
        context: u32,
    ) -> Self {
        let mut answer = Self {
            job,
            vocabulary,
            grammars,
            room: context.saturating_sub(job.tokens().len() as u32),
            part: Part::Undecided,
            stream: text_stream(job, vocabulary),
            guide: None,
            closing: &[],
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
    pub fn push(
        &mut self,
        token: u32,
        logprobs: Option<PickedLogprobs>,
    ) -> Result<Option<Ending>, Problem> {
        self.generated += 1;
        let ends_turn = self.vocabulary.ends_turn(token);
        let stop = if ends_turn { None } else { self.read(token, logprobs)? };
        let is_complete = ends_turn || self.guide.as_ref().is_some_and(Guide::is_done);
        let has_called = self.guide.as_ref().is_some_and(|guide| guide.calls > 0);
        let complete = if has_called { Ending::Calls } else { Ending::EndOfTurn };
        let ending = stop.map(Ending::Stop).or(is_complete.then_some(complete)).or(self.limit());
        if ending.is_some() {
            self.flush();
        }
        Ok(ending)
    }

    /// The limit that leaves no room for another token.
    pub fn limit(&self) -> Option<Ending> {
        let token_limit = (self.generated >= self.max_tokens()).then_some(Ending::TokenLimit);
        token_limit.or((self.generated >= self.room).then_some(Ending::ContextFull))
    }

    /// Before either limit.
    pub fn tokens_left(&self) -> u32 {
        self.max_tokens().min(self.room).saturating_sub(self.generated)
    }

    /// The token that must come next: to close the reasoning once its budget is spent, or because
    /// a grammar leaves no other.
    pub fn forced(&mut self) -> Result<Option<u32>, Problem> {
        let spent = self.job.reasoning_budget.is_some_and(|budget| self.reasoning >= budget);
        if let Some(think) = &self.vocabulary.think
            && spent
            && self.part == Part::Reasoning
            && self.closing.is_empty()
        {
            self.closing = &think.closing;
        }
        if let Some(&token) = self.closing.first() {
            return Ok(Some(token));
        }
        let (may_reason, wants_logprobs) = (self.may_reason(), self.job.sampling.wants_logprobs());
        // Only a pick gives the logprobs of a token of text.
        let is_sure = |guide: &&mut Guide| !(may_reason || wants_logprobs && guide.may_write());
        Ok(self.guide()?.filter(is_sure).and_then(Guide::forced))
    }

    /// The tokens that may come next, unless all may.
    pub fn mask(&mut self) -> Result<Option<Vec<u32>>, Problem> {
        if self.part == Part::Reasoning {
            return Ok(self.binding().map(|_| self.vocabulary.mask_without_ends()));
        }
        let Some(mut mask) = self.guide()?.map(Guide::mask).transpose()? else { return Ok(None) };
        if let Some(think) = self.vocabulary.think.as_ref().filter(|_| self.may_reason()) {
            mask[think.open as usize / 32] |= 1 << (think.open % 32);
        }
        Ok(Some(mask))
    }

    /// The token that would open reasoning which is off.
    pub fn forbidden(&self) -> Option<u32> {
        let think = self.vocabulary.think.as_ref()?;
        (self.part == Part::Undecided && !self.job.may_reason).then_some(think.open)
    }

    /// What has become ready to show.
    pub fn pieces(&mut self) -> impl Iterator<Item = Piece> {
        self.pieces.drain(..)
    }

    fn max_tokens(&self) -> u32 {
        self.job.max_tokens + if self.job.reasoning_is_extra { self.reasoning } else { 0 }
    }

    fn may_reason(&self) -> bool {
        self.job.may_reason && self.part == Part::Undecided
    }

    fn binding(&self) -> Option<&'a Contract> {
        self.job.contract.as_ref().filter(|contract| contract.is_binding())
    }

    /// A binding contract holds from the end of the reasoning.
    fn guide(&mut self) -> Result<Option<&mut Guide<'a>>, Problem> {
        if self.part == Part::Reasoning {
            return Ok(None);
        }
        if let (None, Some(contract)) = (&self.guide, self.binding()) {
            self.guide = Some(Guide::new(contract, self.vocabulary, self.grammars)?);
        }
        Ok(self.guide.as_mut())
    }

    /// Returns the stop string that the token completes.
    fn read(
        &mut self,
        token: u32,
        logprobs: Option<PickedLogprobs>,
    ) -> Result<Option<String>, Problem> {
        let is_closing = self.closing.split_off_first().is_some();
        if self.switches_part(token) {
            return Ok(None);
        }
        if self.part == Part::Reasoning || is_closing {
            return Ok(self.read_text(token, None));
        }
        let Some(guide) = &mut self.guide else { return self.read_free(token, logprobs) };
        self.part = Part::Text;
        let is_text = guide.push(token, &mut self.pieces)?;
        Ok(if is_text { self.read_text(token, logprobs) } else { None })
    }

    /// Counts the reasoning, and says if the token opens or closes it.
    fn switches_part(&mut self, token: u32) -> bool {
        let Some(think) = &self.vocabulary.think else { return false };
        let opens = self.part == Part::Undecided && think.open == token;
        let closes = self.part == Part::Reasoning && think.close == token;
        self.reasoning += u32::from(opens || self.part == Part::Reasoning);
        if closes && self.binding().is_some() {
            // No grammar starts with the line breaks that the template puts here.
            self.closing = think.after_close();
        }
        if opens || closes {
            self.enter(if opens { Part::Reasoning } else { Part::Text });
        }
        opens || closes
    }

    /// Text, until it opens a call.
    fn read_free(
        &mut self,
        token: u32,
        logprobs: Option<PickedLogprobs>,
    ) -> Result<Option<String>, Problem> {
        let Some(contract) = &self.job.contract else { return Ok(self.read_text(token, logprobs)) };
        let bytes = self.vocabulary.spelling_in_call(token);
        let pending = self.stream.pending(bytes);
        let is_marker = self.vocabulary.opens_call(token);
        let opening = match self.vocabulary.call {
            Some(_) => is_marker.then(|| pending.len() - bytes.len()),
            None => pending.windows(CALL_OPEN.len()).position(|at| at == CALL_OPEN.as_bytes()),
        };
        let Some(at) = opening else { return Ok(self.read_text(token, logprobs)) };
        let mut guide = Guide::new(contract, self.vocabulary, self.grammars)?;
        let mut pieces = Vec::new();
        if is_marker {
            guide.push(token, &mut pieces)?;
        } else if !guide.catch_up(&pending[at..], &mut pieces)? {
            return Ok(self.read_text(token, logprobs));
        }
        let rest = self.stream.finish_before_call(bytes, at, contract.dialect.after_text());
        let stop = self.show(rest);
        if stop.is_none() {
            self.pieces.extend(pieces);
            (self.guide, self.part) = (Some(guide), Part::Text);
        }
        Ok(stop)
    }

    fn read_text(&mut self, token: u32, logprobs: Option<PickedLogprobs>) -> Option<String> {
        let bytes = self.shown_bytes(token);
        if bytes.is_empty() {
            return None;
        }
        if self.part == Part::Undecided && !bytes.trim_ascii().is_empty() {
            self.part = Part::Text;
        }
        let released = self.stream.push(bytes, logprobs.map(|picked| self.spell(token, picked)));
        self.show(released)
    }

    fn enter(&mut self, part: Part) {
        self.flush();
        self.part = part;
        self.skips_line_breaks = true;
        self.stream = match part {
            Part::Reasoning => TextStream::default(),
            Part::Undecided | Part::Text => text_stream(self.job, self.vocabulary),
        };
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

/// What the template puts before a call is no part of the text, so it waits for what follows.
fn text_stream<'a>(job: &'a Job, vocabulary: &Vocabulary) -> TextStream<'a> {
    let stream = TextStream::new(&job.stops);
    let Some(contract) = job.contract.as_ref().filter(|contract| !contract.is_binding()) else {
        return stream;
    };
    let separator = contract.dialect.after_text();
    let opening = if vocabulary.call.is_some() { "" } else { CALL_OPEN };
    stream.before_calls(
        (0..=separator.len()).map(|at| [&separator[at..], opening].concat()).collect(),
    )
}
