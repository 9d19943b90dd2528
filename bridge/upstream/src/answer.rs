//! One choice's deltas as neutral pieces.

use pooled_protocol::event::{Ending, Piece, TokenLogprobs};
use pooled_protocol::prompting::{CALL_CLOSE, CALL_OPEN};
use serde::de::IgnoredAny;

use crate::calls::Calls;
use crate::chunk::Choice;
use crate::fault::Fault;
use crate::plan::Plan;
use crate::shield;
use crate::text::HeldText;
use crate::tools::Calling;

pub struct Answer<'a> {
    plan: &'a Plan<'a>,
    text: HeldText<'a>,
    calls: Calls<'a>,
    /// What has followed an opening tag.
    tagged: Option<String>,
    /// All the text, where it must be JSON.
    value: String,
    /// The stop string that has been met.
    pub stop: Option<String>,
    pieces: Vec<Piece>,
}

impl<'a> Answer<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let has_tags = plan.kit.calling == Calling::Tagged && !plan.kit.callable.is_empty();
        let stops = plan.request.stops.iter().map(String::as_str);
        Self {
            plan,
            text: HeldText::new(stops.chain(has_tags.then_some(CALL_OPEN)).collect()),
            calls: Calls::new(&plan.kit, plan.request.max_calls),
            tagged: None,
            value: String::new(),
            stop: None,
            pieces: Vec::new(),
        }
    }

    /// Returns whether the delta held reasoning.
    pub fn add(&mut self, choice: Choice) -> Result<bool, Fault> {
        let delta = choice.delta.unwrap_or_default();
        let reasoning = delta.reasoning_content.or(delta.reasoning).filter(|it| !it.is_empty());
        let has_reasoning = reasoning.is_some();
        if !self.calls.has_begun() {
            self.pieces.extend(reasoning.map(Piece::Reasoning));
        }
        let calls = delta.tool_calls.unwrap_or_default();
        let text = delta.content.unwrap_or_default();
        // A token that ends in half a character has logprobs and no text.
        let is_text = !text.is_empty()
            || (!has_reasoning && calls.is_empty() && choice.finish_reason.is_none());
        if is_text {
            let logprobs = choice.logprobs.zip(self.plan.request.logprobs);
            let logprobs = logprobs.map(|(all, top)| all.with_top(top)).unwrap_or_default();
            self.write(text, logprobs)?;
        }
        let calls = if self.stop.is_none() { calls } else { Vec::new() };
        for call in calls {
            self.flush();
            self.calls.add(call, &mut self.pieces)?;
        }
        Ok(has_reasoning)
    }

    /// `limit` is the ending of an answer that a limit has cut.
    pub fn finish(&mut self, limit: Option<Ending>) -> Result<Ending, Fault> {
        let kit = &self.plan.kit;
        if self.stop.is_none() && kit.calling == Calling::Json {
            let value = self.value.clone();
            let is_cut_call = limit.is_some() && kit.is_required;
            if !self.calls.add_whole(&value, &mut self.pieces)? && !is_cut_call {
                self.say(value, Vec::new())?;
            }
        }
        // A model may end its turn without the closing tag.
        if let Some(call) = self.tagged.take().filter(|_| limit.is_none()) {
            self.end_tag(&call, "")?;
        }
        if let Some(stop) = self.stop.take() {
            return Ok(Ending::Stop(stop));
        }
        self.flush();
        if let Some(ending) = limit {
            return Ok(ending);
        }
        self.calls.close(&mut self.pieces)?;
        // Where the server matches stop strings itself, one may have cut the value.
        let must_parse = kit.format.is_some() && self.plan.request.stops.is_empty();
        if self.calls.complete > 0 {
            Ok(Ending::Calls)
        } else if kit.is_required {
            Err(Fault::Ignored("the required call"))
        } else if must_parse && serde_json::from_str::<IgnoredAny>(&self.value).is_err() {
            Err(Fault::Ignored("the JSON that was asked for"))
        } else {
            Ok(Ending::EndOfTurn)
        }
    }

    pub fn take_pieces(&mut self) -> Vec<Piece> {
        let mut pieces = std::mem::take(&mut self.pieces);
        for piece in pieces.iter_mut().filter(|_| self.plan.is_shielded) {
            if let Piece::Reasoning(text) | Piece::Text { text, .. } | Piece::CallArguments(text) =
                piece
            {
                shield::reveal(text);
            }
        }
        pieces
    }

    fn write(&mut self, text: String, logprobs: Vec<TokenLogprobs>) -> Result<(), Fault> {
        if self.plan.kit.format.is_some() {
            self.value.push_str(&text);
        }
        // Only its end tells a call from a value.
        if self.plan.kit.calling == Calling::Json { Ok(()) } else { self.say(text, logprobs) }
    }

    fn say(&mut self, mut text: String, mut logprobs: Vec<TokenLogprobs>) -> Result<(), Fault> {
        loop {
            if let Some(mut call) = self.tagged.take() {
                let searched =
                    call.floor_char_boundary(call.len().saturating_sub(CALL_CLOSE.len()));
                call.push_str(&text);
                let Some(end) = call[searched..].find(CALL_CLOSE).map(|at| searched + at) else {
                    self.tagged = Some(call);
                    return Ok(());
                };
                self.end_tag(&call[..end], CALL_CLOSE)?;
                (text, logprobs) = (call.split_off(end + CALL_CLOSE.len()), Vec::new());
            }
            let (piece, mark) = self.text.push(&text, std::mem::take(&mut logprobs));
            // Only more calls follow a call.
            self.pieces.extend(piece.filter(|_| !self.calls.has_begun()));
            match mark {
                None => return Ok(()),
                Some((mark, _)) if self.plan.request.stops.iter().any(|stop| stop == mark) => {
                    self.stop = Some(mark.to_owned()).filter(|_| !self.calls.has_begun());
                    return Ok(());
                }
                Some((_, rest)) => (self.tagged, text) = (Some(String::new()), rest),
            }
        }
    }

    fn flush(&mut self) {
        self.pieces.extend(self.text.flush().filter(|_| !self.calls.has_begun()));
    }

    /// What is no call stays text.
    fn end_tag(&mut self, inside: &str, closing: &str) -> Result<(), Fault> {
        if !self.calls.add_whole(inside, &mut self.pieces)? {
            let text = [CALL_OPEN, inside, closing].concat();
            self.pieces.push(Piece::Text { text, logprobs: Vec::new() });
        }
        Ok(())
    }
}
