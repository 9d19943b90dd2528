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

/// What every layer works in, each `[rows, …]`.
#[derive(Clone, Copy)]
struct Tensors {
    /// The residual stream.
    x: Tensor,
    qkv: Tensor,
    attended: Tensor,
    hidden: Tensor,
}

pub fn describe(config: &Config, layers: Range<usize>, ends: bool) -> Blueprint {
    let mut model = Blueprint::new(config.epsilon);
    let tensors = Tensors {
        x: model.residual_stream(config.width),
        qkv: model.tensor((config.heads + 2 * config.kv_heads) * config.head_size),
        attended: model.tensor(config.heads * config.head_size),
        hidden: model.tensor(config.ffn_width),
    };
    if ends {
        embedding_and_head(&mut model, config);
    }
    for layer in layers {
        model.enter_layer(layer);
        attention(&mut model, config, tensors);
        feed_forward(&mut model, config, tensors);
    }
    model
}

fn embedding_and_head(model: &mut Blueprint, config: &Config) {
    let shape = [config.vocabulary, config.width];
    let embedding = model.matrix("token_embd", shape);
    let norm = model.norm("output_norm", config.width);
    let weight = if config.tied_head { embedding } else { model.matrix("output", shape) };
    model.graph.embedding = Some(embedding);
    model.graph.head = Some(Head { norm, weight });
}

/// `x += attn_output · softmax(q Kᵀ / √d) V`, where `q, k, v = [attn_q; attn_k; attn_v] · N(x)`
fn attention(model: &mut Blueprint, config: &Config, Tensors { x, qkv, attended, .. }: Tensors) {
    let &Config { width, heads, kv_heads, head_size, rope, .. } = config;
    let norm = model.norm("attn_norm", width);
    let q = model.matrix("attn_q", [heads * head_size, width]);
    let k = model.matrix("attn_k", [kv_heads * head_size, width]);
    let v = model.matrix("attn_v", [kv_heads * head_size, width]);
    let qk_norm = (config.architecture == Architecture::Qwen3)
        .then(|| ["attn_q_norm", "attn_k_norm"].map(|name| model.norm(name, head_size)));
    let output = model.matrix("attn_output", [width, heads * head_size]);

    model.graph.ops.extend([
        Op::Project { x, norm, weights: vec![q, k, v], out: qkv },
        Op::Attend(Attention {
            qkv,
            heads,
            kv_heads,
            head_size,
            qk_norm,
            rope,
            gated: false,
            out: attended,
        }),
        Op::ProjectAdd { x: attended, weight: output, onto: x },
    ]);
}

/// `x += ffn_down · (silu(ffn_gate · N(x)) ⊙ (ffn_up · N(x)))`
fn feed_forward(model: &mut Blueprint, config: &Config, Tensors { x, hidden, .. }: Tensors) {
    let &Config { width, ffn_width, .. } = config;
    let norm = model.norm("ffn_norm", width);
    let gate = model.matrix("ffn_gate", [ffn_width, width]);
    let up = model.matrix("ffn_up", [ffn_width, width]);
    let down = model.matrix("ffn_down", [width, ffn_width]);

    model.graph.ops.extend([
        Op::SwiGlu { x, norm, gate, up, out: hidden },
        Op::ProjectAdd { x: hidden, weight: down, onto: x },
    ]);
}
