//! Newer converters store matrices that take the same input as one tensor.

use std::collections::BTreeMap;

use super::{Blueprint, Slot, Weight};

/// Each stack, and its parts in order. Experts' matrices are stacked within each expert.
const STACKS: [(&str, &[&str]); 4] = [
    ("attn_qkv", &["attn_q", "attn_k", "attn_v"]),
    ("attn_qkv_gate", &["attn_qkv", "attn_gate"]),
    ("ssm_beta_alpha", &["ssm_beta", "ssm_alpha"]),
    ("ffn_gate_up_exps", &["ffn_gate_exps", "ffn_up_exps"]),
];

impl Blueprint {
    /// Replaces the weights that `stored` has in a stack by that stack. The graph stays as it is.
    pub fn stack_as_in<T>(&mut self, stored: &BTreeMap<String, T>) {
        let mut index = 0;
        while index < self.weights.len() {
            for (stack, parts) in STACKS {
                let run = index..index + parts.len();
                let Some(weights) = self.weights.get(run.clone()) else { continue };
                if !weights.iter().map(Weight::part).eq(parts.iter().copied()) {
                    continue;
                }
                let name = weights[0].name.replace(parts[0], stack);
                if stored.contains_key(&name) {
                    let stack = stacked(name, weights);
                    self.weights.splice(run, [stack]);
                }
            }
            index += 1;
        }
    }
}

fn stacked(name: String, parts: &[Weight]) -> Weight {
    let mut dimensions = parts[0].dimensions().to_vec();
    let height = dimensions.len() - 2;
    let turn = |part: &Weight| (part.turns()[0].0, part.dimensions()[height]);
    let turns: Vec<_> = parts.iter().map(turn).collect();
    dimensions[height] = turns.iter().map(|(_, rows)| rows).sum();
    Weight::new(name, &dimensions, Slot::Stack(turns))
}
