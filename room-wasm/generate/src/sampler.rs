//! From a request's sampling fields to each token's `Pick`. The stage does the arithmetic.

use std::collections::{BTreeMap, VecDeque};

use pooled_protocol::limits::REPEAT_WINDOW;
use pooled_protocol::model::Preset;
use pooled_protocol::pass::{Nudge, Pick};
use pooled_protocol::request::Request;
use serde::{Deserialize, Serialize};

use crate::vocabulary::Vocabulary;

/// Leaves a token no chance at any temperature. A stage takes only finite numbers.
const FORBIDDING_BIAS: f32 = -1e6;

/// The sampling of one choice.
#[derive(Clone)]
pub struct Sampler<'a> {
    settings: &'a Settings,
    vocabulary: &'a Vocabulary,
    /// Gives each position of the answer a number, whether or not a draft has reached it before.
    random: fastrand::Rng,
    /// Only tokens whose logit is changed.
    nudged: BTreeMap<u32, Tally>,
    /// The last tokens of prompt and answer, while `repeat_penalty` is on.
    window: VecDeque<u32>,
}

/// A request's sampling with every default filled in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    temperature: f32,
    top_k: u32,
    top_p: f32,
    min_p: f32,
    seed: u64,
    presence_penalty: f32,
    frequency_penalty: f32,
    repeat_penalty: f32,
    logit_bias: Vec<(u32, f32)>,
    logprobs: Option<u8>,
}

#[derive(Clone, Default, PartialEq)]
struct Tally {
    bias: f32,
    in_answer: u32,
    in_window: u32,
}

impl<'a> Sampler<'a> {
    pub fn new(
        settings: &'a Settings,
        vocabulary: &'a Vocabulary,
        prompt: &[u32],
        choice: u8,
    ) -> Self {
        let mut seeds = fastrand::Rng::with_seed(settings.seed);
        let random = (0..choice).fold(seeds.fork(), |_, _| seeds.fork());
        let biased = |&(token, bias)| (token, Tally { bias, ..Tally::default() });
        let nudged = settings.logit_bias.iter().map(biased).collect();
        let mut sampler = Self { settings, vocabulary, random, nudged, window: VecDeque::new() };
        let recent = &prompt[prompt.len().saturating_sub(REPEAT_WINDOW)..];
        recent.iter().for_each(|&token| sampler.slide_window(token));
        sampler
    }

    /// One token is `forbidden` by a nudge, which is far smaller than a mask.
    pub fn pick(&self, mask: Option<Vec<u32>>, forbidden: Option<u32>) -> Pick {
        let &Settings { temperature, top_k, top_p, min_p, logprobs, .. } = self.settings;
        let others = self.nudged.iter().filter(|&(&token, _)| Some(token) != forbidden);
        let mut nudges: Vec<_> = others.map(|(&token, tally)| self.nudge(token, tally)).collect();
        if let Some(token) = forbidden {
            let at = nudges.partition_point(|nudge| nudge.token < token);
            nudges.insert(at, Nudge { token, bias: FORBIDDING_BIAS, repeat: 1.0, penalty: 0.0 });
        }
        Pick {
            logprobs,
            nudges,
            vocabulary: self.vocabulary.size(),
            mask: mask.or_else(|| self.vocabulary.mask.clone()),
            temperature,
            top_k,
            top_p,
            min_p,
            random: self.random.clone().u64(..),
        }
    }

    /// For the draft layer: the next picks, as near as they are known before their tokens are.
    pub fn guesses(&self, count: usize) -> Vec<Pick> {
        let (pick, mut random) =
            (Pick { mask: None, ..self.pick(None, None) }, self.random.clone());
        (0..count).map(|_| Pick { random: random.u64(..), ..pick.clone() }).collect()
    }

    /// Takes note of a token of the answer.
    pub fn observe(&mut self, token: u32) {
        self.random.u64(..);
        if self.settings.presence_penalty != 0.0 || self.settings.frequency_penalty != 0.0 {
            self.nudged.entry(token).or_default().in_answer += 1;
        }
        self.slide_window(token);
    }

    fn slide_window(&mut self, token: u32) {
        if self.settings.repeat_penalty == 1.0 {
            return;
        }
        self.nudged.entry(token).or_default().in_window += 1;
        self.window.push_back(token);
        if self.window.len() > REPEAT_WINDOW
            && let Some(oldest) = self.window.pop_front()
        {
            let tally = self.nudged.entry(oldest).or_default();
            tally.in_window -= 1;
            if *tally == Tally::default() {
                self.nudged.remove(&oldest);
            }
        }
    }

    fn nudge(&self, token: u32, tally: &Tally) -> Nudge {
        let Settings { presence_penalty, frequency_penalty, repeat_penalty, .. } = *self.settings;
        let presence = if tally.in_answer > 0 { presence_penalty } else { 0.0 };
        Nudge {
            token,
            bias: tally.bias,
            repeat: if tally.in_window > 0 { repeat_penalty } else { 1.0 },
            penalty: presence + frequency_penalty * tally.in_answer as f32,
        }
    }
}

impl Settings {
    pub fn wants_logprobs(&self) -> bool {
        self.logprobs.is_some()
    }

    pub fn resolve(request: &Request, preset: Preset) -> Self {
        let asked = &request.sampling;
        Self {
            temperature: asked.temperature.unwrap_or(preset.temperature),
            top_k: asked.top_k.unwrap_or(preset.top_k),
            top_p: asked.top_p.unwrap_or(preset.top_p),
            min_p: asked.min_p.unwrap_or(0.0),
            seed: asked.seed.unwrap_or_else(|| u64::from_le_bytes(pooled_protocol::random())),
            presence_penalty: asked.presence_penalty.unwrap_or(0.0),
            frequency_penalty: asked.frequency_penalty.unwrap_or(0.0),
            repeat_penalty: asked.repeat_penalty.unwrap_or(1.0),
            logit_bias: asked.logit_bias.clone(),
            logprobs: request.logprobs,
        }
    }
}
