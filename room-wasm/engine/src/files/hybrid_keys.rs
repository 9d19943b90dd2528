//! The GGUF keys of DeltaNet layers, experts and draft layers.

use std::ops::Range;

use pooled_protocol::problem::Problem;

use super::gguf::{Keys, count, list};
use super::refusal::damaged;
use crate::architecture::{Architecture, Mixture, Recurrence};

/// What llama.cpp takes where a file says nothing.
const ATTENTION_INTERVAL: usize = 4;

impl Keys<'_> {
    /// The numbers of the draft layers, which follow all others.
    pub(super) fn draft_layers(
        &mut self,
        architecture: Architecture,
    ) -> Result<Range<usize>, Problem> {
        let key = |key| format!("{}.{key}", architecture.name());
        let blocks = self.required(&key("block_count"), count)?;
        let drafts = self.optional(&key("nextn_predict_layers"), count)?.unwrap_or(0);
        Ok(blocks.saturating_sub(drafts)..blocks)
    }

    pub(super) fn recurrence(
        &mut self,
        architecture: Architecture,
        layers: usize,
    ) -> Result<Option<Recurrence>, Problem> {
        if !architecture.is_hybrid() {
            return Ok(None);
        }
        let key = |key| format!("{}.{key}", architecture.name());
        let listed = key("attention.recurrent_layers");
        let flags = |value| list(value, |flag| flag.as_bool().or_else(|| Some(count(flag)? != 0)));
        let layers = match self.optional(&listed, flags)? {
            Some(flags) if flags.len() >= layers => flags,
            Some(flags) => {
                let fault = format!("lists {} of its {layers} layers in `{listed}`", flags.len());
                return Err(damaged(self.file, fault));
            }
            None => {
                let interval = self.optional(&key("full_attention_interval"), count)?;
                Recurrence::pattern(layers, interval.unwrap_or(ATTENTION_INTERVAL))
            }
        };
        // The names are Mamba's. `ssm.inner_size` adds nothing that the tensors' shapes do not say.
        Ok(Some(Recurrence {
            layers,
            key_heads: self.required(&key("ssm.group_count"), count)?,
            value_heads: self.required(&key("ssm.time_step_rank"), count)?,
            head_size: self.required(&key("ssm.state_size"), count)?,
            taps: self.required(&key("ssm.conv_kernel"), count)?,
        }))
    }

    /// The width of the network that every token takes, and the experts beside it.
    pub(super) fn feed_forward(
        &mut self,
        architecture: Architecture,
    ) -> Result<(usize, Option<Mixture>), Problem> {
        let mut size = |key| self.required(&format!("{}.{key}", architecture.name()), count);
        if architecture != Architecture::Qwen35Moe {
            return Ok((size("feed_forward_length")?, None));
        }
        let mixture = Mixture {
            count: size("expert_count")?,
            used: size("expert_used_count")?,
            expert_width: size("expert_feed_forward_length")?,
        };
        Ok((size("expert_shared_feed_forward_length")?, Some(mixture)))
    }
}
