//! A graph's memory, and one step through its operations.

use std::iter::once;
use std::ops::Range;

use pooled_protocol::pass::MAX_DRAFTS;
use pooled_protocol::problem::Problem;

use super::attention::{Attend, Partials};
use super::buffer::Buffer;
use super::cache::Cache;
use super::delta_net::Recur;
use super::experts::{self, Mix};
use super::isa::Isa;
use super::matmul::Combine;
use super::panels::Panels;
use super::project::{self, Staging};
use super::sample::Sampler;
use super::slots::Slots;
use super::state::State;
use super::team::Team;
use super::window::Window;
use crate::graph::{
    Capacity, DeltaNet, Direction, Graph, Head, Input, Matrix, Norm, Op, Output, Rope, StateCopy,
    Step, Tensor, Wanted, all_finite, bad_logits,
};

pub struct Forward {
    pub team: Team,
    pub matrices: Vec<Panels>,
    pub vectors: Vec<Buffer<f32>>,
    pub tensors: Vec<Buffer<f32>>,
    /// One for each attention, in order.
    pub caches: Vec<Cache>,
    pub slots: Slots,
    pub state: State,
    staging: Staging,
    /// A DeltaNet's queries, keys and values.
    mixed: Buffer<f32>,
    mixture: experts::Scratch,
    partials: Partials,
    turns: Turns,
    /// A row for each pick.
    pub logits: Buffer<f32>,
    pub sampler: Sampler,
}

/// The rows that go through the ops together.
#[derive(Clone, Copy)]
pub struct Span {
    pub pos: usize,
    pub rows: usize,
    /// How many of the last may be rejected.
    pub drafts: usize,
}

/// The last rotations, and the rope and positions that they were computed for.
#[derive(Default)]
struct Turns(Vec<[f32; 2]>, Option<(Rope, Range<usize>)>);

impl Forward {
    pub fn new(graph: &Graph, capacity: Capacity, team: &Team) -> Result<Self, Problem> {
        let Capacity { context, rows } = capacity;
        let experts_in = |matrix| {
            let mixture = graph.experts().find(|op| [op.gate, op.up, op.down].contains(&matrix));
            mixture.map(|op| op.count)
        };
        let widest = graph.matrices.iter().map(|shape| shape.columns).max().unwrap_or(0);
        let channels = graph.delta_nets().map(DeltaNet::channels).max().unwrap_or(0);
        let vocabulary = graph.head.map_or(0, |head| graph.matrices[head.weight.0].rows);
        Ok(Self {
            team: team.clone(),
            matrices: graph
                .matrices
                .iter()
                .enumerate()
                .map(|(index, &shape)| Panels::new(shape, experts_in(Matrix(index)), team))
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
                .enumerate()
                .map(|(index, op)| Cache::new(op, index, context, team))
                .collect::<Result<_, _>>()?,
            slots: Slots::default(),
            state: State::new(graph, team)?,
            staging: Staging::new(rows, widest)?,
            mixed: Buffer::zeroed(&[MAX_DRAFTS + rows, channels])?,
            mixture: experts::Scratch::new(graph, rows)?,
            partials: Partials::new(graph, capacity, team)?,
            turns: Turns::default(),
            logits: Buffer::zeroed(&[rows.min(MAX_DRAFTS + 1), vocabulary])?,
            sampler: Sampler::default(),
        })
    }

    pub fn run(&mut self, isa: impl Isa, graph: &Graph, step: Step) -> Result<Output, Problem> {
        step.copies.iter().for_each(|&copy| self.slots.copy(&mut self.caches, copy));
        self.state.pending -= step.rejected;
        for &StateCopy { checkpoint, direction } in step.state_copies {
            match direction {
                Direction::Save => {
                    self.settle(isa, graph);
                    self.state.save(checkpoint);
                }
                Direction::Restore => self.state.restore(checkpoint),
            }
        }
        let rows = self.enter(graph, step.input);
        let span = Span { pos: step.pos, rows, drafts: step.drafts };
        if step.input.goes_through_ops() {
            if span.pos == 0 {
                self.state.clear();
            }
            self.through_ops(isa, graph, graph.trunk(), span);
            if let (Some(draft), Input::Tokens(tokens)) = (graph.draft, step.input) {
                self.state.settle_hidden();
                if !draft.on_return {
                    self.follow_trunk(isa, graph, tokens, span);
                }
            }
            self.state.pending = span.drafts;
        } else if let Input::Returned { tokens, .. } = step.input {
            self.follow_trunk(isa, graph, tokens, span);
        }
        self.answer(isa, graph, rows, step.want)
    }

    fn answer(
        &mut self,
        isa: impl Isa,
        graph: &Graph,
        rows: usize,
        want: Wanted,
    ) -> Result<Output, Problem> {
        let mut logits_of_last = |count: usize| {
            let head = graph.head.expect("the stage checked its ends");
            let vocabulary = graph.matrices[head.weight.0].rows;
            self.head(isa, head, (graph.output, rows - count..rows), vocabulary)
                .map(|()| vocabulary)
        };
        Ok(match want {
            Wanted::Nothing => Output::Nothing,
            Wanted::Rows => {
                let length = rows * graph.tensors[graph.output.0];
                Output::Values(self.tensors[graph.output.0][..length].to_vec())
            }
            Wanted::Logits => {
                let vocabulary = logits_of_last(1)?;
                Output::Values(self.logits[..vocabulary].to_vec())
            }
            Wanted::Tokens { picks, .. } => {
                let vocabulary = logits_of_last(picks.len())?;
                let rows = self.logits.chunks_exact(vocabulary).zip(picks);
                let picked = rows.map(|(logits, pick)| self.sampler.pick(isa.simd(), logits, pick));
                Output::Tokens(picked.collect::<Result<_, _>>()?)
            }
        })
    }

    /// Takes the journal's rows into the state, which a step otherwise does on its way.
    fn settle(&mut self, isa: impl Isa, graph: &Graph) {
        let rows = self.state.pending;
        if rows == 0 {
            return;
        }
        for (index, op) in graph.delta_nets().enumerate() {
            let [state, journal] = self.state.part(index);
            let (vectors, pending) = (&self.vectors, &journal[..rows * op.projected_width()]);
            let recur =
                Recur { isa, team: &self.team, op, vectors, pending, projected: &[], drafts: 0 };
            recur.run(state, &mut self.mixed, Window::new(&mut [], 0, graph.tensors[op.out.0]));
        }
        if graph.draft.is_some() {
            self.state.settle_hidden();
        }
        self.state.pending = 0;
    }

    /// Returns the number of rows.
    fn enter(&mut self, graph: &Graph, input: Input) -> usize {
        let mut copy = |Tensor(tensor), values: &[f32]| {
            self.tensors[tensor][..values.len()].copy_from_slice(values);
            values.len() / graph.tensors[tensor]
        };
        match input {
            Input::Rows(values) => copy(graph.input, values),
            Input::HeadRows(rows) | Input::Returned { rows, .. } => copy(graph.output, rows),
            Input::Tokens(tokens) => {
                let table = &self.matrices[graph.embedding.expect("the stage checked its ends").0];
                let rows = &mut self.tensors[graph.input.0];
                table.look_up(tokens, Window::new(rows, tokens.len(), table.shape.columns));
                tokens.len()
            }
        }
    }

    pub fn through_ops(&mut self, isa: impl Isa, graph: &Graph, ops: Range<usize>, span: Span) {
        let (Span { pos, rows, drafts }, earlier) = (span, &graph.ops[..ops.start]);
        let mut attentions = earlier.iter().filter(|op| matches!(op, Op::Attend(_))).count();
        // They are all the trunk's.
        let mut delta_nets = 0;
        for op in &graph.ops[ops] {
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
                    let (qkv, out) = ends(tensors, graph, rows, [op.qkv, op.out]);
                    let turns = self.turns.of(op.rope, span);
                    let attend = Attend { isa, op, vectors: &self.vectors, turns, qkv, pos };
                    attend.run(&mut self.caches[attentions], &mut self.partials, out);
                    attentions += 1;
                }
                Op::DeltaNet(op) => {
                    let (projected, out) = ends(tensors, graph, rows, [op.projected, op.out]);
                    let (width, waiting) = (op.projected_width(), self.state.pending);
                    let [state, journal] = self.state.part(delta_nets);
                    let (vectors, pending) = (&self.vectors, &journal[..waiting * width]);
                    let recur =
                        Recur { isa, team: &self.team, op, vectors, pending, projected, drafts };
                    recur.run(state, &mut self.mixed, out);
                    journal[..drafts * width]
                        .copy_from_slice(&projected[(rows - drafts) * width..]);
                    delta_nets += 1;
                }
                Op::Experts(op) => {
                    let x = &mut tensors[op.x.0][..rows * graph.tensors[op.x.0]];
                    let mix = Mix { isa, op, matrices: &self.matrices, vectors: &self.vectors };
                    mix.run(x, staging, &mut self.mixture);
                }
            }
        }
    }

    /// Runs the last layer, whose ops start at `first`, only as far as its keys and values.
    pub fn fill_cache(&mut self, isa: impl Isa, graph: &Graph, first: usize, span: Span) {
        let op = graph.attentions().last().expect("the layer has attention");
        let projection =
            graph.ops.iter().enumerate().skip(first).find_map(|(at, other)| match other {
                Op::Project { x, norm, weights, out } if *out == op.qkv => {
                    Some((at, x, norm, weights))
                }
                _ => None,
            });
        let (at, &x, norm, weights) = projection.expect("attention follows its projection");
        self.through_ops(isa, graph, first..at, span);

        let mut weights = weights.iter().map(|matrix| &self.matrices[matrix.0]).peekable();
        let queries = weights.next_if(|it| it.shape.rows == op.heads * op.query_stride());
        let skipped = queries.map_or(0, |queries| queries.shape.rows);
        let (x, mut qkv) = ends(&mut self.tensors, graph, span.rows, [x, op.qkv]);
        let norm = (&*self.vectors[norm.weight.0], norm.epsilon);
        let x = self.staging.prepare(isa, x, Some(norm), weights.clone());
        project::stacked(isa, weights, x, Combine::Replace, qkv.strip(skipped, op.qkv_width()));

        let (turns, qkv) = (self.turns.of(op.rope, span), &self.tensors[op.qkv.0]);
        let attend = Attend { isa, op, vectors: &self.vectors, turns, qkv, pos: span.pos };
        attend.extend(self.caches.last_mut().expect("each attention has a cache"), span.rows);
    }

    /// Fills a row of the first `vocabulary` logits for each of a tensor's `rows`.
    pub fn head(
        &mut self,
        isa: impl Isa,
        head: Head,
        (x, rows): (Tensor, Range<usize>),
        vocabulary: usize,
    ) -> Result<(), Problem> {
        let weight = &self.matrices[head.weight.0];
        let width = weight.shape.columns;
        let x = &self.tensors[x.0][rows.start * width..rows.end * width];
        let norm = (&*self.vectors[head.norm.weight.0], head.norm.epsilon);
        let x = self.staging.prepare(isa, x, Some(norm), once(weight));
        let logits = &mut self.logits[..rows.len() * vocabulary];
        let out = Window::new(logits, rows.len(), vocabulary);
        project::stacked(isa, once(weight), x, Combine::Replace, out);
        if all_finite(logits) { Ok(()) } else { Err(bad_logits()) }
    }
}

impl Turns {
    fn of(&mut self, rope: Rope, Span { pos, rows, .. }: Span) -> &[[f32; 2]] {
        let wanted = Some((rope, pos..pos + rows));
        if self.1 != wanted {
            self.0.clear();
            self.0.extend(rope.turns(pos..pos + rows));
            self.1 = wanted;
        }
        &self.0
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
