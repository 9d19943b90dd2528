//! What a model computes, as a graph. Knows no file format and no executor.

mod blueprint;
mod transformer;

use std::ops::Range;

use pooled_protocol::problem::Problem;

pub use self::blueprint::{Blueprint, Slot, Weight};
use crate::files::refusal::unsupported;
use crate::graph::{MAX_HEAD_SIZE, Rope};
use crate::weight_type::BLOCK;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Architecture {
    Llama,
    Qwen3,
}

/// A model's hyperparameters.
#[derive(Debug, Clone, Copy)]
pub struct Config {
    pub architecture: Architecture,
    pub layers: usize,
    pub width: usize,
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
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::Llama, Self::Qwen3];

    /// GGUF and transformers agree on it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Llama => "llama",
            Self::Qwen3 => "qwen3",
        }
    }

    pub(crate) fn named(name: &str) -> Result<Self, Problem> {
        let known = Self::ALL.into_iter().find(|known| known.name() == name);
        known.ok_or_else(|| unsupported(format_args!("the architecture `{name}`")))
    }
}

impl Config {
    /// The graph of `layers`, with the embedding and the head if `ends`.
    pub fn describe(&self, layers: Range<usize>, ends: bool) -> Blueprint {
        match self.architecture {
            Architecture::Llama | Architecture::Qwen3 => transformer::describe(self, layers, ends),
        }
    }

    /// Holds the sizes to what the executors take, and far from any overflow.
    pub fn check(&self) -> Result<(), Problem> {
        // Each is a multiple of its step, up to its limit.
        let sizes = [
            ("a layer count", self.layers, 1, 1 << 10),
            ("a width", self.width, BLOCK, 1 << 16),
            ("a feed-forward width", self.ffn_width, BLOCK, 1 << 18),
            ("a KV head count", self.kv_heads, 1, 1 << 10),
            ("a head count", self.heads, self.kv_heads, 1 << 10),
            ("a head size", self.head_size, BLOCK, MAX_HEAD_SIZE),
            ("a rotary size", self.rope.size, 2, self.head_size),
            ("a vocabulary", self.vocabulary, 1, 1 << 22),
            ("a context length", self.max_context, 1, u32::MAX as usize),
        ];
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
