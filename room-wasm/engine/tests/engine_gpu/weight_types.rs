//! Every quantized type in every kernel that reads weights, from blocks of random bits.

use std::ops::Range;

use pooled_engine::fixtures::{TINY_SCALES, USUAL_SCALES, quantized_types, random_blocks};
use pooled_engine::gpu::Gpu;
use pooled_engine::graph::WeightType::{self, Q4_1, Q4_K, Q5_0, Q5_K, Q6_K};
use pooled_engine::graph::{Capacity, Input, Matrix, MatrixShape, Op, Wanted};

use crate::twins::{GPU, Net, Twins, each_size, random};

const CAPACITY: Capacity = Capacity { context: 32, rows: 19 };

pub fn matrix(
    net: &mut Net,
    shape: [usize; 2],
    weight_type: WeightType,
    scales: Range<u16>,
) -> Matrix {
    let [rows, columns] = shape;
    net.matrices.push(random_blocks(weight_type, rows * columns, scales));
    net.graph.matrices.push(MatrixShape { rows, columns, weight_type });
    Matrix(net.matrices.len() - 1)
}

fn check(gpu: &Gpu, net: &Net) {
    let x = random(1, CAPACITY.rows * net.graph.tensors[0]);
    Twins::new(gpu, net, CAPACITY).agree(0, Input::Rows(&x), Wanted::Rows, 1e-5);
}

/// `products.rs` has Q8_0 and Q4_0.
#[test]
fn products_agree_in_every_size_of_step() {
    for weight_type in [Q4_1, Q5_0, Q4_K, Q5_K, Q6_K] {
        let (mut net, columns) = (Net::default(), 5 * weight_type.block());
        let (x, onto) = (net.tensor(columns), net.tensor(75));
        let weight = matrix(&mut net, [75, columns], weight_type, USUAL_SCALES);
        (net.graph.ops, net.graph.output) = (vec![Op::ProjectAdd { x, weight, onto }], onto);
        each_size(&GPU, |gpu| check(gpu, &net));
    }
}

#[test]
fn a_gate_and_its_partner_may_differ_in_type() {
    let mut net = Net::default();
    let (x, out, norm) = (net.tensor(256), net.tensor(37), net.norm(256));
    let [gate, up] = [Q4_K, Q6_K].map(|kind| matrix(&mut net, [37, 256], kind, TINY_SCALES));
    (net.graph.ops, net.graph.output) = (vec![Op::SwiGlu { x, norm, gate, up, out }], out);
    each_size(&GPU, |gpu| check(gpu, &net));
}

#[test]
fn embedded_rows_keep_negative_and_subnormal_scales() {
    for weight_type in quantized_types() {
        let (mut net, columns) = (Net::default(), 67 * weight_type.block());
        net.tensor(columns);
        net.graph.embedding = Some(matrix(&mut net, [27, columns], weight_type, TINY_SCALES));
        let tokens = Input::Tokens(&[26, 0, 1, 2, 3, 4, 5, 6, 7, 8, 7]);
        Twins::new(&GPU, &net, CAPACITY).agree(0, tokens, Wanted::Rows, 1e-7);
    }
}
