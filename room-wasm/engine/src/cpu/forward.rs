//! A graph's memory, and one step through its operations.

use std::iter::once;

use pooled_protocol::problem::Problem;

use super::attention::{Attend, Partial};
use super::buffer::Buffer;
use super::cache::{Cache, SEGMENT};
use super::delta_net::Recur;
use super::experts::{self, Mix};
use super::isa::Isa;
use super::matmul::Combine;
use super::panels::Panels;
use super::project::{self, Staging};
use super::sample::Sampler;
use super::slots::Slots;
use super::state::State;
use super::window::Window;
use crate::graph::{
    Attention, Capacity, DeltaNet, Graph, Input, Matrix, Norm, Op, Output, Rope, Step, Tensor,
    Wanted, all_finite, bad_logits,
};

pub struct Forward {
    pub matrices: Vec<Panels>,
    pub vectors: Vec<Buffer<f32>>,
    tensors: Vec<Buffer<f32>>,
    /// One for each attention, in order.
    pub caches: Vec<Cache>,
    pub slots: Slots,
    pub state: State,
    staging: Staging,
    /// A DeltaNet's queries, keys and values.
    mixed: Buffer<f32>,
    mixture: experts::Scratch,
    partials: Buffer<Partial>,
    /// The step's rotations, and the rope that they were computed for.
    turns: (Vec<[f32; 2]>, Option<Rope>),
    logits: Buffer<f32>,
    sampler: Sampler,
}

impl Forward {
    pub fn new(graph: &Graph, Capacity { context, rows }: Capacity) -> Result<Self, Problem> {
        let widest = graph.matrices.iter().map(|shape| shape.columns).max().unwrap_or(0);
        let most_heads = graph.attentions().map(|attention| attention.heads).max().unwrap_or(0);
        let channels = graph.delta_nets().map(DeltaNet::channels).max().unwrap_or(0);
        let vocabulary = graph.head.map_or(0, |head| graph.matrices[head.weight.0].rows);
        Ok(Self {
            matrices: graph
                .matrices
                .iter()
                .map(|&shape| Panels::new(shape))
                .collect::<Result<_, _>>()?,
            vectors: graph
                .vectors
                .iter()
                .map(|&length| Buffer::zeroed(&[length]))
                .collect::<Result<_, _>>()?,
            tensors: graph
                .tensors
                .iter()
                .map(|&width| Buffer::zeroed(&[rows, width]))
                .collect::<Result<_, _>>()?,
            caches: graph
                .attentions()
                .map(|op| Cache::new(op, context))
                .collect::<Result<_, _>>()?,
            slots: Slots::default(),
            state: State::new(graph)?,
            staging: Staging::new(rows, widest)?,
            mixed: Buffer::zeroed(&[rows, channels])?,
            mixture: experts::Scratch::new(graph, rows)?,
            partials: Buffer::zeroed(&[context.div_ceil(SEGMENT), most_heads])?,
            turns: (Vec::new(), None),
            logits: Buffer::zeroed(&[vocabulary])?,
            sampler: Sampler::default(),
        })
    }

    pub fn run(&mut self, isa: impl Isa, graph: &Graph, step: Step) -> Result<Output, Problem> {
        step.copies.iter().for_each(|&copy| self.slots.copy(&mut self.caches, copy));
        step.state_copies.iter().for_each(|&copy| self.state.copy(copy));
        let rows = self.enter(graph, step.input);
        if !matches!(step.input, Input::HeadRows(_)) {
            self.through_ops(isa, graph, step.pos, rows);
        }
        match step.want {
            Wanted::Nothing => Ok(Output::Nothing),
            Wanted::Rows => {
                let length = rows * graph.tensors[graph.output.0];
                Ok(Output::Values(self.tensors[graph.output.0][..length].to_vec()))
            }
            Wanted::Logits => {
                self.head(isa, graph, rows).map(|()| Output::Values(self.logits.to_vec()))
            }
            Wanted::Tokens { picks, .. } => {
                self.head(isa, graph, rows)?;
                Ok(Output::Tokens(vec![self.sampler.pick(isa.simd(), &self.logits, &picks[0])?]))
            }
        }
    }

    /// Returns the number of rows.
    fn enter(&mut self, graph: &Graph, input: Input) -> usize {
        let mut copy = |Tensor(tensor), values: &[f32]| {
            self.tensors[tensor][..values.len()].copy_from_slice(values);
            values.len() / graph.tensors[tensor]
        };
        match input {
            Input::Rows(values) => copy(graph.input, values),
            Input::HeadRows(values) => copy(graph.output, values),
            Input::Tokens(tokens) => {
                let table = &self.matrices[graph.embedding.expect("the stage checked its ends").0];
                let rows = self.tensors[graph.input.0].chunks_exact_mut(table.shape.columns);
                tokens
                    .iter()
                    .zip(rows)
                    .for_each(|(&token, row)| table.read_row(token as usize, row));
                tokens.len()
            }
        }
    }

    fn through_ops(&mut self, isa: impl Isa, graph: &Graph, pos: usize, rows: usize) {
        self.turns.1 = None;
        if pos == 0 {
            self.state.live.fill(0.0);
        }
        let (mut attentions, mut state_start) = (0, 0);
        for op in &graph.ops {
            let (tensors, staging) = (&mut self.tensors, &mut self.staging);
            let matrix = |matrix: &Matrix| &self.matrices[matrix.0];
            let norm = |norm: &Norm| Some((&*self.vectors[norm.weight.0], norm.epsilon));
            match op {
                Op::Project { x, norm: by, weights, out } => {
                    let (x, out) = ends(tensors, graph, rows, [*x, *out]);
                    let x = staging.prepare(isa, x, norm(by), weights.iter().map(matrix));
                    project::stacked(isa, weights.iter().map(matrix), x, Combine::Replace, out);
                }
                Op::ProjectAdd { x, weight, onto } => {
                    let (x, onto) = ends(tensors, graph, rows, [*x, *onto]);
                    let x = staging.prepare(isa, x, None, once(matrix(weight)));
                    project::stacked(isa, once(matrix(weight)), x, Combine::Add, onto);
                }
                Op::SwiGlu { x, norm: by, gate, up, out } => {
                    let (x, out) = ends(tensors, graph, rows, [*x, *out]);
                    let weights = [gate, up].map(matrix);
                    let x = staging.prepare(isa, x, norm(by), weights.into_iter());
                    project::gated(isa, weights, x, out);
                }
                Op::Attend(op) => {
                    self.attend(isa, graph, op, attentions, pos..pos + rows);
                    attentions += 1;
                }
                Op::DeltaNet(op) => {
                    let (projected, out) = ends(tensors, graph, rows, [op.projected, op.out]);
                    let length = op.history_len() + op.matrices_len();
                    let state = &mut self.state.live[state_start..][..length];
                    let recur = Recur { isa, op, vectors: &self.vectors, projected };
                    recur.run(state, &mut self.mixed, out);
                    state_start += length;
                }
                Op::Experts(op) => {
                    let x = &mut tensors[op.x.0][..rows * graph.tensors[op.x.0]];
                    let mix = Mix { isa, op, matrices: &self.matrices, vectors: &self.vectors };
                    mix.run(x, staging, &mut self.mixture);
                }
            }
        }
    }

    fn attend(
        &mut self,
        isa: impl Isa,
        graph: &Graph,
        op: &Attention,
        cache: usize,
        positions: std::ops::Range<usize>,
    ) {
        let (turns, rope) = &mut self.turns;
        if rope.replace(op.rope) != Some(op.rope) {
            turns.clear();
            turns.extend(op.rope.turns(positions.clone()));
        }
        let (qkv, out) = ends(&mut self.tensors, graph, positions.len(), [op.qkv, op.out]);
        let attend = Attend { isa, op, vectors: &self.vectors, turns, qkv, pos: positions.start };
        attend.run(&mut self.caches[cache], &mut self.partials, out);
    }

    /// Fills the logits from the last of the output's `rows`.
    fn head(&mut self, isa: impl Isa, graph: &Graph, rows: usize) -> Result<(), Problem> {
        let head = graph.head.expect("the stage checked its ends");
        let weight = &self.matrices[head.weight.0];
        let (vocabulary, width) = (weight.shape.rows, weight.shape.columns);
        let last = &self.tensors[graph.output.0][(rows - 1) * width..][..width];
        let norm = (&*self.vectors[head.norm.weight.0], head.norm.epsilon);
        let x = self.staging.prepare(isa, last, Some(norm), once(weight));
        let out = Window::new(&mut self.logits, 1, vocabulary);
        project::stacked(isa, once(weight), x, Combine::Replace, out);
        if all_finite(&self.logits) { Ok(()) } else { Err(bad_logits()) }
    }
}

/// The step's rows of an operation's input and of its output, which are two tensors.
fn ends<'a>(
    tensors: &'a mut [Buffer<f32>],
    graph: &Graph,
    rows: usize,
    [Tensor(from), Tensor(to)]: [Tensor; 2],
) -> (&'a [f32], Window<'a, f32>) {
    let [input, output] =
        tensors.get_disjoint_mut([from, to]).expect("no operation works in place");
    (&input[..rows * graph.tensors[from]], Window::new(output, rows, graph.tensors[to]))
}
