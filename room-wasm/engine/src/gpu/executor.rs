//! Loads a graph. `step.rs` runs it.

use pooled_protocol::problem::Problem;

use super::Gpu;
use super::delta_net::Checkpoints;
use super::dispatch::Commands;
use super::pace::Pace;
use super::plan::{Buffers, Plan};
use super::slots::Slots;
use crate::graph::{Capacity, DraftStep, Executor, Graph, Matrix, Output, Step, Vector};

/// Uploads wait in staging memory until a submit is done with them.
const MOST_STAGED_BYTES: usize = 32 << 20;

pub struct GpuExecutor {
    pub(super) gpu: Gpu,
    pub(super) graph: Graph,
    capacity: Capacity,
    pub(super) buffers: Buffers,
    pub(super) plan: Plan,
    pub(super) slots: Option<Slots>,
    pub(super) checkpoints: Option<Checkpoints>,
    pub(super) pace: Pace,
    /// The last step's rows that the stored recurrent state does not yet include.
    pub(super) journaled: usize,
    /// The position and the token whose logits are already on their way.
    pub(super) started: Option<(usize, u32)>,
    staged_bytes: usize,
}

impl GpuExecutor {
    /// Allocates all that the graph will ever need.
    pub async fn new(gpu: &Gpu, graph: &Graph, capacity: Capacity) -> Result<Self, Problem> {
        let buffers = gpu.scoped(|| Buffers::new(gpu, graph, capacity)).await?;
        let (gpu, graph) = (gpu.clone(), graph.clone());
        Ok(Self {
            pace: gpu.pace,
            gpu,
            graph,
            capacity,
            buffers,
            plan: Plan::default(),
            slots: None,
            checkpoints: None,
            journaled: 0,
            started: None,
            staged_bytes: 0,
        })
    }

    #[cfg(feature = "fixtures")]
    pub(crate) fn write_snapshot(&mut self, snapshot: &crate::snapshot::Snapshot) {
        (self.journaled, self.started) = (0, None);
        super::snapshot::write(&self.gpu, &self.graph, &self.buffers, snapshot);
    }
}

impl Executor for GpuExecutor {
    async fn write_rows(
        &mut self,
        matrix: Matrix,
        first_row: usize,
        bytes: &[u8],
    ) -> Result<(), Problem> {
        self.buffers.weights.write_rows(&self.gpu, matrix, first_row, bytes);
        self.staged_bytes += bytes.len();
        if self.staged_bytes >= MOST_STAGED_BYTES {
            self.staged_bytes = 0;
            Commands::new(&self.gpu).finish(&self.buffers.readback).await?;
        }
        Ok(())
    }

    fn write_vector(&mut self, vector: Vector, values: &[f32]) {
        self.gpu.write(&self.buffers.vectors[vector.0], 0, values);
    }

    async fn finish_loading(&mut self) -> Result<(), Problem> {
        self.plan = Plan::new(&self.gpu, &self.graph, self.capacity, &self.buffers).await?;
        Ok(())
    }

    async fn allocate_slots(&mut self, count: usize) -> Result<(), Problem> {
        let Self { gpu, graph, buffers, slots, started, .. } = self;
        (*slots, *started) = (None, None);
        *slots = Some(gpu.scoped(|| Slots::new(gpu, graph, &buffers.attentions, count)).await?);
        Ok(())
    }

    async fn allocate_checkpoints(&mut self, count: usize) -> Result<(), Problem> {
        let Self { gpu, graph, checkpoints, started, .. } = self;
        (*checkpoints, *started) = (None, None);
        *checkpoints = Some(gpu.scoped(|| Checkpoints::new(gpu, graph, count)).await?);
        Ok(())
    }

    async fn step(&mut self, step: Step<'_>) -> Result<Output, Problem> {
        self.run(step).await
    }

    async fn draft(&mut self, step: DraftStep<'_>) -> Result<Vec<u32>, Problem> {
        self.guess(step).await
    }
}
