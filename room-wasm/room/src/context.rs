//! How many tokens of context a room gets.

use pooled_protocol::catalogue::ContextRule;
use pooled_protocol::limits::{CONTEXT_STEP, DEFAULT_CONTEXT, MIN_CONTEXT};

/// The contexts to try, best first. `trained` is the maximum in the model's file.
pub fn candidates(asked: Option<u32>, rule: Option<ContextRule>, trained: u32) -> Vec<u32> {
    let rule = rule.unwrap_or(ContextRule { default: DEFAULT_CONTEXT, fallback: None, most: None });
    let most = rule.most.map_or(trained, |most| most.min(trained));
    let wishes = match asked {
        Some(asked) => vec![rounded(asked)],
        None => [rule.default].into_iter().chain(rule.fallback).collect(),
    };
    wishes.into_iter().map(|wish| wish.min(most)).collect()
}

fn rounded(asked: u32) -> u32 {
    (asked.saturating_add(CONTEXT_STEP / 2) / CONTEXT_STEP * CONTEXT_STEP).max(MIN_CONTEXT)
}
