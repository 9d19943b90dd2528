//! From logits to a token, in time linear in the vocabulary.

use fearless_simd::prelude::*;
use pooled_protocol::pass::{Pick, Picked, PickedLogprobs};
use pooled_protocol::problem::Problem;

use super::math::{exponentiate, max};
use crate::graph::no_token;

/// Tokens that are passed over together when their largest logit is too small: a word of the mask.
const GROUP: usize = 32;
/// Gumbel noise spans less than 20, and a whole vocabulary this far below the likeliest token holds
/// under 10⁻⁷ of the probability. So dropping it changes nothing.
const HOPELESS: f32 = -30.0;

/// Keeps its lists from pick to pick.
#[derive(Default)]
pub struct Sampler {
    /// The logits as changed so far, in whole groups.
    scores: Vec<f32>,
    group_maxima: Vec<f32>,
    candidates: Vec<(u32, f32)>,
}

impl Sampler {
    pub fn pick(
        &mut self,
        simd: impl Simd,
        logits: &[f32],
        pick: &Pick,
    ) -> Result<Picked, Problem> {
        self.load(logits);
        self.restrict(pick);
        let best = self.measure_groups(simd);
        if !best.is_finite() {
            return Err(no_token());
        }
        let token =
            if pick.temperature == 0.0 { self.likeliest(1)[0].0 } else { self.draw(best, pick) };
        let logprobs = pick.logprobs.map(|count| self.logprobs(simd, logits, token, count.into()));
        Ok(Picked { token, logprobs })
    }

    fn load(&mut self, logits: &[f32]) {
        self.scores.clear();
        self.scores.extend_from_slice(logits);
        self.scores.resize(logits.len().next_multiple_of(GROUP), f32::NEG_INFINITY);
    }

    fn restrict(&mut self, pick: &Pick) {
        for nudge in &pick.nudges {
            let score = &mut self.scores[nudge.token as usize];
            let biased = *score + nudge.bias;
            let repeated = if biased > 0.0 { biased / nudge.repeat } else { biased * nudge.repeat };
            *score = repeated - nudge.penalty;
        }
        self.scores[pick.vocabulary as usize..].fill(f32::NEG_INFINITY);
        for (group, word) in self.scores.chunks_exact_mut(GROUP).zip(pick.mask.iter().flatten()) {
            for (bit, score) in group.iter_mut().enumerate() {
                *score = if word & (1 << bit) == 0 { f32::NEG_INFINITY } else { *score };
            }
        }
    }

    /// Returns the largest score of all.
    fn measure_groups(&mut self, simd: impl Simd) -> f32 {
        self.group_maxima.resize(self.scores.len() / GROUP, 0.0);
        simd.vectorize(
            #[inline(always)]
            || {
                for (group, largest) in self.scores.chunks_exact(GROUP).zip(&mut self.group_maxima)
                {
                    *largest = max(simd, group);
                }
            },
        );
        self.group_maxima.iter().copied().fold(f32::NEG_INFINITY, f32::max)
    }

    /// Gumbel-max over the tokens that survive the pick's filters.
    fn draw(&mut self, best: f32, pick: &Pick) -> u32 {
        self.gather(pick.top_k as usize, best + HOPELESS * pick.temperature);
        self.candidates
            .iter_mut()
            .for_each(|(_, score)| *score = (*score - best) / pick.temperature);
        let nucleus = if pick.top_p < 1.0 {
            nucleus_floor(&mut self.candidates, pick.top_p)
        } else {
            f32::MIN
        };
        let floor = nucleus.max(pick.min_p.ln());
        let survivors = self.candidates.iter().filter(|&&(_, score)| score >= floor);
        let noisy = survivors.map(|&(token, score)| (token, score + gumbel(token, pick.random)));
        noisy.min_by(likeliest_first).map_or(0, |(token, _)| token)
    }

    fn logprobs(
        &mut self,
        simd: impl Simd,
        logits: &[f32],
        token: u32,
        count: usize,
    ) -> PickedLogprobs {
        self.load(logits);
        self.measure_groups(simd);
        let mut top = if count == 0 { Vec::new() } else { self.likeliest(count).to_vec() };
        let (max, sum) = exponentiate(simd, &mut self.scores);
        let logprob = |logit: f32| logit - max - sum.ln();
        top.iter_mut().for_each(|(_, logit)| *logit = logprob(*logit));
        PickedLogprobs { chosen: logprob(logits[token as usize]), top }
    }

    /// The `count` largest scores, in order.
    fn likeliest(&mut self, count: usize) -> &[(u32, f32)] {
        self.gather(count, f32::MIN);
        self.candidates.sort_unstable_by(likeliest_first);
        &self.candidates[..count.min(self.candidates.len())]
    }

    /// Lists the `top_k` largest scores and their equals (0 for all) that reach `floor`.
    fn gather(&mut self, top_k: usize, floor: f32) {
        // At least k tokens reach the k-th largest of the groups' maxima.
        self.candidates.clear();
        self.candidates.extend((0..).zip(self.group_maxima.iter().copied()));
        let floor = floor.max(kth_largest(&mut self.candidates, top_k));

        self.candidates.clear();
        let groups =
            (0..).step_by(GROUP).zip(self.scores.chunks_exact(GROUP)).zip(&self.group_maxima);
        for ((first, group), _) in groups.filter(|&(_, &largest)| largest >= floor) {
            self.candidates
                .extend((first..).zip(group.iter().copied()).filter(|&(_, x)| x >= floor));
        }
        let floor = kth_largest(&mut self.candidates, top_k);
        self.candidates.retain(|&(_, score)| score >= floor);
    }
}

/// The least finite number where there is no k-th.
fn kth_largest(scores: &mut [(u32, f32)], k: usize) -> f32 {
    if k == 0 || k > scores.len() {
        return f32::MIN;
    }
    scores.select_nth_unstable_by(k - 1, likeliest_first).1.1.max(f32::MIN)
}

/// The least score among the likeliest that hold `share` of the probability, found by halving.
fn nucleus_floor(mut scores: &mut [(u32, f32)], share: f32) -> f32 {
    let mass = |scores: &[(u32, f32)]| scores.iter().map(|(_, x)| f64::from(x.exp())).sum::<f64>();
    let mut missing = mass(scores) * f64::from(share);
    while scores.len() > 1 {
        let middle = scores.len() / 2;
        scores.select_nth_unstable_by(middle, likeliest_first);
        let (likelier, rest) = scores.split_at_mut(middle);
        let held = mass(likelier);
        (scores, missing) =
            if held >= missing { (likelier, missing) } else { (rest, missing - held) };
    }
    scores[0].1
}

/// Adding zero makes −0 equal to 0.
fn likeliest_first(a: &(u32, f32), b: &(u32, f32)) -> std::cmp::Ordering {
    (b.1 + 0.0).total_cmp(&(a.1 + 0.0)).then(a.0.cmp(&b.0))
}

/// The same noise as the GPU's, so that both executors draw the same token.
fn gumbel(token: u32, random: u64) -> f32 {
    let hash = pcg(pcg(token ^ random as u32) ^ (random >> 32) as u32);
    let uniform = ((hash >> 9) as f32 + 0.5) / (1 << 23) as f32;
    -(-uniform.ln()).ln()
}

fn pcg(value: u32) -> u32 {
    let state = value.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
    let word = ((state >> ((state >> 28) + 4)) ^ state).wrapping_mul(277_803_737);
    (word >> 22) ^ word
}
