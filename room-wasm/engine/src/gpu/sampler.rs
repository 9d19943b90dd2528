//! From logits to a token, on the device.

use bytemuck::{Pod, Zeroable};
use minijinja::context;
use pooled_protocol::limits::MAX_TOP_LOGPROBS;
use pooled_protocol::pass::{Nudge, Pick, Picked, PickedLogprobs};
use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::Gpu;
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

/// The chosen token and its log-probability, then each alternative's log-probability and token.
pub const MOST_PICKED_WORDS: usize = 2 + 2 * MAX_TOP_LOGPROBS as usize;

pub struct Sampler {
    pub tokens: usize,
    pub logits: Buffer,
    pub picked: Buffer,
    settings: Buffer,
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
}

impl Sampler {
    pub fn new(memory: &mut Memory, tokens: usize) -> Result<Self, Problem> {
        let chunks = tokens.div_ceil(CHUNK);
        Ok(Self {
            tokens,
            logits: memory.storage("logits", &[chunks, CHUNK])?,
            picked: memory.storage("the picked token", &[MOST_PICKED_WORDS])?,
            settings: memory.uniform::<Settings>("sampling settings"),
            nudges: memory.storage("nudges", &[tokens, 4])?,
            mask: memory.storage("the mask", &[chunks])?,
            adjusted: memory.storage("adjusted logits", &[chunks, CHUNK])?,
            chunks: memory.storage("chunks of logits", &[chunks, 4])?,
            peaks: memory.storage("peaks of logits", &[chunks, 2])?,
        })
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
        vec![
            compiler.dispatch(&survey, &surveyed, move |_| [groups, 1]),
            compiler.dispatch(&pick, &picking, |_| [1, 1]),
            compiler.dispatch(&logprobs, &weighing, |_| [1, 1]),
        ]
    }

    pub fn write(&self, gpu: &Gpu, pick: &Pick) {
        let words = |&Nudge { token, bias, repeat, penalty }: &Nudge| {
            [token, bias.to_bits(), repeat.to_bits(), penalty.to_bits()]
        };
        let mut nudges: Vec<_> = pick.nudges.iter().take(self.tokens).map(words).collect();
        nudges.sort_unstable();
        gpu.write(&self.nudges, 0, &nudges);
        let mask = pick.mask.as_deref().unwrap_or_default();
        gpu.write(&self.mask, 0, &mask[..mask.len().min(self.tokens.div_ceil(CHUNK))]);

        let has_noise = pick.temperature > 0.0;
        let temperature = if has_noise { pick.temperature.max(COLDEST) } else { 1.0 };
        let settings = Settings {
            random: [pick.random as u32, (pick.random >> 32) as u32],
            tokens: self.tokens as u32,
            chunks: self.tokens.div_ceil(CHUNK) as u32,
            vocabulary: pick.vocabulary,
            has_mask: pick.mask.is_some().into(),
            nudges: nudges.len() as u32,
            temperature,
            has_noise: has_noise.into(),
            top_k: if pick.top_k < pick.vocabulary { pick.top_k } else { 0 },
            top_p: pick.top_p,
            min_p_gap: (-temperature * pick.min_p.ln()).clamp(0.0, 1e30),
            alternatives: self.alternatives(pick) as u32,
        };
        gpu.write(&self.settings, 0, &[settings]);
    }

    /// How much of `picked` answers this pick.
    pub fn picked_words(&self, pick: &Pick) -> usize {
        2 + 2 * self.alternatives(pick)
    }

    fn alternatives(&self, pick: &Pick) -> usize {
        usize::from(pick.logprobs.unwrap_or(0).min(MAX_TOP_LOGPROBS)).min(self.tokens)
    }
}

pub fn read_picked(pick: &Pick, words: &[u32]) -> Result<Picked, Problem> {
    let token = match words[0] {
        NOT_FINITE => return Err(crate::graph::bad_logits()),
        NO_TOKEN => return Err(crate::graph::no_token()),
        token => token,
    };
    let top =
        words[2..].as_chunks().0.iter().map(|&[logprob, token]| (token, f32::from_bits(logprob)));
    let logprobs = PickedLogprobs { chosen: f32::from_bits(words[1]), top: top.collect() };
    Ok(Picked { token, logprobs: pick.logprobs.map(|_| logprobs) })
}

pub fn kernels() -> [Kernel; 3] {
    let constants = context! { no_token => NO_TOKEN, not_finite => NOT_FINITE };
    ["survey.wgsl", "pick.wgsl", "logprobs.wgsl"].map(|file| Kernel::new(file, constants.clone()))
}
