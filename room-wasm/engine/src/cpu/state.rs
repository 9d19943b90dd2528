//! The recurrent state of all a graph's DeltaNets, and checkpoints of it.

use pooled_protocol::problem::Problem;

use super::buffer::Buffer;
use crate::graph::{Direction, Graph, StateCopy};

pub struct State {
    /// One DeltaNet's after another.
    pub live: Buffer<f32>,
    checkpoints: Vec<Buffer<f32>>,
}

impl State {
    pub fn new(graph: &Graph) -> Result<Self, Problem> {
        let length = usize::try_from(graph.state_bytes() / 4).unwrap_or(usize::MAX);
        Ok(Self { live: Buffer::zeroed(&[length])?, checkpoints: Vec::new() })
    }

    pub fn allocate_checkpoints(&mut self, count: usize) -> Result<(), Problem> {
        self.checkpoints.clear();
        let checkpoints = (0..count).map(|_| Buffer::zeroed(&[self.live.len()]));
        self.checkpoints = checkpoints.collect::<Result<_, _>>()?;
        Ok(())
    }

    pub fn copy(&mut self, StateCopy { checkpoint, direction }: StateCopy) {
        let checkpoint = &mut self.checkpoints[checkpoint];
        match direction {
            Direction::Save => checkpoint.copy_from_slice(&self.live),
            Direction::Restore => self.live.copy_from_slice(checkpoint),
        }
    }
}
