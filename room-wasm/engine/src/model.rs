//! A model whose headers have been read and checked, and what running it takes.

use std::collections::BTreeMap;

use pooled_protocol::model::TextAssets;
use pooled_protocol::options::Quant;
use pooled_protocol::pass::{MAX_DRAFTS, PAGE};
use pooled_protocol::pool::Needs;
use pooled_protocol::problem::Problem;

use crate::architecture::{Blueprint, Config, Mixture, Weight};
use crate::files::{Checkpoint, Stored};
use crate::graph::{Experts, Graph, MatrixShape, WeightType};
use crate::source::{AnySource, Source};
use crate::stage::{LoadedStage, StagePlan};
use crate::synthetic;

pub struct Model {
    pub(crate) config: Config,
    /// By GGUF's names. A synthetic model has none.
    pub(crate) tensors: Option<BTreeMap<String, Stored>>,
    quant: Quant,
    /// A synthetic model's types, where it has those of a published file.
    mix: Option<synthetic::Mix>,
    text: Option<TextAssets>,
}

impl Model {
    /// Reads headers and small files only. Whatever could not be run is refused here.
    pub async fn open(source: &impl Source, quant: Quant) -> Result<Self, Problem> {
        let mut checkpoint = Checkpoint::open(&AnySource::new(source), quant).await?;
        checkpoint.check(source.files())?;
        let Checkpoint { config, tensors, text, quant, .. } = checkpoint;
        Ok(Self { config, tensors: Some(tensors), quant, mix: None, text: Some(text) })
    }

    /// A catalogue model's true shapes with random weights. It loads from [`crate::NoFiles`].
    pub fn synthetic(id: &str, quant: Quant) -> Result<Self, Problem> {
        let (config, mix) = synthetic::shapes(id)?;
        Ok(Self { config, tensors: None, quant, mix, text: None })
    }

    pub fn layers(&self) -> u32 {
        self.config.layers as u32
    }

    /// Rows of the embedding, which may be more than the tokenizer has tokens.
    pub fn vocabulary(&self) -> u32 {
        self.config.vocabulary as u32
    }

    pub fn max_context(&self) -> u32 {
        self.config.max_context as u32
    }

    /// Whether it has a draft layer that can be run.
    pub fn has_draft_layer(&self) -> bool {
        self.config.draft
    }

    /// The tokenizer and the chat template, once. A synthetic model has none.
    pub fn take_text(&mut self) -> Option<TextAssets> {
        self.text.take()
    }

    /// The bytes of a stage's weights, caches, state, least checkpoints and scratch, on either
    /// executor.
    pub fn memory_needed(&self, plan: &StagePlan) -> u64 {
        let (graph, context) = (self.blueprint(plan).graph, u64::from(plan.context));
        kept_bytes(&graph, context) + self.scratch_bytes(&graph, context)
    }

    /// The same layer by layer, with the scratch of a stage that has every kind of layer.
    pub fn needs(&self, context: u32) -> Needs {
        let whole = StagePlan::whole(self, context);
        let lent = |layers| StagePlan { layers, ends: false, ..whole.clone() };
        let layer = |at| kept_bytes(&self.graph(&lent(at..at + 1)), context.into());
        let layers: Vec<_> = whole.layers.clone().map(layer).collect();
        let beside_layers = |plan| self.memory_needed(plan) - layers.iter().sum::<u64>();
        Needs {
            host: beside_layers(&whole),
            lender: beside_layers(&lent(whole.layers.clone())),
            read_per_layer: self.bytes_per_token(0) / u64::from(self.layers()),
            layers,
        }
    }

    /// The bytes that each of a stage's slots adds.
    pub fn slot_bytes(&self, plan: &StagePlan) -> u64 {
        u64::from(PAGE) * self.blueprint(plan).graph.position_bytes()
    }

    /// The bytes that each of a stage's checkpoints adds.
    pub fn checkpoint_bytes(&self, plan: &StagePlan) -> u64 {
        self.blueprint(plan).graph.state_bytes()
    }

    /// Whether any layer has recurrent state. Then every stage keeps to its rules.
    pub fn is_recurrent(&self) -> bool {
        self.checkpoint_bytes(&StagePlan::whole(self, 1)) > 0
    }

    /// The bytes of weights, caches and state that decoding one token reads, after `depth` others.
    pub fn bytes_per_token(&self, depth: u32) -> u64 {
        let graph = self.blueprint(&StagePlan::whole(self, depth)).graph;
        let lookup_only = graph.embedding.filter(|_| !self.config.tied_head);
        let unread = lookup_only.map_or(0, |table| graph.matrices[table.0].bytes());
        let unchosen = |op: &Experts| {
            let all: u64 =
                [op.gate, op.up, op.down].map(|m| graph.matrices[m.0].bytes()).iter().sum();
            all / op.count as u64 * (op.count - op.used) as u64
        };
        let weights = weight_bytes(&graph) - unread - graph.experts().map(unchosen).sum::<u64>();
        weights + u64::from(depth) * graph.position_bytes() + graph.state_bytes()
    }

    /// The plan's graph, with its matrices in the types that they run in.
    pub fn graph(&self, plan: &StagePlan) -> Graph {
        self.blueprint(plan).graph
    }

    /// That graph, with the names of its weights.
    pub(crate) fn blueprint(&self, plan: &StagePlan) -> Blueprint {
        let layers = plan.layers.start as usize..plan.layers.end.min(self.layers()) as usize;
        let mut blueprint = self.config.describe(layers, plan.ends);
        if plan.draft && plan.ends {
            self.config.describe_draft(&mut blueprint);
        }
        if let Some(draft) = &mut blueprint.graph.draft {
            draft.on_return = plan.layers.end < self.layers();
        }
        if let Some(tensors) = &self.tensors {
            blueprint.stack_as_in(tensors);
        }
        for weight in &blueprint.weights {
            for (matrix, _) in weight.turns() {
                blueprint.graph.matrices[matrix.0].weight_type = self.running_type(weight);
            }
        }
        blueprint
    }

    fn running_type(&self, weight: &Weight) -> WeightType {
        if let Some(mix) = self.mix {
            return mix(weight);
        }
        match (self.quant, &self.tensors) {
            // An error in the head reaches the logits directly, so it keeps eight bits.
            (Quant::Q4_0, _) if !weight.is_vocabulary() => WeightType::Q4_0,
            (Quant::Q4_0 | Quant::Q8_0, _) => WeightType::Q8_0,
            (Quant::None, Some(tensors)) => tensors[&weight.name].weight_type,
            (Quant::None, None) => WeightType::BF16,
        }
    }

    /// An estimate: a step's tensors and what the ops keep for each row, the logits and the
    /// sampler's lists, and attention's partial results.
    fn scratch_bytes(&self, graph: &Graph, context: u64) -> u64 {
        const MOST_ROWS: u64 = 256;
        let Config { width, ffn_width, heads, head_size, vocabulary, mixture, .. } = self.config;
        let visits = mixture.map_or(0, |Mixture { count, used, expert_width }| {
            count + (used + 1) * (width + expert_width.max(ffn_width))
        });
        let row = graph.tensors.iter().sum::<usize>() + width + 2 * heads * head_size + visits;
        // The GPU keeps each pick's logits twice.
        let sampler = graph.head.map_or(0, |_| ((2 * MAX_DRAFTS + 10) * vocabulary) as u64);
        4 * (MOST_ROWS * row as u64 + sampler + context * heads as u64)
    }
}

/// What grows with a stage's layers: weights, caches, state and least checkpoints, and the journal
/// of drafts, in which the GPU keeps what a draft does beside its input.
fn kept_bytes(graph: &Graph, context: u64) -> u64 {
    let states = u64::from(1 + LoadedStage::LEAST_CHECKPOINTS) * graph.state_bytes();
    weight_bytes(graph) + context * graph.position_bytes() + states + 2 * graph.journal_bytes()
}

fn weight_bytes(graph: &Graph) -> u64 {
    let vectors = graph.vectors.iter().map(|&length| 4 * length as u64);
    graph.matrices.iter().map(MatrixShape::bytes).chain(vectors).sum()
}
