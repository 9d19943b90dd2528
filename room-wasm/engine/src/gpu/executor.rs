//! Loads a graph and runs its steps.

use pooled_protocol::problem::Problem;

use super::Gpu;
use super::dispatch::{Commands, Dispatch};
use super::plan::{Buffers, Plan};
use super::sampler::read_picked;
use super::slots::Slots;
use super::variant::Size;
use crate::graph::{Capacity, Executor, Graph, Input, Matrix, Output, Step, Vector, Wanted};

/// Uploads wait in staging memory until a submit is done with them.
const MOST_STAGED_BYTES: usize = 32 << 20;
const LAYER_DISPATCHES: usize = 7;
/// From this position on, a prefill's attention costs about as much as its products, or more.
const DEEP: usize = 8_192;

pub struct GpuExecutor {
    gpu: Gpu,
    graph: Graph,
    capacity: Capacity,
    buffers: Buffers,
    plan: Plan,
    slots: Option<Slots>,
    staged_bytes: usize,
}

impl GpuExecutor {
    /// Allocates all that the graph will ever need.
    pub async fn new(gpu: &Gpu, graph: &Graph, capacity: Capacity) -> Result<Self, Problem> {
        let buffers = gpu.scoped(|| Buffers::new(gpu, graph, capacity)).await?;
        let (gpu, graph) = (gpu.clone(), graph.clone());
        Ok(Self {
            gpu,
            graph,
            capacity,
            buffers,
            plan: Plan::default(),
            slots: None,
            staged_bytes: 0,
        })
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
            Input::HeadRow(values) => {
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
            Wanted::Token(pick) => {
                self.buffers.sampler().write(&self.gpu, pick);
                let needed = sampling.len() - usize::from(pick.logprobs.is_none());
                head.iter().chain(&sampling[..needed]).collect()
            }
        }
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
            Wanted::Token(pick) => {
                let sampler = self.buffers.sampler();
                let words =
                    commands.read(&sampler.picked, sampler.picked_words(pick), readback).await?;
                Output::Token(read_picked(pick, &words)?)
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

    async fn allocate_checkpoints(&mut self, _count: usize) -> Result<(), Problem> {
        Ok(())
    }

    async fn step(&mut self, step: Step<'_>) -> Result<Output, Problem> {
        let (rows, mut dispatches) = self.enter(step);
        dispatches.extend(self.leave(step.want));
        let batch = self.buffers.attentions.batch(step.pos, rows);
        self.gpu.write(&self.buffers.batch, 0, &[batch]);

        let mut commands = Commands::new(&self.gpu);
        for &copy in step.copies {
            self.slots.as_ref().expect("the stage checked its slots").copy(&mut commands, copy);
        }
        let (mut rest, most) = (dispatches.as_slice(), dispatches_per_submit(step.pos, rows));
        while rest.len() > most {
            let (now, later) = rest.split_at(most);
            commands.run(now.iter().copied(), batch).submit();
            (commands, rest) = (Commands::new(&self.gpu), later);
        }
        self.collect(commands.run(rest.iter().copied(), batch), rows, step.want).await
    }
}

/// A submit of seconds would make the system's watchdog reset the GPU, so prefill takes several.
fn dispatches_per_submit(pos: usize, rows: usize) -> usize {
    match (rows, pos) {
        (1, _) => usize::MAX,
        (_, ..DEEP) => 3 * LAYER_DISPATCHES,
        (_, DEEP..) => LAYER_DISPATCHES,
    }
}
