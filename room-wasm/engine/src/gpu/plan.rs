//! From a graph to buffers and dispatches.

use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::attention::Attentions;
use super::batch::Batch;
use super::delta_net::States;
use super::dispatch::{Compiler, Dispatch};
use super::embedding::Embedding;
use super::experts::Mixtures;
use super::form::{Form, Kind};
use super::memory::Memory;
use super::product::Product;
use super::sampler::{MOST_PICKED_WORDS, Sampler};
use super::tune::Tuner;
use super::variant::Size;
use super::weights::Weights;
use super::{Gpu, Variant};
use crate::graph::{Capacity, Experts, Graph, Matrix, Norm, Op, Tensor};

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
    sampler: Option<Sampler>,
    pub readback: Buffer,
    _memory: Memory,
}

#[derive(Default)]
pub struct Plan {
    pub embedding: Embedding,
    /// For each [`Size`] up to the capacity's.
    pub ops: Vec<Vec<Dispatch>>,
    pub head: Vec<Dispatch>,
    pub sampling: Vec<Dispatch>,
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
        Ok(Self {
            batch: memory.uniform::<Batch>("the batch"),
            tokens: memory.storage("tokens", &[capacity.rows])?,
            sampler: vocabulary.map(|tokens| Sampler::new(&mut memory, tokens)).transpose()?,
            readback: memory.readback(4 * largest_result as u64),
            states: States::new(&mut memory, graph)?,
            mixtures: Mixtures::new(&mut memory, graph, capacity.rows)?,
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

    fn head(&self, graph: &Graph) -> Option<Product<'_>> {
        let (head, sampler) = graph.head.zip(self.sampler.as_ref())?;
        let x = (&self.tensors[graph.output.0], graph.tensors[graph.output.0]);
        let ends = [x, (&sampler.logits, sampler.tokens)];
        Some(self.product_between(ends, Kind::Head, Some(head.norm), vec![head.weight]))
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
        Product { x, norm, matrices, routes: None, out, form }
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
                let rest =
                    self.mixtures.plan(compiler, (graph, &self.weights), op, inputs, variant);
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
        let mut compiler = Compiler::new(gpu, &buffers.batch);
        let tuner = Tuner::new(gpu, graph, buffers).await?;
        let mut plan = Self::default();

        let products: Vec<_> =
            graph.ops.iter().filter_map(|op| buffers.product(graph, op)).collect();
        for size in Size::ALL.into_iter().take(Size::of(capacity.rows) as usize + 1) {
            let rows = size.most_rows().min(capacity.rows);
            let mut planned = tuner.plan(&mut compiler, &products, rows).await?.into_iter();
            let variant = tuner.candidates(rows)[0];
            let ops = (0..graph.ops.len()).flat_map(|index| {
                let product = || planned.next().unwrap_or_default();
                buffers.plan_op(&mut compiler, (graph, index), variant, product)
            });
            plan.ops.push(gpu.scoped(|| Ok(ops.collect())).await?);
        }

        let head = tuner.plan(&mut compiler, buffers.head(graph).as_slice(), 1).await?;
        plan.head = head.into_iter().flatten().collect();
        gpu.scoped(|| {
            plan.sampling
                .extend(buffers.sampler.iter().flat_map(|sampler| sampler.plan(&mut compiler)));
            if let Some(table) = graph.embedding {
                let table = (table, graph.matrices[table.0].rows);
                let ends = [&buffers.tokens, &buffers.tensors[graph.input.0]];
                plan.embedding = Embedding::plan(&mut compiler, &buffers.weights, table, ends);
            }
            Ok(plan)
        })
        .await
    }
}
