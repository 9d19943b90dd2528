//! Carries a sequence from the CPU executor to the GPU executor, for checks at depths that a
//! software adapter would take hours to reach.

use half::f16;

/// In layouts that belong to neither executor.
pub struct Snapshot {
    /// Each attention's keys and values, both `[position, KV head, dimension]`.
    pub caches: Vec<[Vec<f16>; 2]>,
    pub states: Vec<RecurrentState>,
}

pub struct RecurrentState {
    /// `[taps − 1, channels]`, the oldest row first.
    pub history: Vec<f32>,
    /// `[value head, key, value]`
    pub matrices: Vec<f32>,
}
