//! Writes caches and recurrent state in the layouts of `heads.wgsl` and `delta_net.wgsl`.

use half::f16;

use super::Gpu;
use super::plan::Buffers;
use crate::graph::{DeltaNet, Graph};
use crate::snapshot::{RecurrentState, Snapshot};

/// The numbers in a piece of a head, and the positions whose keys are interleaved.
const EIGHT: usize = 8;

pub fn write(gpu: &Gpu, graph: &Graph, buffers: &Buffers, snapshot: &Snapshot) {
    let mut parts = buffers.attentions.caches();
    for (op, [keys, values]) in graph.attentions().zip(&snapshot.caches) {
        let (width, mut first) = (op.kv_heads * op.head_size, 0);
        while first < width {
            let [(to_keys, bytes), (to_values, _)] =
                [(); 2].map(|()| parts.next().expect("the parts cover every head"));
            let own = first..first + bytes / size_of::<f16>();
            let [keys, values] = [keys, values]
                .map(|all| all.chunks(width).map(|row| &row[own.clone()]).collect::<Vec<_>>());
            gpu.write(to_keys, 0, &interleaved(&keys));
            gpu.write(to_values, 0, &values.concat());
            first = own.end;
        }
    }
    let states = graph.delta_nets().zip(&snapshot.states);
    for ((op, state), buffer) in states.zip(buffers.states.buffers()) {
        gpu.write(buffer, 0, &by_heads(op, state));
    }
}

fn interleaved(keys: &[&[f16]]) -> Vec<f16> {
    let mut out = Vec::new();
    for group in keys.chunks(EIGHT) {
        for piece in (0..group[0].len()).step_by(EIGHT) {
            group.iter().for_each(|key| out.extend(&key[piece..][..EIGHT]));
            out.resize(out.len().next_multiple_of(EIGHT * EIGHT), f16::ZERO);
        }
    }
    out
}

/// Each value head's matrix, then the history of its `q`, `k` and `v`.
fn by_heads(op: &DeltaNet, RecurrentState { history, matrices }: &RecurrentState) -> Vec<f32> {
    let (&DeltaNet { key_heads, head_size: size, .. }, mut out) = (op, Vec::new());
    for (head, matrix) in matrices.chunks(size * size).enumerate() {
        out.extend(matrix);
        for part in [head % key_heads, key_heads + head % key_heads, 2 * key_heads + head] {
            history.chunks(op.channels()).for_each(|row| out.extend(&row[part * size..][..size]));
        }
    }
    out
}
