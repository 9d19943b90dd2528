//! Measures a draft layer's logits, of which a stage shows only the largest.

use futures::executor::block_on;
use pooled_engine::WeightType;
use pooled_engine::fixtures::Arch;
use pooled_protocol::pass::{Drafting, Nudge, Pick, Stage};

use crate::cases::{Probe, case_name};
use crate::ring::{Ring, prompt};

pub const DRAFT_CASES: [(Arch, WeightType); 3] = [
    (Arch::Qwen35, WeightType::F32),
    (Arch::Qwen35Moe, WeightType::F32),
    (Arch::Qwen35Moe, WeightType::Q8_0),
];

pub fn draft_case_name(arch: Arch, weight_type: WeightType) -> String {
    case_name(&format!("{} draft layer", arch.name()), weight_type)
}

impl Probe {
    pub fn draft() -> Self {
        Self { tokens: prompt(12), positions: vec![0, 10, 11], stride: 48 }
    }
}

/// The largest [`row_error`] at the probe's positions.
pub fn draft_error(ring: &mut Ring, probe: &Probe, expected: &[f32]) -> f32 {
    let starts = [0].iter().chain(&probe.positions);
    let errors = starts.zip(&probe.positions).enumerate().map(|(row, (&start, &pos))| {
        if pos > start {
            ring.logits(start, &probe.tokens[start..pos], usize::MAX);
        }
        row_error(ring, probe, expected, row)
    });
    errors.fold(0.0, f32::max)
}

/// How far the layer's logits are from a `row` of `expected`, but for a shift of them all; rounded
/// up by at most a quarter. The ring has read the tokens before that row's.
///
/// With each expected logit taken off, what remains is its error. The least lift that lets every
/// token win is then the distance from the lowest error to the highest.
pub fn row_error(ring: &mut Ring, probe: &Probe, expected: &[f32], row: usize) -> f32 {
    let (pos, length) = (probe.positions[row], expected.len() / probe.positions.len());
    let logits = expected[row * length..][..length].iter().copied();
    let sample: Vec<_> = (0..).step_by(probe.stride).zip(logits).collect();
    let mut lift = 2e-3;
    for &(token, _) in &sample {
        let mut wins = |lift| {
            let picks = vec![lifting(&sample, token, lift)];
            let drafting = Drafting { pos: pos as u32, token: probe.tokens[pos], picks };
            block_on(ring.0[0].draft(drafting)).unwrap() == [token]
        };
        while lift < 100.0 && !wins(lift) {
            lift *= 1.25;
        }
    }
    lift / 2.0
}

/// Chooses among the `sample` of tokens, less their expected logits.
fn lifting(sample: &[(u32, f32)], lifted: u32, lift: f32) -> Pick {
    let vocabulary = sample[sample.len() - 1].0 + 1;
    let mut mask = vec![0; vocabulary.div_ceil(32) as usize];
    sample.iter().for_each(|&(token, _)| mask[token as usize / 32] |= 1 << (token % 32));
    let nudge = |&(token, penalty)| Nudge {
        token,
        bias: if token == lifted { lift } else { 0.0 },
        repeat: 1.0,
        penalty,
    };
    Pick {
        nudges: sample.iter().map(nudge).collect(),
        mask: Some(mask),
        ..Pick::greedy(vocabulary)
    }
}
