//! `qwen35` and `qwen35moe`: a decoder in which most layers mix tokens by the gated delta rule (Yang
//! et al., 2024, "Gated Delta Networks"), and the rest by gated attention (Qiu et al., 2025).
//!
//! ```text
//! x = token_embd[token]
//! each layer:  x += DeltaNet(N(x))  or  x += Attention(N(x))
//!              x += Ffn(N(x))       or  x += Experts(N(x))       in qwen35moe
//! logits = output · N(x)
//! ```
//!
//! Weights are used as stored. The converter has added the 1 that these models' norms were trained
//! with, turned `A_log` into `−exp(A_log)`, and ordered value heads so that they tile the key heads.

use std::ops::Range;

use super::transformer::{attention, feed_forward};
use super::{Blueprint, Config, Mixture, Recurrence};
use crate::graph::{DeltaNet, Draft, Experts, Op, Tensor};

const FFN_NORM: &str = "post_attention_norm";
/// The tokens that are guessed among. Low ids are the common tokens, and the head is most of what a
/// guess reads.
const DRAFT_VOCABULARY: usize = 1 << 16;

pub fn describe(model: &mut Blueprint, config: &Config, x: Tensor, layers: Range<usize>) {
    for layer in layers {
        model.enter_layer(layer);
        match &config.recurrence {
            Some(sizes) if sizes.layers[layer] => delta_net(model, config, sizes, x),
            _ => attention(model, config, x),
        }
        network(model, config, x);
    }
}

/// One more layer of attention, on `x = eh_proj · [enorm(token_embd[token]); hnorm(h)]`
pub fn draft_layer(model: &mut Blueprint, config: &Config) {
    let width = config.width;
    model.enter_layer(config.layers);
    let draft @ Draft { joined, x, .. } = Draft {
        token_norm: model.norm("nextn.enorm", width),
        hidden_norm: model.norm("nextn.hnorm", width),
        joined: model.tensor("joined", 2 * width),
        x: model.tensor("drafted", width),
        first_op: model.graph.ops.len(),
        norm: model.norm("nextn.shared_head_norm", width),
        vocabulary: config.vocabulary.min(DRAFT_VOCABULARY),
        on_return: false,
    };
    let weight = model.matrix("nextn.eh_proj", [width, 2 * width]);
    model.graph.ops.push(Op::ProjectAdd { x: joined, weight, onto: x });
    attention(model, config, x);
    network(model, config, x);
    model.graph.draft = Some(draft);
}

fn network(model: &mut Blueprint, config: &Config, x: Tensor) {
    match config.mixture {
        Some(sizes) => experts(model, config, sizes, x),
        None => feed_forward(model, config, x, FFN_NORM),
    }
}

/// `x += ssm_out · DeltaNet(p, z, β, α)`, where each of the four is a projection of `N(x)`
fn delta_net(model: &mut Blueprint, config: &Config, sizes: &Recurrence, x: Tensor) {
    let (width, &Recurrence { key_heads, value_heads, head_size, taps, .. }) =
        (config.width, sizes);
    let values = value_heads * head_size;
    let channels = 2 * key_heads * head_size + values;
    let norm = model.norm("attn_norm", width);
    let p = model.matrix("attn_qkv", [channels, width]);
    let z = model.matrix("attn_gate", [values, width]);
    let beta = model.matrix("ssm_beta", [value_heads, width]);
    let alpha = model.matrix("ssm_alpha", [value_heads, width]);
    let projected = model.tensor("projected", channels + values + 2 * value_heads);
    let out = model.tensor("recalled", values);
    let rule = DeltaNet {
        projected,
        key_heads,
        value_heads,
        head_size,
        taps,
        conv: model.vector("ssm_conv1d.weight", &[channels, taps]),
        a: model.vector("ssm_a", &[value_heads]),
        dt_bias: model.vector("ssm_dt.bias", &[value_heads]),
        norm: model.norm("ssm_norm", head_size),
        out,
    };
    let output = model.matrix("ssm_out", [width, values]);

    model.graph.ops.extend([
        Op::Project { x, norm, weights: vec![p, z, beta, alpha], out: projected },
        Op::DeltaNet(rule),
        Op::ProjectAdd { x: out, weight: output, onto: x },
    ]);
}

/// `x += Σ shareₑ · Ffnₑ(N(x)) + σ(ffn_gate_inp_shexp · N(x)) · Ffn_shared(N(x))`, over the experts
/// that `ffn_gate_inp · N(x)` ranks first
fn experts(model: &mut Blueprint, config: &Config, sizes: Mixture, x: Tensor) {
    let (&Config { width, ffn_width, .. }, Mixture { count, used, expert_width }) = (config, sizes);
    let experts = Experts {
        x,
        norm: model.norm(FFN_NORM, width),
        router: model.matrix("ffn_gate_inp", [count, width]),
        count,
        used,
        gate: model.matrix("ffn_gate_exps", [count, expert_width, width]),
        up: model.matrix("ffn_up_exps", [count, expert_width, width]),
        down: model.matrix("ffn_down_exps", [count, width, expert_width]),
        shared_router: model.vector("ffn_gate_inp_shexp.weight", &[width]),
        shared: [
            model.matrix("ffn_gate_shexp", [ffn_width, width]),
            model.matrix("ffn_up_shexp", [ffn_width, width]),
            model.matrix("ffn_down_shexp", [width, ffn_width]),
        ],
    };
    model.graph.ops.push(Op::Experts(experts));
}
