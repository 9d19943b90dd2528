//! What a model computes, as a graph. Knows no file format and no executor.

mod blueprint;
mod config;
mod qwen35;
mod stacks;
mod transformer;

use std::ops::Range;

use pooled_protocol::problem::Problem;

pub use self::blueprint::{Blueprint, Slot, Weight, layer_of};
pub use self::config::{Config, Mixture, Recurrence};
use crate::files::refusal::unsupported;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Architecture {
    Llama,
    Qwen3,
    Qwen35,
    Qwen35Moe,
}

impl Architecture {
    pub const ALL: [Self; 4] = [Self::Llama, Self::Qwen3, Self::Qwen35, Self::Qwen35Moe];

    /// GGUF's. For all but the hybrids it is also that of transformers.
    pub fn name(self) -> &'static str {
        match self {
            Self::Llama => "llama",
            Self::Qwen3 => "qwen3",
            Self::Qwen35 => "qwen35",
            Self::Qwen35Moe => "qwen35moe",
        }
    }

    /// It has DeltaNet layers among those of attention.
    pub fn is_hybrid(self) -> bool {
        matches!(self, Self::Qwen35 | Self::Qwen35Moe)
    }

    pub(crate) fn named(name: &str) -> Result<Self, Problem> {
        let known = Self::ALL.into_iter().find(|known| known.name() == name);
        known.ok_or_else(|| unsupported(format_args!("the architecture `{name}`")))
    }
}

impl Config {
    /// The graph of `layers`, with the embedding and the head if `ends`.
    pub fn describe(&self, layers: Range<usize>, ends: bool) -> Blueprint {
        let mut model = Blueprint::new(self.epsilon);
        let x = model.residual_stream(self.width);
        if ends {
            transformer::embedding_and_head(&mut model, self);
        }
        let describe = match self.architecture {
            Architecture::Llama | Architecture::Qwen3 => transformer::describe,
            Architecture::Qwen35 | Architecture::Qwen35Moe => qwen35::describe,
        };
        describe(&mut model, self, x, layers);
        model
    }

    /// Adds the draft layer, if there is one, to a graph that has both ends.
    pub fn describe_draft(&self, model: &mut Blueprint) {
        if self.draft {
            qwen35::draft_layer(model, self);
        }
    }
}
