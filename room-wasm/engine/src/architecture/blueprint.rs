//! A graph in the making, with the checkpoint's name for each of its weights.

use crate::graph::{Graph, Matrix, MatrixShape, Norm, Tensor, Vector, WeightType};

pub struct Blueprint {
    /// Its matrices are F32 until a model gives them their types.
    pub graph: Graph,
    pub weights: Vec<Weight>,
    epsilon: f32,
    /// What the present layer's names start with.
    prefix: String,
}

#[derive(Debug, Clone)]
pub struct Weight {
    /// As GGUF has it.
    pub name: String,
    /// A vector is one row.
    pub rows: usize,
    pub columns: usize,
    pub slot: Slot,
}

/// A weight's place in the graph.
#[derive(Debug, Clone, Copy)]
pub enum Slot {
    Matrix(Matrix),
    Vector(Vector),
}

impl Blueprint {
    pub(super) fn new(epsilon: f32) -> Self {
        Self { graph: Graph::default(), weights: Vec::new(), epsilon, prefix: String::new() }
    }

    pub(super) fn enter_layer(&mut self, layer: usize) {
        self.prefix = format!("blk.{layer}.");
    }

    /// The tensor that rows enter and leave by.
    pub(super) fn residual_stream(&mut self, width: usize) -> Tensor {
        let x = self.tensor(width);
        (self.graph.input, self.graph.output) = (x, x);
        x
    }

    pub(super) fn tensor(&mut self, width: usize) -> Tensor {
        self.graph.tensors.push(width);
        Tensor(self.graph.tensors.len() - 1)
    }

    pub(super) fn matrix(&mut self, name: &str, [rows, columns]: [usize; 2]) -> Matrix {
        let matrix = Matrix(self.graph.matrices.len());
        self.graph.matrices.push(MatrixShape { rows, columns, weight_type: WeightType::F32 });
        self.name(name, [rows, columns], Slot::Matrix(matrix));
        matrix
    }

    pub(super) fn norm(&mut self, name: &str, length: usize) -> Norm {
        let weight = Vector(self.graph.vectors.len());
        self.graph.vectors.push(length);
        self.name(name, [1, length], Slot::Vector(weight));
        Norm { weight, epsilon: self.epsilon }
    }

    fn name(&mut self, name: &str, [rows, columns]: [usize; 2], slot: Slot) {
        self.weights.push(Weight {
            name: format!("{}{name}.weight", self.prefix),
            rows,
            columns,
            slot,
        });
    }
}

impl Weight {
    /// As a file gives it, the outermost first.
    pub fn shape(&self) -> Vec<u64> {
        match self.slot {
            Slot::Matrix(_) => vec![self.rows as u64, self.columns as u64],
            Slot::Vector(_) => vec![self.columns as u64],
        }
    }

    /// The embedding or the head.
    pub fn is_vocabulary(&self) -> bool {
        matches!(self.name.as_str(), "token_embd.weight" | "output.weight")
    }
}
