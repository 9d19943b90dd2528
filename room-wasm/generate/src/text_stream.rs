//! From tokens' bytes to text that is safe to show.

use std::collections::VecDeque;
use std::ops::Range;

use pooled_protocol::event::TokenLogprobs;

/// Holds back an unfinished character and whatever may be the start of a stop string or a call.
#[derive(Clone, Default)]
pub struct TextStream<'a> {
    stops: &'a [String],
    /// The ways in which text can lead into a call.
    leads: Vec<String>,
    held: Vec<u8>,
    /// How many bytes came before `held`.
    released: usize,
    /// Of the tokens that end in `held`, each with the range of its bytes in the whole stream.
    logprobs: VecDeque<(Range<usize>, TokenLogprobs)>,
}

#[derive(Default)]
pub struct Released {
    pub text: String,
    /// Of the tokens that completed `text`.
    pub logprobs: Vec<TokenLogprobs>,
    /// The stop string that follows `text` and ends the stream.
    pub stop: Option<String>,
}

impl<'a> TextStream<'a> {
    pub fn new(stops: &'a [String]) -> Self {
        Self { stops, ..Self::default() }
    }

    pub fn before_calls(self, leads: Vec<String>) -> Self {
        Self { leads, ..self }
    }

    /// What is held, with `bytes` after it.
    pub fn pending(&self, bytes: &[u8]) -> Vec<u8> {
        [&self.held, bytes].concat()
    }

    /// Ends the text with the first `length` pending bytes, less the `separator` at their end.
    pub fn finish_before_call(&mut self, bytes: &[u8], length: usize, separator: &str) -> Released {
        self.held.extend(bytes);
        self.held.truncate(length);
        let separating = self.held.iter().rev().zip(separator.bytes().rev());
        self.held.truncate(length - separating.take_while(|(a, b)| *a == b).count());
        match self.first_stop() {
            Some((at, stop)) => Released { stop: Some(stop.clone()), ..self.end_at(at) },
            None => self.finish(),
        }
    }

    pub fn push(&mut self, bytes: &[u8], logprobs: Option<TokenLogprobs>) -> Released {
        let start = self.released + self.held.len();
        self.held.extend(bytes);
        self.logprobs.extend(logprobs.map(|logprobs| (start..start + bytes.len(), logprobs)));
        match self.first_stop() {
            Some((at, stop)) => Released { stop: Some(stop.clone()), ..self.end_at(at) },
            None => self.release(self.possible_stop().min(self.whole_characters())),
        }
    }

    /// Releases what was held for a stop string that never came. Half a character is dropped.
    pub fn finish(&mut self) -> Released {
        self.end_at(self.whole_characters())
    }

    /// The stop string that is complete first, so that it matters not where tokens were cut.
    fn first_stop(&self) -> Option<(usize, &'a String)> {
        let found = self.stops.iter().filter_map(|stop| {
            let at = self.held.windows(stop.len()).position(|bytes| bytes == stop.as_bytes())?;
            Some((at, stop))
        });
        found.min_by_key(|&(at, stop)| (at + stop.len(), at))
    }

    /// Where the longest tail that begins a stop string or a lead starts.
    fn possible_stop(&self) -> usize {
        let begins_stop = |at: &usize| {
            self.stops
                .iter()
                .chain(&self.leads)
                .any(|stop| stop.as_bytes().starts_with(&self.held[*at..]))
        };
        (0..self.held.len()).find(begins_stop).unwrap_or(self.held.len())
    }

    /// The length without a last character that more bytes could complete.
    fn whole_characters(&self) -> usize {
        let tail = self.held.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let unfinished = str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
        self.held.len() - if unfinished { tail.len() } else { 0 }
    }

    /// Releases `length` bytes and drops the rest. A token that is cut in two still counts.
    fn end_at(&mut self, length: usize) -> Released {
        self.held.truncate(length);
        let end = self.released + length;
        self.logprobs.retain(|(bytes, _)| bytes.start < end);
        self.logprobs.iter_mut().for_each(|(bytes, _)| bytes.end = bytes.end.min(end));
        self.release(length)
    }

    fn release(&mut self, length: usize) -> Released {
        let text = String::from_utf8_lossy(&self.held[..length]).into_owned();
        self.held.drain(..length);
        self.released += length;
        let complete = self.logprobs.partition_point(|(bytes, _)| bytes.end <= self.released);
        let logprobs = self.logprobs.drain(..complete).map(|(_, logprobs)| logprobs).collect();
        Released { text, logprobs, stop: None }
    }
}
