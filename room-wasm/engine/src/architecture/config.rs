//! A model's hyperparameters, and the sizes that can be run.

use pooled_protocol::problem::Problem;

use super::Architecture;
use crate::files::refusal::unsupported;
use crate::graph::{MAX_EXPERTS, MAX_HEAD_SIZE, MAX_STATE_SIZE, MAX_TAPS, MAX_USED_EXPERTS, Rope};
use crate::weight_type::BLOCK;

pub const MAX_LAYERS: usize = 1 << 10;

#[derive(Debug, Clone)]
pub struct Config {
    pub architecture: Architecture,
    /// Without any draft layer.
    pub layers: usize,
    pub width: usize,
    /// In a mixture, the shared expert's.
    pub ffn_width: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head_size: usize,
    pub rope: Rope,
    pub epsilon: f32,
    pub vocabulary: usize,
    /// The embedding is also the output head.
    pub tied_head: bool,
    pub max_context: usize,
    pub recurrence: Option<Recurrence>,
    pub mixture: Option<Mixture>,
    /// A draft layer that can be run follows the others.
    pub draft: bool,
}

/// A hybrid's DeltaNet layers.
#[derive(Debug, Clone)]
pub struct Recurrence {
    /// Whether each layer is one.
    pub layers: Vec<bool>,
    pub key_heads: usize,
    pub value_heads: usize,
    pub head_size: usize,
    pub taps: usize,
}

#[derive(Debug, Clone, Copy)]
pub struct Mixture {
    pub count: usize,
    pub used: usize,
    pub expert_width: usize,
}

impl Recurrence {
    /// [`Self::layers`] where each `interval` of them ends in attention.
    pub fn pattern(layers: usize, interval: usize) -> Vec<bool> {
        (1..=layers.min(MAX_LAYERS)).map(|number| !number.is_multiple_of(interval)).collect()
    }
}

impl Config {
    /// Holds the sizes to what the executors take, and far from any overflow.
    pub fn check(&self) -> Result<(), Problem> {
        // Each is a multiple of its step, up to its limit.
        let mut sizes = vec![
            ("a layer count", self.layers, 1, MAX_LAYERS),
            ("a width", self.width, BLOCK, 1 << 16),
            ("a feed-forward width", self.ffn_width, BLOCK, 1 << 18),
            ("a KV head count", self.kv_heads, 1, 1 << 10),
            ("a head count", self.heads, self.kv_heads, 1 << 10),
            ("a head size", self.head_size, BLOCK, MAX_HEAD_SIZE),
            ("a rotary size", self.rope.size, 2, self.head_size),
            ("a vocabulary", self.vocabulary, 1, 1 << 22),
            ("a context length", self.max_context, 1, u32::MAX as usize),
        ];
        if let Some(Recurrence { key_heads, value_heads, head_size, taps, .. }) = self.recurrence {
            sizes.extend([
                ("a DeltaNet key head count", key_heads, 1, 1 << 8),
                ("a DeltaNet value head count", value_heads, key_heads, 1 << 8),
                ("a DeltaNet head size", head_size, BLOCK, MAX_STATE_SIZE),
                ("a convolution history", taps.saturating_sub(1), 1, MAX_TAPS - 1),
            ]);
        }
        if let Some(Mixture { count, used, expert_width }) = self.mixture {
            sizes.extend([
                ("an expert count", count, 1, MAX_EXPERTS),
                ("a count of used experts", used, 1, count.min(MAX_USED_EXPERTS)),
                ("an expert width", expert_width, BLOCK, 1 << 14),
            ]);
        }
        for (name, size, step, most) in sizes {
            if size == 0 || size > most || !size.is_multiple_of(step) {
                let rule = format!("a multiple of {step} up to {most}");
                return Err(unsupported(format_args!("{name} of {size} (not {rule})")));
            }
        }
        for (name, value) in [("a RoPE base", self.rope.base), ("a norm epsilon", self.epsilon)] {
            if !(value.is_finite() && value > 0.0) {
                return Err(unsupported(format_args!("{name} of {value}")));
            }
        }
        Ok(())
    }
}
