//! The pass: one batch of tokens on its way through a model's stages.
//!
//! A pass enters the stage that holds the embedding, goes from stage to stage in layer order, and
//! returns to the first for the output head. One device is a ring of one.

use half::f16;
use half::slice::HalfFloatSliceExt;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;

/// Page `p` of a cache is the positions from `p * PAGE` on.
pub const PAGE: u32 = 256;

/// The most guessed tokens that one pass checks.
pub const MAX_DRAFTS: usize = 15;

/// Runs a range of a model's layers.
pub trait Stage {
    /// The most rows that one pass may carry.
    fn max_rows(&self) -> u32;

    /// How many pages it can keep aside from the sequence that it runs.
    fn slots(&self) -> u32 {
        0
    }

    /// How many copies of its recurrent state it can keep. `None` where the model has no such state.
    fn checkpoints(&self) -> Option<u32> {
        None
    }

    /// Whether it holds the model's draft layer.
    fn can_draft(&self) -> bool {
        false
    }

    /// Waits until it can run passes, which a ring cannot after one has failed with `DeviceLost`.
    /// Returns whether its caches, and the figures above, are new since the last call.
    async fn mend(&mut self) -> Result<bool, Problem> {
        Ok(false)
    }

    async fn run(&mut self, pass: Pass) -> Result<Outcome, Problem>;

    /// The draft layer's guess for each pick, if it has that layer. No later pass gives another
    /// result for it.
    async fn draft(&mut self, _: Drafting) -> Result<Vec<u32>, Problem> {
        Ok(Vec::new())
    }
}

/// Asks what is likely to follow `token`, which the next pass will read at `pos`.
#[derive(Debug, Clone, PartialEq)]
pub struct Drafting {
    /// Where the cache ends without the last pass's rejected drafts.
    pub pos: u32,
    pub token: u32,
    /// At most [`MAX_DRAFTS`]. Each guess is read before the next is picked. With the random
    /// numbers of the picks that will check them, the guesses lean the same way.
    pub picks: Vec<Pick>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    /// The first row's position. The stage's cache must reach exactly here once `ops` are applied.
    pub pos: u32,
    /// They ride with the pass so that nothing can overtake them.
    pub ops: Vec<CacheOp>,
    pub rows: Rows,
    /// What the output head makes of the last rows.
    pub want: Want,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum CacheOp {
    /// Forgets this position and all after it. Recurrent state can forget only the last pass's
    /// drafts, before any `Checkpoint`. Once the cache is otherwise cut or restored beneath it, rows
    /// go only to position 0 or after a `Rewind`.
    RollBack(u32),
    /// Keeps a copy of a page, as far as it is filled.
    Save { page: u32, slot: u32 },
    /// Puts a copy back where it was. The cache must reach the page, and then ends as the copy does.
    /// The pages after it can still be saved in the same pass.
    Restore { page: u32, slot: u32 },
    /// Keeps a copy of the recurrent state, with its position, as the checkpoint of this index.
    Checkpoint(u32),
    /// Puts a checkpoint's state back. The cache must reach its position, and then ends there.
    Rewind(u32),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Rows {
    Tokens(Vec<u32>),
    /// `[count, width]` of the residual stream as it enters `layer`. The head counts as the layer
    /// after the last.
    Activations {
        layer: u32,
        count: u32,
        values: Values,
    },
}

/// Little-endian numbers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Values {
    F16(#[serde(with = "serde_bytes")] Vec<u8>),
    F32(#[serde(with = "serde_bytes")] Vec<u8>),
}

/// The precision of activations between stages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wire {
    #[default]
    F16,
    F32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Want {
    /// Only the caches are filled.
    Nothing,
    /// A token to follow each of the last rows. All but the first of those rows are drafts.
    Tokens {
        picks: Vec<Pick>,
        /// The next pass is likely to be the one picked token, so a stage may start on it.
        ahead: bool,
    },
    /// The whole vocabulary's logits, to compare with a reference.
    Logits,
    /// The last `count` rows, for a head on another device. The last `drafts` of them are drafts.
    Rows { count: u32, drafts: u32 },
}

/// How to choose the next token. The steps follow the order of the fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pick {
    /// Asks for the model's own log-probabilities, before every step below: the chosen token's and
    /// this many of the likeliest.
    pub logprobs: Option<u8>,
    /// At most one for each token.
    pub nudges: Vec<Nudge>,
    /// Ids from here on pad the vocabulary and are never chosen.
    pub vocabulary: u32,
    /// Token `t` is allowed where bit `t % 32` of word `t / 32` is set.
    pub mask: Option<Vec<u32>>,
    /// 0 takes the largest logit, the lowest id of equals.
    pub temperature: f32,
    /// Keeps the k largest logits and their equals; 0 keeps all.
    pub top_k: u32,
    /// Of those, keeps the likeliest that hold this share of their probability, and their equals.
    pub top_p: f32,
    /// Drops tokens under this fraction of the likeliest's probability.
    pub min_p: f32,
    /// The only source of chance: the same pick of the same logits gives the same token.
    pub random: u64,
}

/// A change to one token's logit `x`: add `bias`; divide by `repeat` if the sum is positive, else
/// multiply; subtract `penalty`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Nudge {
    pub token: u32,
    pub bias: f32,
    pub repeat: f32,
    pub penalty: f32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    /// For the next stage of the ring.
    Forward(Pass),
    /// Every layer has run, and nothing was wanted.
    Cached,
    Tokens(Vec<Picked>),
    Logits(Vec<f32>),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Picked {
    pub token: u32,
    pub logprobs: Option<PickedLogprobs>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PickedLogprobs {
    pub chosen: f32,
    /// The likeliest first, the lowest id of equals.
    pub top: Vec<(u32, f32)>,
}

impl Rows {
    pub fn count(&self) -> u32 {
        match self {
            Self::Tokens(tokens) => tokens.len() as u32,
            Self::Activations { count, .. } => *count,
        }
    }
}

impl Want {
    pub fn token(pick: Pick) -> Self {
        Self::Tokens { picks: vec![pick], ahead: false }
    }

    pub fn picks(&self) -> &[Pick] {
        if let Self::Tokens { picks, .. } = self { picks } else { &[] }
    }

    /// How many of the pass's last rows the head needs.
    pub fn rows(&self) -> u32 {
        if let Self::Rows { count, .. } = *self { count } else { 1 + self.drafts() as u32 }
    }

    /// How many of the pass's last rows are guesses, which the next pass may roll back.
    pub fn drafts(&self) -> usize {
        match *self {
            Self::Rows { drafts, .. } => drafts as usize,
            _ => self.picks().len().saturating_sub(1),
        }
    }
}

impl Pick {
    pub fn greedy(vocabulary: u32) -> Self {
        Self {
            logprobs: None,
            nudges: Vec::new(),
            vocabulary,
            mask: None,
            temperature: 0.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            random: 0,
        }
    }
}

impl Values {
    /// Goes as f32 whatever `wire` says when a value is beyond f16's range.
    pub fn pack(values: &[f32], wire: Wire) -> Self {
        if wire == Wire::F32 || values.iter().any(|x| x.abs() > f16::MAX.to_f32()) {
            return Self::F32(values.iter().flat_map(|x| x.to_le_bytes()).collect());
        }
        let mut halves = vec![f16::ZERO; values.len()];
        halves.convert_from_f32_slice(values);
        Self::F16(halves.iter().flat_map(|x| x.to_le_bytes()).collect())
    }

    pub fn unpack(&self) -> Vec<f32> {
        match self {
            Self::F16(bytes) => {
                bytes.as_chunks().0.iter().map(|&x| f16::from_le_bytes(x).to_f32()).collect()
            }
            Self::F32(bytes) => {
                bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x)).collect()
            }
        }
    }
}
