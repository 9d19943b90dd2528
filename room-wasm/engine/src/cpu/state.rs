//! A graph's recurrent state, checkpoints of it, and the drafts that it has not yet taken in.
//!
//! State goes only as far as the rows before a step's drafts. What the drafts would add waits in a
//! journal, so to reject one is to forget it, and nothing is ever copied to be put back.

use std::ops::Range;

use pooled_protocol::pass::MAX_DRAFTS;
use pooled_protocol::problem::Problem;

use super::buffer::Buffer;
use super::team::Team;
use crate::graph::{DeltaNet, Graph};

pub struct State {
    /// One DeltaNet's after another, and then the draft layer's `h`.
    pub live: Buffer<f32>,
    /// For each of those, `MAX_DRAFTS` rows: a DeltaNet's input, or `h`.
    journal: Buffer<f32>,
    /// Where each lies in `live` and in `journal`.
    places: Vec<[Range<usize>; 2]>,
    /// The journal's rows that are not rejected.
    pub pending: usize,
    checkpoints: Vec<Buffer<f32>>,
}

impl State {
    pub fn new(graph: &Graph, team: &Team) -> Result<Self, Problem> {
        let own = |op: &DeltaNet| team.share(op.value_heads).len() * op.head_size.pow(2);
        let elsewhere: u64 =
            graph.delta_nets().map(|op| (op.matrices_len() - own(op)) as u64).sum();
        let zeroed = |length| Buffer::zeroed(&[usize::try_from(length).unwrap_or(usize::MAX)]);
        let live = zeroed(graph.state_bytes() / 4 - elsewhere)?;
        let journal = zeroed(graph.journal_bytes() / 4)?;
        let nets = graph.delta_nets().map(|op| (op.history_len() + own(op), op.projected_width()));
        let hidden = graph.draft.map(|draft| graph.tensors[draft.x.0]).map(|width| (width, width));
        let places = nets.chain(hidden).scan([0, 0], |ends, (length, row)| {
            let starts = *ends;
            *ends = [starts[0] + length, starts[1] + MAX_DRAFTS * row];
            Some([starts[0]..ends[0], starts[1]..ends[1]])
        });
        Ok(Self { live, journal, places: places.collect(), pending: 0, checkpoints: Vec::new() })
    }

    pub fn allocate_checkpoints(&mut self, count: usize) -> Result<(), Problem> {
        self.checkpoints.clear();
        let checkpoints = (0..count).map(|_| Buffer::zeroed(&[self.live.len()]));
        self.checkpoints = checkpoints.collect::<Result<_, _>>()?;
        Ok(())
    }

    /// The state and the journal of the DeltaNet of this number.
    pub fn part(&mut self, index: usize) -> [&mut [f32]; 2] {
        let [live, journal] = self.places[index].clone();
        [&mut self.live[live], &mut self.journal[journal]]
    }

    /// The draft layer's `h` after so many of the journal's rows.
    pub fn hidden(&mut self, drafts: usize) -> &mut [f32] {
        let [live, journal] = self.part(self.places.len() - 1);
        match drafts.checked_sub(1) {
            None => live,
            Some(row) => &mut journal[row * live.len()..][..live.len()],
        }
    }

    /// Makes the last pending row's `h` the state's own.
    pub fn settle_hidden(&mut self) {
        let Some(row) = self.pending.checked_sub(1) else { return };
        let [live, journal] = self.part(self.places.len() - 1);
        live.copy_from_slice(&journal[row * live.len()..][..live.len()]);
    }

    pub fn clear(&mut self) {
        self.live.fill(0.0);
        self.pending = 0;
    }

    pub fn save(&mut self, checkpoint: usize) {
        assert_eq!(self.pending, 0, "the journal is taken in first");
        self.checkpoints[checkpoint].copy_from_slice(&self.live);
    }

    pub fn restore(&mut self, checkpoint: usize) {
        self.live.copy_from_slice(&self.checkpoints[checkpoint]);
        self.pending = 0;
    }
}
