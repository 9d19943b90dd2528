//! From a graph to buffers and dispatches.

use pooled_protocol::problem::Problem;
use wgpu::Buffer;

use super::Gpu;
use super::attention::Attentions;
use super::batch::Batch;
use super::dispatch::{Compiler, Dispatch};
use super::embedding::Embedding;
use super::memory::Memory;
use super::product::{Form, Kind, Product};
use super::sampler::{MOST_PICKED_WORDS, Sampler};
use super::tune::Tuner;
use super::variant::Size;
use super::weights::Weights;
use crate::graph::{Capacity, Graph, Matrix, Norm, Op, Tensor};

/// Everything that a graph keeps on the device.
pub struct Buffers {
    pub batch: Buffer,
    pub tokens: Buffer,
    pub tensors: Vec<Buffer>,
    pub vectors: Vec<Buffer>,
    pub weights: Weights,
    pub attentions: Attentions,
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
        let vector = |&length| memory.storage("a norm", &[length]);
        let vectors = graph.vectors.iter().map(vector).collect::<Result<_, _>>()?;
        let vocabulary = graph.head.map(|head| graph.matrices[head.weight.0].rows);
        let largest_result = 4 * vocabulary.unwrap_or(0).max(MOST_PICKED_WORDS) as u64;
        Ok(Self {
            batch: memory.uniform::<Batch>("the batch"),
            tokens: memory.storage("tokens", &[capacity.rows])?,
            sampler: vocabulary.map(|tokens| Sampler::new(&mut memory, tokens)).transpose()?,
            readback: memory.readback(largest_result.max(tensors[graph.output.0].size())),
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

    /// `None` for an attention.
    fn product(&self, graph: &Graph, op: &Op) -> Option<Product<'_>> {
        let (kind, x, norm, matrices, out) = match *op {
            Op::Project { x, norm, ref weights, out } => {
                (Kind::Plain, x, Some(norm), weights.clone(), out)
            }
            Op::ProjectAdd { x, weight, onto } => (Kind::Added, x, None, vec![weight], onto),
            Op::SwiGlu { x, norm, gate, up, out } => {
                (Kind::Gated, x, Some(norm), vec![gate, up], out)
            }
            Op::Attend(_) | Op::DeltaNet(_) | Op::Experts(_) => return None,
        };
        Some(self.product_into(
            (&self.tensors[out.0], graph.tensors[out.0]),
            kind,
            x,
            norm,
            matrices,
        ))
    }

    fn head(&self, graph: &Graph) -> Option<Product<'_>> {
        let (head, sampler) = graph.head.zip(self.sampler.as_ref())?;
        let out = (&sampler.logits, sampler.tokens);
        Some(self.product_into(out, Kind::Head, graph.output, Some(head.norm), vec![head.weight]))
    }

    fn product_into<'a>(
        &'a self,
        (out, out_width): (&'a Buffer, usize),
        kind: Kind,
        x: Tensor,
        norm: Option<Norm>,
        matrices: Vec<Matrix>,
    ) -> Product<'a> {
        let form = Form { kind, epsilon: norm.map(|norm| norm.epsilon), out_width };
        let norm = norm.map(|norm| &self.vectors[norm.weight.0]);
        Product { x: &self.tensors[x.0], norm, matrices, out, form }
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
            let ops = graph.ops.iter().enumerate().flat_map(|(index, op)| match op {
                Op::Attend(op) => {
                    let inputs = [&buffers.tensors[..], &buffers.vectors[..]];
                    buffers.attentions.plan(
                        &mut compiler,
                        (index, op),
                        inputs,
                        tuner.candidates(rows)[0],
                    )
                }
                _ => planned.next().unwrap_or_default(),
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
