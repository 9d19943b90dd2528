//! A graph in the making, with the checkpoint's name for each of its weights.

use std::collections::BTreeMap;

use crate::graph::{Graph, Matrix, MatrixShape, Norm, Tensor, Vector, WeightType};

pub struct Blueprint {
    /// Its matrices are F32 until a model gives them their types.
    pub graph: Graph,
    pub weights: Vec<Weight>,
    epsilon: f32,
    /// What the present layer's names start with.
    prefix: String,
    tensors: BTreeMap<&'static str, Tensor>,
}

#[derive(Debug, Clone)]
pub struct Weight {
    /// As GGUF has it.
    pub name: String,
    /// The product of all dimensions but the innermost.
    pub rows: usize,
    pub columns: usize,
    pub slot: Slot,
    /// The outermost first.
    dimensions: Vec<usize>,
}

/// A weight's place in the graph.
#[derive(Debug, Clone)]
pub enum Slot {
    Matrix(Matrix),
    Vector(Vector),
    /// Its rows go to these matrices in turn, so many to each.
    Stack(Vec<(Matrix, usize)>),
}

impl Blueprint {
    pub(super) fn new(epsilon: f32) -> Self {
        let (graph, weights, prefix, tensors) = Default::default();
        Self { graph, weights, epsilon, prefix, tensors }
    }

    pub(super) fn enter_layer(&mut self, layer: usize) {
        self.prefix = format!("blk.{layer}.");
    }

    /// The tensor that rows enter and leave by.
    pub(super) fn residual_stream(&mut self, width: usize) -> Tensor {
        let x = self.tensor("x", width);
        (self.graph.input, self.graph.output) = (x, x);
        x
    }

    /// Layers share the tensor of a name.
    pub(super) fn tensor(&mut self, name: &'static str, width: usize) -> Tensor {
        *self.tensors.entry(name).or_insert_with(|| {
            self.graph.tensors.push(width);
            Tensor(self.graph.tensors.len() - 1)
        })
    }

    /// A shape of three dimensions is a matrix for each expert, one below the other.
    pub(super) fn matrix<const RANK: usize>(&mut self, name: &str, shape: [usize; RANK]) -> Matrix {
        let matrix = Matrix(self.graph.matrices.len());
        let name = format!("{}{name}.weight", self.prefix);
        let weight @ Weight { rows, columns, .. } = Weight::new(name, &shape, Slot::Matrix(matrix));
        self.graph.matrices.push(MatrixShape { rows, columns, weight_type: WeightType::F32 });
        self.weights.push(weight);
        matrix
    }

    /// `name` has its suffix, since not every vector's is `.weight`.
    pub(super) fn vector(&mut self, name: &str, shape: &[usize]) -> Vector {
        let vector = Vector(self.graph.vectors.len());
        self.graph.vectors.push(shape.iter().product());
        let name = format!("{}{name}", self.prefix);
        self.weights.push(Weight::new(name, shape, Slot::Vector(vector)));
        vector
    }

    pub(super) fn norm(&mut self, name: &str, length: usize) -> Norm {
        Norm { weight: self.vector(&format!("{name}.weight"), &[length]), epsilon: self.epsilon }
    }
}

impl Weight {
    pub(super) fn new(name: String, dimensions: &[usize], slot: Slot) -> Self {
        let (&columns, outer) = dimensions.split_last().expect("a weight has a dimension");
        Self { name, rows: outer.iter().product(), columns, slot, dimensions: dimensions.into() }
    }

    pub(super) fn dimensions(&self) -> &[usize] {
        &self.dimensions
    }

    /// As a file gives it, the outermost first.
    pub fn shape(&self) -> Vec<u64> {
        self.dimensions.iter().map(|&size| size as u64).collect()
    }

    /// Some writers keep outer dimensions of 1, and others drop them.
    pub fn has_shape(&self, shape: &[u64]) -> bool {
        let trimmed = |shape: Vec<u64>| shape.into_iter().skip_while(|&size| size == 1);
        !shape.is_empty() && trimmed(shape.into()).eq(trimmed(self.shape()))
    }

    /// `None` outside the layers.
    pub fn layer(&self) -> Option<usize> {
        layer_of(&self.name)
    }

    /// The name without its layer and its suffix.
    pub fn part(&self) -> &str {
        let skipped = if self.layer().is_some() { 2 } else { 0 };
        self.name.split('.').nth(skipped).unwrap_or_default()
    }

    /// The embedding or the head.
    pub fn is_vocabulary(&self) -> bool {
        matches!(self.part(), "token_embd" | "output")
    }

    /// The matrices that its rows go to in turn, and how many to each. None for a vector.
    pub fn turns(&self) -> Vec<(Matrix, usize)> {
        match &self.slot {
            Slot::Matrix(matrix) => vec![(*matrix, self.rows)],
            Slot::Vector(_) => Vec::new(),
            Slot::Stack(turns) => turns.clone(),
        }
    }
}

/// The `N` of `blk.N.…`.
pub fn layer_of(name: &str) -> Option<usize> {
    name.strip_prefix("blk.")?.split_once('.')?.0.parse().ok()
}
