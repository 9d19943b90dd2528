//! Runs a stage: a range of a model's layers with its caches. Knows no text and no network.

pub mod graph;
mod weight_type;
