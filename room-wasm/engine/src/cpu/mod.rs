//! Runs a graph on the CPU: the reference for every GPU kernel, and the executor of devices that
//! have no usable adapter.

mod activations;
mod attention;
mod buffer;
mod cache;
mod delta_net;
mod draft;
mod experts;
mod forward;
mod integers;
mod isa;
mod math;
mod matmul;
mod orders;
mod panels;
mod project;
mod routes;
mod sample;
mod slots;
#[cfg(feature = "fixtures")]
mod snapshot;
mod state;
mod team;
mod threads;
mod window;

use pooled_protocol::problem::Problem;

use self::forward::Forward;
pub use self::isa::InstructionSet;
use self::orders::Order;
pub use self::orders::follow;
use self::slots::Slots;
use self::team::Team;
pub use self::team::{Board, Recruit};
use self::threads::Pool;
use crate::graph::{Capacity, DraftStep, Executor, Graph, Matrix, Output, Step, Vector};

pub struct CpuExecutor {
    graph: Graph,
    instructions: InstructionSet,
    forward: Forward,
    pool: Pool,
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
        let forward = Forward::new(graph, capacity, &Team::ALONE)?;
        Ok(Self { graph: graph.clone(), instructions, forward, pool: Pool::default() })
    }

    /// With the board's other members, each of which must [`follow`].
    pub fn leading(
        graph: &Graph,
        capacity: Capacity,
        board: Box<dyn Board>,
    ) -> Result<Self, Problem> {
        let team = Team::new(board);
        team.tell(&(graph, capacity));
        team.agree(Self::member(graph, capacity, &team))
    }

    fn member(graph: &Graph, capacity: Capacity, team: &Team) -> Result<Self, Problem> {
        let (instructions, forward) =
            (InstructionSet::available()[0], Forward::new(graph, capacity, team)?);
        Ok(Self { graph: graph.clone(), instructions, forward, pool: Pool::new(1)? })
    }

    /// Those that really run it, which may be fewer than were asked for.
    pub fn threads(&self) -> usize {
        self.forward.team.members() * self.pool.threads()
    }

    /// In place of all cores.
    pub fn on_threads(self, threads: usize) -> Result<Self, Problem> {
        Ok(Self { pool: Pool::new(threads)?, ..self })
    }
}

/// Evaluates `$work` with `$isa` as the instruction set's own type.
macro_rules! with_isa {
    ($instructions:expr, $isa:ident => $work:expr) => {
        match $instructions {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512Vnni($isa) => $work,
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2($isa) => $work,
            #[cfg(target_arch = "aarch64")]
            InstructionSet::NeonDot($isa) => $work,
            #[cfg(target_arch = "wasm32")]
            InstructionSet::RelaxedBytes($isa) => $work,
            #[cfg(target_arch = "wasm32")]
            InstructionSet::Relaxed($isa) => $work,
            InstructionSet::Portable($isa) => $work,
        }
    };
}

impl Executor for CpuExecutor {
    async fn write_rows(
        &mut self,
        matrix: Matrix,
        first_row: usize,
        bytes: &[u8],
    ) -> Result<(), Problem> {
        self.forward.team.tell(&Order::Rows(matrix, first_row, bytes));
        self.forward.matrices[matrix.0].write_rows(first_row, bytes);
        self.forward.team.health()
    }

    fn write_vector(&mut self, vector: Vector, values: &[f32]) {
        self.forward.team.tell(&Order::Vector(vector, values.into()));
        self.forward.vectors[vector.0].copy_from_slice(values);
    }

    async fn finish_loading(&mut self) -> Result<(), Problem> {
        self.forward.team.health()
    }

    async fn allocate_slots(&mut self, count: usize) -> Result<(), Problem> {
        let Forward { team, slots, caches, .. } = &mut self.forward;
        team.tell(&Order::Slots(count));
        *slots = Slots::default();
        *slots = team.agree(Slots::new(caches, count))?;
        Ok(())
    }

    async fn allocate_checkpoints(&mut self, count: usize) -> Result<(), Problem> {
        let Forward { team, state, .. } = &mut self.forward;
        team.tell(&Order::Checkpoints(count));
        team.agree(state.allocate_checkpoints(count))
            .inspect_err(|_| _ = state.allocate_checkpoints(0))
    }

    async fn step(&mut self, step: Step<'_>) -> Result<Output, Problem> {
        let Self { graph, instructions, forward, pool } = self;
        forward.team.tell(&Order::from(step));
        let output = pool.enter(|| with_isa!(*instructions, isa => forward.run(isa, graph, step)));
        forward.team.health().and(output)
    }

    async fn draft(&mut self, step: DraftStep<'_>) -> Result<Vec<u32>, Problem> {
        let Self { graph, instructions, forward, pool } = self;
        forward.team.tell(&Order::from(step));
        let tokens =
            pool.enter(|| with_isa!(*instructions, isa => forward.draft(isa, graph, step)));
        forward.team.health().and(tokens)
    }
}
