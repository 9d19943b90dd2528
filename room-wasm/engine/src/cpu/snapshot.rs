//! Reads the caches and the recurrent state out of their layouts.

use super::CpuExecutor;
use super::delta_net::STRIP;
use crate::graph::DeltaNet;
use crate::snapshot::{RecurrentState, Snapshot};

impl CpuExecutor {
    /// The caches hold `positions`.
    pub(crate) fn snapshot(&self, positions: usize) -> Snapshot {
        assert_eq!(self.forward.state.pending, 0, "the last step had no drafts");
        let mut live = &*self.forward.state.live;
        let mut take = |length| live.split_off(..length).expect("every DeltaNet has its state");
        let states = self.graph.delta_nets().map(|op| RecurrentState {
            history: take(op.history_len()).into(),
            matrices: without_strips(op, take(op.matrices_len())),
        });
        let caches = self.forward.caches.iter().map(|cache| cache.read(positions));
        Snapshot { caches: caches.collect(), states: states.collect() }
    }
}

fn without_strips(&DeltaNet { head_size: size, .. }: &DeltaNet, matrices: &[f32]) -> Vec<f32> {
    let value = |n: usize| {
        let (head, key, column) = (n / size / size, n / size % size, n % size);
        matrices[head * size * size + (column / STRIP * size + key) * STRIP + column % STRIP]
    };
    (0..matrices.len()).map(value).collect()
}
