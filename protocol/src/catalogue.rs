//! The models that have a short name.

use crate::model::{Preset, SamplingDefaults};
use crate::options::Quant;

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub id: &'static str,
    pub title: &'static str,
    /// On huggingface.co.
    pub repo: &'static str,
    pub file: &'static str,
    /// A commit. Without one, or where the hub does not know it, the main branch serves.
    pub revision: Option<&'static str>,
    pub bytes: u64,
    /// The type of most of a GGUF file's matrices. `None` for safetensors, where `quant` decides.
    pub stored_as: Option<Quant>,
    pub context: ContextRule,
    pub sampling: SamplingDefaults,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ContextRule {
    pub default: u32,
    /// Taken when memory is short for the default.
    pub fallback: Option<u32>,
    /// `None` leaves it to the file.
    pub most: Option<u32>,
}

pub const DEFAULT_MODEL: &str = "qwen3-1.7b";

pub fn find(id: &str) -> Option<&'static Entry> {
    CATALOGUE.iter().find(|entry| entry.id.eq_ignore_ascii_case(id))
}

const QWEN3: SamplingDefaults = SamplingDefaults {
    plain: Preset { temperature: 0.7, top_p: 0.8, top_k: 20, chat_presence_penalty: 1.5 },
    thinking: Preset { temperature: 0.6, top_p: 0.95, top_k: 20, chat_presence_penalty: 1.5 },
};
const QWEN3_8: SamplingDefaults = SamplingDefaults {
    thinking: Preset { temperature: 1.0, top_p: 0.95, top_k: 20, chat_presence_penalty: 0.0 },
    ..QWEN3
};
const QWEN3_6: SamplingDefaults = SamplingDefaults {
    thinking: Preset { temperature: 1.0, top_p: 0.95, top_k: 20, chat_presence_penalty: 1.5 },
    ..QWEN3
};
const SMOLLM2_PRESET: Preset =
    Preset { temperature: 0.2, top_p: 0.9, top_k: 0, chat_presence_penalty: 0.0 };
const SMOLLM2: SamplingDefaults =
    SamplingDefaults { plain: SMOLLM2_PRESET, thinking: SMOLLM2_PRESET };

const QWEN3_CONTEXT: ContextRule = ContextRule { default: 16_384, fallback: None, most: None };
const SMOLLM2_CONTEXT: ContextRule = ContextRule { default: 8_192, fallback: None, most: None };

/// Smallest first.
pub const CATALOGUE: &[Entry] = &[
    Entry {
        id: "smollm2-135m",
        title: "SmolLM2 135M",
        repo: "HuggingFaceTB/SmolLM2-135M-Instruct",
        file: "model.safetensors",
        revision: Some("12fd25f77366fa6b3b4b768ec3050bf629380bac"),
        bytes: 269_060_552,
        stored_as: None,
        context: SMOLLM2_CONTEXT,
        sampling: SMOLLM2,
    },
    Entry {
        id: "qwen3-0.6b",
        title: "Qwen3 0.6B",
        repo: "Qwen/Qwen3-0.6B-GGUF",
        file: "Qwen3-0.6B-Q8_0.gguf",
        revision: None,
        bytes: 639_446_688,
        stored_as: Some(Quant::Q8_0),
        context: QWEN3_CONTEXT,
        sampling: QWEN3,
    },
    Entry {
        id: "smollm2-360m",
        title: "SmolLM2 360M",
        repo: "HuggingFaceTB/SmolLM2-360M-Instruct",
        file: "model.safetensors",
        revision: Some("a10cc1512eabd3dde888204e902eca88bddb4951"),
        bytes: 723_674_912,
        stored_as: None,
        context: SMOLLM2_CONTEXT,
        sampling: SMOLLM2,
    },
    Entry {
        id: "qwen3-1.7b",
        title: "Qwen3 1.7B",
        repo: "Qwen/Qwen3-1.7B-GGUF",
        file: "Qwen3-1.7B-Q8_0.gguf",
        revision: Some("90862c4b9d2787eaed51d12237eafdfe7c5f6077"),
        bytes: 1_834_426_016,
        stored_as: Some(Quant::Q8_0),
        context: ContextRule { default: 16_384, fallback: Some(8_192), most: Some(16_384) },
        sampling: QWEN3,
    },
    Entry {
        id: "qwen3-4b",
        title: "Qwen3 4B",
        repo: "Qwen/Qwen3-4B-GGUF",
        file: "Qwen3-4B-Q8_0.gguf",
        revision: None,
        bytes: 4_280_404_704,
        stored_as: Some(Quant::Q8_0),
        context: QWEN3_CONTEXT,
        sampling: QWEN3,
    },
    Entry {
        id: "qwen3.8-27b",
        title: "Qwen3.8 27B",
        repo: "unsloth/Qwen3.8-27B-GGUF",
        file: "Qwen3.8-27B-Q4_0.gguf",
        revision: Some("4ca720788d1e01f1bff70c033e0d0028fd02e502"),
        bytes: 16_056_478_688,
        stored_as: Some(Quant::Q4_0),
        context: ContextRule { default: 16_384, fallback: None, most: Some(32_768) },
        sampling: QWEN3_8,
    },
    Entry {
        id: "qwen3.6-35b-moe",
        title: "Qwen3.6 35B MoE",
        repo: "bartowski/Qwen_Qwen3.6-35B-A3B-GGUF",
        file: "Qwen_Qwen3.6-35B-A3B-Q4_0.gguf",
        revision: Some("5c2410d71524f4f72b023ce8daf7a80528226d5f"),
        bytes: 20_836_243_072,
        stored_as: Some(Quant::Q4_0),
        context: ContextRule { default: 32_768, fallback: None, most: Some(65_536) },
        sampling: QWEN3_6,
    },
];
