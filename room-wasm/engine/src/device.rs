//! Where a stage runs.

use pooled_protocol::options::ExecutorChoice;
use pooled_protocol::problem::Problem;

use crate::cpu::{CpuExecutor, Recruit};
use crate::gpu::{Gpu, GpuExecutor};
use crate::graph::{Capacity, DraftStep, Executor, Graph, Matrix, Output, Step, Vector};

#[derive(Clone)]
pub enum Device {
    /// All its cores.
    Cpu,
    /// So many threads of the CPU.
    Threads(usize),
    /// So many threads of the CPU that share no memory.
    Team(usize, Recruit),
    Gpu(Gpu),
}

impl Device {
    /// With a notice that says why, when `Auto` takes the CPU.
    pub async fn choose(choice: ExecutorChoice) -> Result<(Self, Option<String>), Problem> {
        let on_cpu = |why: &str| (Self::Cpu, Some(format!("The model runs on the CPU. {why}")));
        Ok(match choice {
            ExecutorChoice::Cpu => (Self::Cpu, None),
            ExecutorChoice::Gpu => (Self::Gpu(Gpu::open().await.map_err(suggest_cpu)?), None),
            ExecutorChoice::Auto => match Gpu::open().await {
                Ok(gpu) if gpu.is_software() => on_cpu(&format!(
                    "The only GPU is a slower imitation in software: {}.",
                    gpu.name()
                )),
                Ok(gpu) => (Self::Gpu(gpu), None),
                Err(problem) => on_cpu(&problem.message),
            },
        })
    }

    /// Holds a CPU to the `threads` option.
    pub fn with_threads(self, threads: Option<u32>) -> Self {
        match (self, threads) {
            (Self::Cpu, Some(threads)) => Self::Threads(threads as usize),
            (device, _) => device,
        }
    }

    pub fn is_cpu(&self) -> bool {
        !matches!(self, Self::Gpu(_))
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Cpu | Self::Threads(_) | Self::Team(..) => "CPU".into(),
            Self::Gpu(gpu) => format!("GPU: {}", gpu.name()),
        }
    }

    pub(crate) fn max_rows(&self) -> u32 {
        match self {
            Self::Cpu | Self::Threads(_) | Self::Team(..) => CpuExecutor::MAX_ROWS,
            Self::Gpu(gpu) => gpu.max_rows() as u32,
        }
    }

    pub(crate) async fn executor(
        &self,
        graph: &Graph,
        capacity: Capacity,
    ) -> Result<AnyExecutor, Problem> {
        Ok(match self {
            Self::Cpu => AnyExecutor::Cpu(Box::new(CpuExecutor::new(graph, capacity)?)),
            Self::Threads(threads) => {
                AnyExecutor::Cpu(Box::new(CpuExecutor::new(graph, capacity)?.on_threads(*threads)?))
            }
            Self::Team(members, recruit) => {
                let board = recruit(*members).await;
                AnyExecutor::Cpu(Box::new(CpuExecutor::leading(graph, capacity, board)?))
            }
            Self::Gpu(gpu) => {
                AnyExecutor::Gpu(Box::new(GpuExecutor::new(gpu, graph, capacity).await?))
            }
        })
    }
}

fn suggest_cpu(problem: Problem) -> Problem {
    let option = if cfg!(target_arch = "wasm32") { "?executor=cpu" } else { "--executor cpu" };
    Problem::new(problem.code, format!("{problem} Or run on the CPU with `{option}`."))
}

/// A trait with async methods has no `dyn`.
pub(crate) enum AnyExecutor {
    Cpu(Box<CpuExecutor>),
    Gpu(Box<GpuExecutor>),
}

impl Executor for AnyExecutor {
    async fn write_rows(
        &mut self,
        matrix: Matrix,
        first_row: usize,
        bytes: &[u8],
    ) -> Result<(), Problem> {
        match self {
            Self::Cpu(cpu) => cpu.write_rows(matrix, first_row, bytes).await,
            Self::Gpu(gpu) => gpu.write_rows(matrix, first_row, bytes).await,
        }
    }

    fn write_vector(&mut self, vector: Vector, values: &[f32]) {
        match self {
            Self::Cpu(cpu) => cpu.write_vector(vector, values),
            Self::Gpu(gpu) => gpu.write_vector(vector, values),
        }
    }

    async fn finish_loading(&mut self) -> Result<(), Problem> {
        match self {
            Self::Cpu(cpu) => cpu.finish_loading().await,
            Self::Gpu(gpu) => gpu.finish_loading().await,
        }
    }

    async fn allocate_slots(&mut self, count: usize) -> Result<(), Problem> {
        match self {
            Self::Cpu(cpu) => cpu.allocate_slots(count).await,
            Self::Gpu(gpu) => gpu.allocate_slots(count).await,
        }
    }

    async fn allocate_checkpoints(&mut self, count: usize) -> Result<(), Problem> {
        match self {
            Self::Cpu(cpu) => cpu.allocate_checkpoints(count).await,
            Self::Gpu(gpu) => gpu.allocate_checkpoints(count).await,
        }
    }

    async fn step(&mut self, step: Step<'_>) -> Result<Output, Problem> {
        match self {
            Self::Cpu(cpu) => cpu.step(step).await,
            Self::Gpu(gpu) => gpu.step(step).await,
        }
    }

    async fn draft(&mut self, step: DraftStep<'_>) -> Result<Vec<u32>, Problem> {
        match self {
            Self::Cpu(cpu) => cpu.draft(step).await,
            Self::Gpu(gpu) => gpu.draft(step).await,
        }
    }
}
