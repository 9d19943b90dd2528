//! Runs a graph on the CPU: the reference for every GPU kernel, and the executor of devices that
//! have no usable adapter.

mod activations;
mod attention;
mod buffer;
mod cache;
mod delta_net;
mod experts;
mod forward;
mod integers;
mod isa;
mod math;
mod matmul;
mod panels;
mod project;
mod routes;
mod sample;
mod slots;
#[cfg(feature = "fixtures")]
mod snapshot;
mod state;
mod threads;
mod window;

use pooled_protocol::problem::Problem;

use self::forward::Forward;
pub use self::isa::InstructionSet;
use self::slots::Slots;
use crate::graph::{Capacity, Executor, Graph, Matrix, Output, Step, Vector};

pub struct CpuExecutor {
    graph: Graph,
    instructions: InstructionSet,
    forward: Forward,
}

impl CpuExecutor {
    /// Rows in a step: enough to pay for reading the weights, few enough to stay in the L2 cache.
    pub const MAX_ROWS: u32 = 192;

    pub fn new(graph: &Graph, capacity: Capacity) -> Result<Self, Problem> {
        Self::with_instructions(graph, capacity, InstructionSet::available()[0])
    }

    pub fn with_instructions(
        graph: &Graph,
        capacity: Capacity,
        instructions: InstructionSet,
    ) -> Result<Self, Problem> {
        Ok(Self { graph: graph.clone(), instructions, forward: Forward::new(graph, capacity)? })
    }
}

impl Executor for CpuExecutor {
    async fn write_rows(
        &mut self,
        matrix: Matrix,
        first_row: usize,
        bytes: &[u8],
    ) -> Result<(), Problem> {
        self.forward.matrices[matrix.0].write_rows(first_row, bytes);
        Ok(())
    }

    fn write_vector(&mut self, vector: Vector, values: &[f32]) {
        self.forward.vectors[vector.0].copy_from_slice(values);
    }

    async fn finish_loading(&mut self) -> Result<(), Problem> {
        Ok(())
    }

    async fn allocate_slots(&mut self, count: usize) -> Result<(), Problem> {
        self.forward.slots = Slots::default();
        self.forward.slots = Slots::new(&self.graph, count)?;
        Ok(())
    }

    async fn allocate_checkpoints(&mut self, count: usize) -> Result<(), Problem> {
        self.forward.state.allocate_checkpoints(count)
    }

    async fn draft(&mut self, _: crate::graph::DraftStep<'_>) -> Result<Vec<u32>, Problem> {
        unreachable!("no graph has a draft layer")
    }

    async fn step(&mut self, step: Step<'_>) -> Result<Output, Problem> {
        let Self { graph, instructions, forward } = self;
        threads::enter(|| match *instructions {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512Vnni(isa) => forward.run(isa, graph, step),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2(isa) => forward.run(isa, graph, step),
            #[cfg(target_arch = "aarch64")]
            InstructionSet::NeonDot(isa) => forward.run(isa, graph, step),
            InstructionSet::Portable(isa) => forward.run(isa, graph, step),
        })
    }
}
