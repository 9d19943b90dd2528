//! What a request costs and how it fares: for its workspace's account, and for the metrics.

use std::sync::Arc;

use pooled_protocol::event::{Event, Piece, Usage};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use crate::error::Cause;
use crate::metrics::Meters;
use crate::plans::Pass;

/// For text that nobody has counted.
pub const CHARS_PER_TOKEN: u64 = 4;

/// Dropping it settles the request, as one whose client has left unless it was told otherwise.
pub struct Tally {
    pub pass: Option<Pass>,
    meters: Arc<Meters>,
    /// The one that counts it now.
    gauge: Gauge,
    arrived: Instant,
    /// When the model began on it.
    started: Option<Instant>,
    /// An estimate, until the room has counted.
    prompt: u64,
    pieces: u64,
    characters: u64,
    usage: Option<Usage>,
    has_failed: bool,
}

impl Tally {
    pub fn new(pass: Option<Pass>, meters: Arc<Meters>, estimate: u64) -> Self {
        meters.waiting.inc();
        Self {
            pass,
            gauge: meters.waiting.clone(),
            meters,
            arrived: Instant::now(),
            started: None,
            prompt: estimate,
            pieces: 0,
            characters: 0,
            usage: None,
            has_failed: false,
        }
    }

    pub fn sent(&mut self) {
        self.count_in(self.meters.running.clone());
    }

    pub fn taken_back(&mut self) {
        self.started = None;
        self.meters.resent.inc();
        self.count_in(self.meters.waiting.clone());
    }

    pub fn hear(&mut self, event: &Event) {
        match event {
            Event::Counted(count) | Event::Accepted(count) => {
                self.prompt = count.prompt.map_or(self.prompt, u64::from);
            }
            Event::Started => self.started = Some(Instant::now()),
            Event::Piece { piece, .. } => {
                if !self.has_output() {
                    self.meters.first_token.observe(self.arrived.elapsed().as_secs_f64());
                }
                self.pieces += 1;
                self.characters += text_of(piece).chars().count() as u64;
            }
            Event::Done(usage) => self.usage = Some(*usage),
            _ => {}
        }
    }

    pub fn has_output(&self) -> bool {
        self.pieces > 0
    }

    /// A model that has begun may well have worked through a timeout, as through a disconnect.
    pub fn fail(&mut self, cause: Cause) {
        self.has_failed = cause != Cause::Timeout || self.started.is_none();
    }

    fn count_in(&mut self, gauge: Gauge) {
        gauge.inc();
        std::mem::replace(&mut self.gauge, gauge).dec();
    }

    /// A request that fails with nothing to show is free. Leaving early spares only what is undone.
    fn charge(&self) -> Option<u64> {
        let Usage { prompt, generated, .. } = self.usage.unwrap_or_default();
        let seen = self.pieces.max(self.characters / CHARS_PER_TOKEN);
        let seen = self.pass.as_ref().map_or(seen, |pass| seen.min(pass.granted.output()));
        let tokens = prompt.map_or(self.prompt, u64::from) + generated.map_or(seen, u64::from);
        match self {
            _ if self.usage.is_some() || self.has_output() => Some(tokens),
            Self { has_failed: true, .. } => None,
            Self { started: Some(_), .. } => Some(tokens),
            _ => Some(0),
        }
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        let (meters, tokens) = (&self.meters, self.charge());
        self.pass.iter_mut().for_each(|pass| pass.tokens = tokens);
        self.gauge.dec();
        if let Some(started) = self.started {
            meters.wait.observe((started - self.arrived).as_secs_f64());
        }
        let Some(Usage { prompt, cached, generated, tokens_per_second, .. }) = self.usage else {
            return;
        };
        meters.served.inc();
        meters.prompt_tokens.inc_by(prompt.unwrap_or(0).into());
        meters.cached_tokens.inc_by(cached.unwrap_or(0).into());
        meters.generated_tokens.inc_by(generated.unwrap_or(0).into());
        tokens_per_second.into_iter().for_each(|rate| meters.token_rate.observe(rate.into()));
    }
}

fn text_of(piece: &Piece) -> &str {
    match piece {
        Piece::Reasoning(text) | Piece::Text { text, .. } | Piece::CallArguments(text) => text,
        Piece::CallStart { name } => name,
        Piece::CallEnd => "",
    }
}
