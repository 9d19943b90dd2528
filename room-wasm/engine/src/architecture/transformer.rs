//! `llama` and `qwen3`: a pre-norm decoder with grouped-query attention, RoPE and SwiGLU. Qwen3
//! also normalizes each query and key head.
//!
//! ```text
//! x = token_embd[token]
//! each layer:  x += Attention(N(x));  x += Ffn(N(x))
//! logits = output · N(x)
//! ```

use std::ops::Range;

use super::{Architecture, Blueprint, Config};
use crate::graph::{Attention, Head, Op, Tensor};

pub fn describe(model: &mut Blueprint, config: &Config, x: Tensor, layers: Range<usize>) {
    for layer in layers {
        model.enter_layer(layer);
        attention(model, config, x);
        feed_forward(model, config, x, "ffn_norm");
    }
}

pub fn embedding_and_head(model: &mut Blueprint, config: &Config) {
    let shape = [config.vocabulary, config.width];
    let embedding = model.matrix("token_embd", shape);
    let norm = model.norm("output_norm", config.width);
    let weight = if config.tied_head { embedding } else { model.matrix("output", shape) };
    model.graph.embedding = Some(embedding);
    model.graph.head = Some(Head { norm, weight });
}

/// `x += attn_output · softmax(q Kᵀ / √d) V`, where `q, k, v = [attn_q; attn_k; attn_v] · N(x)`
///
/// In a hybrid `attn_q` also gives each head a gate, and the head's result is scaled by `σ(gate)`.
pub fn attention(model: &mut Blueprint, config: &Config, x: Tensor) {
    let &Config { architecture, width, heads, kv_heads, head_size, rope, .. } = config;
    let gated = architecture.is_hybrid();
    let (queries, keys) = (heads * head_size * if gated { 2 } else { 1 }, kv_heads * head_size);
    let norm = model.norm("attn_norm", width);
    let q = model.matrix("attn_q", [queries, width]);
    let k = model.matrix("attn_k", [keys, width]);
    let v = model.matrix("attn_v", [keys, width]);
    let qk_norm = (architecture != Architecture::Llama)
        .then(|| ["attn_q_norm", "attn_k_norm"].map(|name| model.norm(name, head_size)));
    let output = model.matrix("attn_output", [width, heads * head_size]);
    let qkv = model.tensor("qkv", queries + 2 * keys);
    let out = model.tensor("attended", heads * head_size);

    model.graph.ops.extend([
        Op::Project { x, norm, weights: vec![q, k, v], out: qkv },
        Op::Attend(Attention { qkv, heads, kv_heads, head_size, qk_norm, rope, gated, out }),
        Op::ProjectAdd { x: out, weight: output, onto: x },
    ]);
}

/// `x += ffn_down · (silu(ffn_gate · N(x)) ⊙ (ffn_up · N(x)))`
pub fn feed_forward(model: &mut Blueprint, config: &Config, x: Tensor, norm: &str) {
    let &Config { width, ffn_width, .. } = config;
    let norm = model.norm(norm, width);
    let gate = model.matrix("ffn_gate", [ffn_width, width]);
    let up = model.matrix("ffn_up", [ffn_width, width]);
    let down = model.matrix("ffn_down", [width, ffn_width]);
    let hidden = model.tensor("hidden", ffn_width);

    model.graph.ops.extend([
        Op::SwiGlu { x, norm, gate, up, out: hidden },
        Op::ProjectAdd { x: hidden, weight: down, onto: x },
    ]);
}
