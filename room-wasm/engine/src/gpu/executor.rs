//! Loads a graph and runs its steps.

use pooled_protocol::problem::Problem;
use web_time::Instant;

use super::Gpu;
use super::delta_net::Checkpoints;
use super::dispatch::{Commands, Dispatch};
use super::pace::Pace;
use super::plan::{Buffers, Plan};
use super::sampler::read_picked;
use super::slots::Slots;
use super::variant::Size;
use crate::graph::{Capacity, Executor, Graph, Input, Matrix, Output, Step, Vector, Wanted};

/// Uploads wait in staging memory until a submit is done with them.
const MOST_STAGED_BYTES: usize = 32 << 20;

pub struct GpuExecutor {
    gpu: Gpu,
    graph: Graph,
    capacity: Capacity,
    buffers: Buffers,
    plan: Plan,
    slots: Option<Slots>,
    checkpoints: Option<Checkpoints>,
    pace: Pace,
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
            staged_bytes: 0,
        })
    }

    #[cfg(feature = "fixtures")]
    pub(crate) fn write_snapshot(&mut self, snapshot: &crate::snapshot::Snapshot) {
        super::snapshot::write(&self.gpu, &self.graph, &self.buffers, snapshot);
    }

    /// Writes the input, and returns its rows and the dispatches that take it to the output.
    fn enter(&self, step: Step<'_>) -> (usize, Vec<&Dispatch>) {
        let Self { gpu, graph, buffers, plan, .. } = self;
        let (rows, mut dispatches) = match step.input {
            Input::Tokens(tokens) => {
                gpu.write(&buffers.tokens, 0, tokens);
                (tokens.len(), plan.embedding.dispatches(tokens).collect())
            }
            Input::Rows(values) => {
                gpu.write(&buffers.tensors[graph.input.0], 0, values);
                (values.len() / graph.tensors[graph.input.0], Vec::new())
            }
            Input::HeadRows(values) => {
                gpu.write(&buffers.tensors[graph.output.0], 0, values);
                return (1, Vec::new());
            }
        };
        buffers.attentions.write_angles(gpu, step.pos, rows);
        dispatches.extend(&plan.ops[Size::of(rows) as usize]);
        (rows, dispatches)
    }

    /// The dispatches from the output to what is wanted.
    fn leave(&self, want: Wanted<'_>) -> Vec<&Dispatch> {
        let Plan { head, sampling, .. } = &self.plan;
        match want {
            Wanted::Nothing | Wanted::Rows => Vec::new(),
            Wanted::Logits => head.iter().collect(),
            Wanted::Tokens { picks, .. } => {
                let pick = &picks[0];
                self.buffers.sampler().write(&self.gpu, pick);
                let needed = sampling.len() - usize::from(pick.logprobs.is_none());
                head.iter().chain(&sampling[..needed]).collect()
            }
        }
    }

    /// Starts a step's first submit with its copies.
    fn copies(&self, step: Step<'_>) -> Commands<'_> {
        let mut commands = Commands::new(&self.gpu);
        for &copy in step.copies {
            self.slots.as_ref().expect("the stage checked its slots").copy(&mut commands, copy);
        }
        for &copy in step.state_copies {
            let checkpoints = self.checkpoints.as_ref().expect("the stage checked its checkpoints");
            checkpoints.copy(&mut commands, &self.buffers.states, copy);
        }
        commands
    }

    async fn collect(
        &self,
        commands: Commands<'_>,
        rows: usize,
        want: Wanted<'_>,
    ) -> Result<Output, Problem> {
        let Buffers { tensors, readback, .. } = &self.buffers;
        Ok(match want {
            Wanted::Nothing => commands.finish(readback).await.map(|()| Output::Nothing)?,
            Wanted::Rows => {
                let output = self.graph.output.0;
                let count = rows * self.graph.tensors[output];
                Output::Values(commands.read(&tensors[output], count, readback).await?)
            }
            Wanted::Logits => {
                let sampler = self.buffers.sampler();
                let logits: Vec<f32> =
                    commands.read(&sampler.logits, sampler.tokens, readback).await?;
                if !crate::graph::all_finite(&logits) {
                    return Err(crate::graph::bad_logits());
                }
                Output::Values(logits)
            }
            Wanted::Tokens { picks, .. } => {
                let pick = &picks[0];
                let sampler = self.buffers.sampler();
                let words =
                    commands.read(&sampler.picked, sampler.picked_words(pick), readback).await?;
                Output::Tokens(vec![read_picked(pick, &words)?])
            }
        })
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
        let Self { gpu, graph, buffers, slots, .. } = self;
        *slots = None;
        *slots = Some(gpu.scoped(|| Slots::new(gpu, graph, &buffers.attentions, count)).await?);
        Ok(())
    }

    async fn allocate_checkpoints(&mut self, count: usize) -> Result<(), Problem> {
        let Self { gpu, graph, checkpoints, .. } = self;
        *checkpoints = None;
        *checkpoints = Some(gpu.scoped(|| Checkpoints::new(gpu, graph, count)).await?);
        Ok(())
    }

    async fn draft(&mut self, _: crate::graph::DraftStep<'_>) -> Result<Vec<u32>, Problem> {
        unreachable!("no graph has a draft layer")
    }

    async fn step(&mut self, step: Step<'_>) -> Result<Output, Problem> {
        let start = Instant::now();
        let (rows, mut dispatches) = self.enter(step);
        dispatches.extend(self.leave(step.want));
        let batch = self.buffers.attentions.batch(step.pos, rows);
        let commands = self.pace.run(self.copies(step), &dispatches, (&self.buffers.batch, batch));
        let output = self.collect(commands, rows, step.want).await?;
        if rows > 1 {
            let work = dispatches.iter().map(|dispatch| dispatch.work(batch)).sum();
            self.pace.learn(work, start.elapsed());
        }
        Ok(output)
    }
}
