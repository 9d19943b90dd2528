//! How often a draft is right, given that those before it were.

use super::lookup::LONGEST;

/// Until measured: after an echo of 1, 2 to 3, 4 to 7 tokens and so on.
const ECHOES: [f32; LONGEST.ilog2() as usize + 1] = [0.15, 0.3, 0.55, 0.8, 0.92, 0.96, 0.98];
/// Likewise the draft layer's first guess, its second, and each later one.
const GUESSES: [f32; 3] = [0.75; 3];
/// The outcomes that an assumption is worth, and the most that are remembered.
const LEAST_WEIGHT: f32 = 8.0;
const MOST_WEIGHT: f32 = 32.0;
/// The passes in which the draft layer's record fades. Unlike an echo it is known only when paid
/// for, and at this rate the trials of a useless layer take under 2% of the time.
const FADING_PASSES: f32 = 1024.0;

pub struct Odds {
    echoes: [Rate; ECHOES.len()],
    guesses: [Rate; GUESSES.len()],
}

/// Where drafts come from.
#[derive(Clone, Copy)]
pub enum Source {
    /// Of this length, which each right draft adds to.
    Echo(usize),
    DraftLayer,
}

#[derive(Clone, Copy)]
struct Rate {
    right: f32,
    weight: f32,
}

impl Default for Odds {
    fn default() -> Self {
        let assume = |right| Rate { right, weight: LEAST_WEIGHT };
        Self { echoes: ECHOES.map(assume), guesses: GUESSES.map(assume) }
    }
}

impl Odds {
    /// The tokens that a pass with so many drafts gives on average.
    pub fn expected_tokens(&self, source: Source, drafts: usize) -> f32 {
        let rates = if let Source::Echo(_) = source { &self.echoes[..] } else { &self.guesses };
        let reach = |chance: &mut f32, draft| {
            *chance *= rates[source.class(draft)].right;
            Some(*chance)
        };
        1.0 + (0..drafts).scan(1.0, reach).sum::<f32>()
    }

    /// The answer went on with `picked`, whether or not the drafts were run.
    pub fn learn(&mut self, source: Source, drafts: &[u32], picked: &[u32]) {
        let rates =
            if let Source::Echo(_) = source { &mut self.echoes[..] } else { &mut self.guesses };
        for (index, (draft, token)) in drafts.iter().zip(picked).enumerate() {
            let Rate { right, weight } = &mut rates[source.class(index)];
            *weight = MOST_WEIGHT.min(*weight + 1.0);
            *right += (f32::from(draft == token) - *right) / *weight;
            if draft != token {
                break;
            }
        }
    }

    pub fn fade(&mut self) {
        for (rate, assumed) in self.guesses.iter_mut().zip(GUESSES) {
            rate.right += (assumed - rate.right) / FADING_PASSES;
        }
    }
}

impl Source {
    fn class(self, draft: usize) -> usize {
        match self {
            Self::Echo(length) => (length + draft).min(LONGEST).ilog2() as usize,
            Self::DraftLayer => draft.min(GUESSES.len() - 1),
        }
    }
}
