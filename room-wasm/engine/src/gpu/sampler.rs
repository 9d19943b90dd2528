//! From rows of logits to a token each, on the device.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use minijinja::context;
use pooled_protocol::limits::MAX_TOP_LOGPROBS;
use pooled_protocol::pass::{Nudge, Pick, Picked, PickedLogprobs};
use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::Gpu;
use super::batch::{Batch, MOST_PICKS};
use super::cost::Cost;
use super::dispatch::Binding::{Read, Uniform, Write};
use super::dispatch::{Compiler, Dispatch};
use super::kernel::{Kernel, THREADS};
use super::memory::Memory;

/// Tokens in a chunk: one word of the mask.
const CHUNK: usize = 32;
/// What the kernels give in place of a token.
const NO_TOKEN: u32 = u32::MAX;
const NOT_FINITE: u32 = u32::MAX - 1;
/// Colder is as good as greedy, and dividing by it could overflow.
const COLDEST: f32 = 1e-8;

/// For each pick, the chosen token and its log-probability, then each alternative's.
pub const MOST_PICKED_WORDS: usize = MOST_PICKS * (2 + 2 * MAX_TOP_LOGPROBS as usize);

pub struct Sampler {
    pub tokens: usize,
    pub logits: Buffer,
    pub picked: Buffer,
    settings: Buffer,
    /// All the picks share the room that one may need.
    nudges: Buffer,
    mask: Buffer,
    adjusted: Buffer,
    chunks: Buffer,
    peaks: Buffer,
}

/// `Pick` in `sampling.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Settings {
    random: [u32; 2],
    tokens: u32,
    chunks: u32,
    vocabulary: u32,
    has_mask: u32,
    nudges: u32,
    temperature: f32,
    has_noise: u32,
    top_k: u32,
    top_p: f32,
    min_p_gap: f32,
    alternatives: u32,
    first_chunk: u32,
    first_nudge: u32,
    first_word: u32,
}

impl Sampler {
    pub fn new(memory: &mut Memory, tokens: usize, picks: usize) -> Result<Self, Problem> {
        let chunks = picks * tokens.div_ceil(CHUNK);
        Ok(Self {
            tokens,
            logits: memory.storage("logits", &[chunks, CHUNK])?,
            picked: memory.storage("the picked tokens", &[MOST_PICKED_WORDS])?,
            settings: memory.uniform::<[Settings; MOST_PICKS]>("sampling settings"),
            nudges: memory.storage("nudges", &[tokens, 4])?,
            mask: memory.storage("masks", &[chunks])?,
            adjusted: memory.storage("adjusted logits", &[chunks, CHUNK])?,
            chunks: memory.storage("chunks of logits", &[chunks, 4])?,
            peaks: memory.storage("peaks of logits", &[chunks, 2])?,
        })
    }

    /// From one row of `logits` to the next.
    pub fn stride(&self) -> usize {
        self.tokens.next_multiple_of(CHUNK)
    }

    /// The last is needed only for log-probabilities.
    pub fn plan(&self, compiler: &mut Compiler) -> Vec<Dispatch> {
        let Self { logits, picked, settings, nudges, mask, adjusted, chunks, peaks, .. } = self;
        let [survey, pick, logprobs] = kernels();
        let groups = self.tokens.div_ceil(CHUNK * THREADS) as u32;
        let inputs = [Uniform(settings), Read(logits), Read(nudges), Read(mask)];
        let surveyed = [&inputs[..], &[Write(adjusted), Write(chunks), Write(peaks)]].concat();
        let picking = [Uniform(settings), Write(picked), Read(adjusted), Read(chunks)];
        let weighing = [Uniform(settings), Write(picked), Read(logits), Read(peaks)];
        let row_bytes = 4.0 * self.tokens as f64;
        let bytes = move |batch: Batch| row_bytes * f64::from(batch.picks);
        vec![
            compiler
                .dispatch(&survey, &surveyed, move |batch| [groups, batch.picks])
                .costing(move |batch| Cost::survey(bytes(batch))),
            compiler
                .dispatch(&pick, &picking, |batch| [1, batch.picks])
                .costing(move |batch| Cost::pick(bytes(batch))),
            compiler.dispatch(&logprobs, &weighing, |batch| [1, batch.picks]),
        ]
    }

    /// Whether one submit has room for all their nudges.
    pub fn holds(&self, picks: &[Pick]) -> bool {
        picks.iter().map(|pick| pick.nudges.len()).sum::<usize>() <= self.tokens
    }

    /// Sets the next submit to make the picks of these `rows`, each from its first `tokens` logits.
    pub fn write(&self, gpu: &Gpu, picks: &[Pick], rows: Range<usize>, tokens: usize) {
        let words = |&Nudge { token, bias, repeat, penalty }: &Nudge| {
            [token, bias.to_bits(), repeat.to_bits(), penalty.to_bits()]
        };
        let (mut settings, mut nudges) = (Vec::new(), Vec::new());
        for row in rows {
            let (pick, first_nudge) = (&picks[row], nudges.len());
            nudges.extend(pick.nudges.iter().take(self.tokens).map(words));
            nudges[first_nudge..].sort_unstable();
            let (chunks, first_chunk) = (tokens.div_ceil(CHUNK), row * self.stride() / CHUNK);
            let mask = pick.mask.as_deref().unwrap_or_default();
            gpu.write(&self.mask, 4 * first_chunk, &mask[..mask.len().min(chunks)]);

            let has_noise = pick.temperature > 0.0;
            let temperature = if has_noise { pick.temperature.max(COLDEST) } else { 1.0 };
            settings.push(Settings {
                random: [pick.random as u32, (pick.random >> 32) as u32],
                tokens: tokens as u32,
                chunks: chunks as u32,
                vocabulary: pick.vocabulary,
                has_mask: pick.mask.is_some().into(),
                nudges: (nudges.len() - first_nudge) as u32,
                temperature,
                has_noise: has_noise.into(),
                top_k: if pick.top_k < pick.vocabulary { pick.top_k } else { 0 },
                top_p: pick.top_p,
                min_p_gap: (-temperature * pick.min_p.ln()).clamp(0.0, 1e30),
                alternatives: self.alternatives(pick) as u32,
                first_chunk: first_chunk as u32,
                first_nudge: first_nudge as u32,
                first_word: self.picked_words(&picks[..row]) as u32,
            });
        }
        gpu.write(&self.nudges, 0, &nudges);
        gpu.write(&self.settings, 0, &settings);
    }

    /// How much of `picked` answers these picks.
    pub fn picked_words(&self, picks: &[Pick]) -> usize {
        picks.iter().map(|pick| 2 + 2 * self.alternatives(pick)).sum()
    }

    pub fn read_picked(&self, picks: &[Pick], words: &[u32]) -> Result<Vec<Picked>, Problem> {
        let entries = words.as_chunks().0.iter();
        let mut entries = entries.map(|&[token, logprob]| (token, f32::from_bits(logprob)));
        let read = |pick: &Pick| {
            let (token, chosen) = entries.next().expect("every pick was read back");
            let top = entries.by_ref().take(self.alternatives(pick)).collect();
            let logprobs = pick.logprobs.map(|_| PickedLogprobs { chosen, top });
            Ok(Picked { token: read_token(token)?, logprobs })
        };
        picks.iter().map(read).collect()
    }

    fn alternatives(&self, pick: &Pick) -> usize {
        usize::from(pick.logprobs.unwrap_or(0).min(MAX_TOP_LOGPROBS)).min(self.tokens)
    }
}

pub fn read_token(word: u32) -> Result<u32, Problem> {
    match word {
        NOT_FINITE => Err(crate::graph::bad_logits()),
        NO_TOKEN => Err(crate::graph::no_token()),
        token => Ok(token),
    }
}

pub fn kernels() -> [Kernel; 3] {
    let constants =
        context! { no_token => NO_TOKEN, not_finite => NOT_FINITE, most_picks => MOST_PICKS };
    ["survey.wgsl", "pick.wgsl", "logprobs.wgsl"].map(|file| Kernel::new(file, constants.clone()))
}
