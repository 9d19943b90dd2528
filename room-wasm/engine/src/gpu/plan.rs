//! From a graph to buffers and dispatches.

use std::ops::Range;

use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::attention::Attentions;
use super::batch::{Batch, MOST_PICKS};
use super::delta_net::States;
use super::dispatch::{Compiler, Dispatch};
use super::draft::Drafter;
use super::embedding::Embedding;
use super::experts::{Mixtures, widest_input};
use super::form::{Form, Kind};
use super::memory::Memory;
use super::product::{Product, ROUNDED_BLOCK_WORDS};
use super::sampler::{MOST_PICKED_WORDS, Sampler};
use super::tune::Tuner;
use super::variant::Size;
use super::weights::Weights;
use super::{Gpu, Variant};
use crate::graph::{Attention, Capacity, Draft, Experts, Graph, Head, Matrix, Norm, Op, Tensor};

/// Everything that a graph keeps on the device.
pub struct Buffers {
    pub batch: Buffer,
    pub tokens: Buffer,
    pub tensors: Vec<Buffer>,
    pub vectors: Vec<Buffer>,
    pub weights: Weights,
    pub attentions: Attentions,
    pub states: States,
    mixtures: Mixtures,
    rounded: Buffer,
    sampler: Option<Sampler>,
    pub drafter: Option<Drafter>,
    pub readback: Buffer,
    _memory: Memory,
}

#[derive(Default)]
pub struct Plan {
    pub embedding: Embedding,
    pub trunk: BySize,
    /// By the count of picks.
    pub head: BySize,
    pub sampling: Vec<Dispatch>,
    /// The DeltaNets alone, to replay their journals.
    pub settling: Vec<Dispatch>,
    pub draft: DraftPlan,
}

/// Empty where the graph has no draft layer.
#[derive(Default)]
pub struct DraftPlan {
    pub embedding: Embedding,
    /// After the trunk's output, and after a guess.
    pub joins: Vec<Dispatch>,
    /// The ops before its attention.
    pub opening: BySize,
    pub cache_write: Vec<Dispatch>,
    /// For one row, from its attention to its logits.
    pub rest: Vec<Dispatch>,
}

/// Dispatches for each [`Size`] that a step can have.
#[derive(Default)]
pub struct BySize(Vec<Vec<Dispatch>>);

impl BySize {
    pub fn of(&self, rows: u32) -> &[Dispatch] {
        &self.0[Size::of(rows as usize) as usize]
    }
}

impl Buffers {
    pub fn new(gpu: &Gpu, graph: &Graph, capacity: Capacity) -> Result<Self, Problem> {
        let mut memory = Memory::new(gpu);
        // First what may be refused, before gigabytes are taken for nothing.
        let attentions = Attentions::new(gpu, &mut memory, graph, capacity)?;
        let tensor = |&width| memory.storage("activations", &[capacity.rows, width]);
        let tensors = graph.tensors.iter().map(tensor).collect::<Result<Vec<_>, _>>()?;
        let vector = |&length| memory.storage("a vector", &[length]);
        let vectors = graph.vectors.iter().map(vector).collect::<Result<_, _>>()?;
        let vocabulary = graph.head.map(|head| graph.matrices[head.weight.0].rows);
        let output = capacity.rows * graph.tensors[graph.output.0];
        let largest_result = vocabulary.unwrap_or(0).max(MOST_PICKED_WORDS).max(output);
        let picks = capacity.rows.min(MOST_PICKS);
        let sampler = vocabulary.map(|tokens| Sampler::new(&mut memory, tokens, picks));
        let drafter = graph.draft.map(|layer| Drafter::new(&mut memory, (graph, layer), &tensors));
        let rounded = [capacity.rows, widest_input(graph) / 32, ROUNDED_BLOCK_WORDS];
        Ok(Self {
            batch: memory.uniform::<Batch>("the batch"),
            tokens: memory.storage("tokens", &[capacity.rows])?,
            sampler: sampler.transpose()?,
            drafter: drafter.transpose()?,
            readback: memory.readback(4 * largest_result as u64),
            states: States::new(&mut memory, graph)?,
            mixtures: Mixtures::new(&mut memory, graph, capacity.rows)?,
            rounded: memory.storage("rounded activations", &rounded)?,
            weights: Weights::new(&mut memory, graph)?,
            tensors,
            vectors,
            attentions,
            _memory: memory,
        })
    }

    pub fn sampler(&self) -> &Sampler {
        self.sampler.as_ref().expect("a stage asks only a graph with a head for logits")
    }

    /// What a checkpoint copies.
    pub fn recurrent_state(&self) -> impl Iterator<Item = &Buffer> {
        self.states.buffers().chain(self.drafter.iter().map(|drafter| &drafter.kept))
    }

    /// The product that an op starts with, if any.
    fn product(&self, graph: &Graph, op: &Op) -> Option<Product<'_>> {
        let tensor = |Tensor(index)| (&self.tensors[index], graph.tensors[index]);
        let (kind, x, norm, matrices, out) = match *op {
            Op::Project { x, norm, ref weights, out } => {
                (Kind::Plain, x, Some(norm), weights.clone(), tensor(out))
            }
            Op::ProjectAdd { x, weight, onto } => {
                (Kind::Added, x, None, vec![weight], tensor(onto))
            }
            Op::SwiGlu { x, norm, gate, up, out } => {
                (Kind::Gated, x, Some(norm), vec![gate, up], tensor(out))
            }
            Op::Experts(Experts { x, norm, router, count, .. }) => {
                (Kind::Plain, x, Some(norm), vec![router], (&self.mixtures.logits, count))
            }
            Op::Attend(_) | Op::DeltaNet(_) => return None,
        };
        Some(self.product_between([tensor(x), out], kind, norm, matrices))
    }

    /// Rows of logits lie `stride` apart, and end there if the head has more.
    fn head(&self, graph: &Graph, Tensor(x): Tensor, head: Head, stride: usize) -> Product<'_> {
        let ends = [(&self.tensors[x], graph.tensors[x]), (&self.sampler().logits, stride)];
        self.product_between(ends, Kind::Head, Some(head.norm), vec![head.weight])
    }

    /// Each end is a buffer and its width.
    fn product_between<'a>(
        &'a self,
        [(x, in_width), (out, out_width)]: [(&'a Buffer, usize); 2],
        kind: Kind,
        norm: Option<Norm>,
        matrices: Vec<Matrix>,
    ) -> Product<'a> {
        let form = Form::new(kind, norm, [in_width, out_width]);
        let norm = norm.map(|norm| &self.vectors[norm.weight.0]);
        Product { x, rounded: &self.rounded, norm, matrices, routes: None, out, form }
    }

    /// The dispatches of the graph's op `index`. `product` gives those of its first product.
    fn plan_op(
        &self,
        compiler: &mut Compiler,
        (graph, index): (&Graph, usize),
        variant: Variant,
        product: impl FnOnce() -> Vec<Dispatch>,
    ) -> Vec<Dispatch> {
        let inputs = [&self.tensors[..], &self.vectors[..]];
        match &graph.ops[index] {
            Op::Project { .. } | Op::ProjectAdd { .. } | Op::SwiGlu { .. } => product(),
            Op::Attend(op) => self.attentions.plan(compiler, (index, op), inputs, variant),
            Op::DeltaNet(op) => vec![self.states.plan(compiler, (index, op), inputs)],
            Op::Experts(op) => {
                let shared = (graph, &self.weights, &self.rounded);
                let rest = self.mixtures.plan(compiler, shared, op, inputs, variant);
                product().into_iter().chain(rest).collect()
            }
        }
    }
}

impl Plan {
    /// The weights must be loaded, since variants are timed on them.
    pub async fn new(
        gpu: &Gpu,
        graph: &Graph,
        capacity: Capacity,
        buffers: &Buffers,
    ) -> Result<Self, Problem> {
        let compiler = Compiler::new(gpu, &buffers.batch);
        let tuner = Tuner::new(gpu, graph, buffers).await?;
        let mut planner = Planner { gpu, graph, buffers, compiler, tuner, plan: Self::default() };
        for rows in most_rows_of_sizes(capacity.rows) {
            planner.ops(rows).await?;
        }
        if let Some(head) = graph.head {
            planner.heads(head, capacity.rows.min(MOST_PICKS)).await?;
        }
        gpu.scoped(|| Ok(planner.finish())).await
    }
}

fn most_rows_of_sizes(most: usize) -> impl Iterator<Item = usize> {
    let sizes = Size::ALL.into_iter().take(Size::of(most) as usize + 1);
    sizes.map(move |size| size.most_rows().min(most))
}

struct Planner<'a> {
    gpu: &'a Gpu,
    graph: &'a Graph,
    buffers: &'a Buffers,
    compiler: Compiler<'a>,
    tuner: Tuner<'a>,
    plan: Plan,
}

impl Planner<'_> {
    /// For the next size. The draft layer goes past its cache write only with one row.
    async fn ops(&mut self, rows: usize) -> Result<(), Problem> {
        let &mut Self { gpu, graph, buffers, ref mut compiler, ref mut tuner, ref mut plan } = self;
        let (trunk_end, attention) = (graph.trunk().end, draft_attention(graph));
        let opening_end = attention.map_or(trunk_end, |(index, _)| index);
        let ops = if rows == 1 { &graph.ops } else { &graph.ops[..opening_end] };
        let products: Vec<_> = ops.iter().filter_map(|op| buffers.product(graph, op)).collect();
        let mut planned = tuner.plan(compiler, &products, rows).await?.into_iter();
        let variant = tuner.untimed(rows);
        let parts = [0..trunk_end, trunk_end..opening_end, opening_end..ops.len()];
        let plan_part = |part: Range<usize>| -> Vec<Dispatch> {
            let ops = part.flat_map(|index| {
                let product = || planned.next().unwrap_or_default();
                buffers.plan_op(compiler, (graph, index), variant, product)
            });
            ops.collect()
        };
        let [trunk, opening, rest] = gpu.scoped(|| Ok(parts.map(plan_part))).await?;
        plan.trunk.0.push(trunk);
        plan.draft.opening.0.push(opening);
        plan.draft.rest.extend(rest);
        Ok(())
    }

    async fn heads(&mut self, head: Head, most_picks: usize) -> Result<(), Problem> {
        let &mut Self { graph, buffers, ref mut compiler, ref mut tuner, ref mut plan, .. } = self;
        let whole = [buffers.head(graph, graph.output, head, buffers.sampler().stride())];
        for picks in most_rows_of_sizes(most_picks) {
            plan.head.0.extend(tuner.plan(compiler, &whole, picks).await?);
        }
        if let Some(Draft { x, norm, vocabulary, .. }) = graph.draft {
            let cut = [buffers.head(graph, x, Head { norm, ..head }, vocabulary)];
            plan.draft.rest.extend(tuner.plan(compiler, &cut, 1).await?.into_iter().flatten());
        }
        Ok(())
    }

    /// Adds all that has no variants.
    fn finish(self) -> Plan {
        let Self { graph, buffers, mut compiler, mut plan, .. } = self;
        let (compiler, inputs) = (&mut compiler, [&buffers.tensors[..], &buffers.vectors[..]]);
        plan.sampling.extend(buffers.sampler.iter().flat_map(|sampler| sampler.plan(compiler)));
        for (index, op) in graph.ops.iter().enumerate() {
            if let Op::DeltaNet(op) = op {
                plan.settling.push(buffers.states.plan(compiler, (index, op), inputs));
            }
        }
        let Some(table) = graph.embedding else { return plan };
        let embedding = |compiler: &mut Compiler, Tensor(out)| {
            let table = (table, graph.matrices[table.0].rows);
            let ends = [&buffers.tokens, &buffers.tensors[out]];
            Embedding::plan(compiler, &buffers.weights, table, ends)
        };
        plan.embedding = embedding(compiler, graph.input);
        if let (Some(drafter), Some(head), Some(attention)) =
            (&buffers.drafter, graph.head, draft_attention(graph))
        {
            let (norms, draft) = ([head.norm, drafter.layer.norm], &mut plan.draft);
            draft.embedding = embedding(compiler, drafter.layer.x);
            draft.joins = norms.map(|norm| drafter.plan_join(compiler, norm, inputs)).into();
            draft.cache_write = buffers.attentions.plan_cache_write(compiler, attention, inputs);
        }
        plan
    }
}

/// With its index among the ops.
fn draft_attention(graph: &Graph) -> Option<(usize, &Attention)> {
    let mut ops = graph.ops.iter().enumerate().skip(graph.trunk().end);
    ops.find_map(|(index, op)| if let Op::Attend(op) = op { Some((index, op)) } else { None })
}
