//! Every quantized type on every instruction set of this machine, from blocks of random bits.

use futures::executor::block_on;
use pooled_engine::cpu::{CpuExecutor, InstructionSet};
use pooled_engine::fixtures::{TINY_SCALES, USUAL_SCALES, quantized_types, random_blocks};
use pooled_engine::graph::*;

use crate::ring::largest_difference;

struct Weights {
    shape: MatrixShape,
    bytes: Vec<u8>,
}

impl Weights {
    fn new(weight_type: WeightType, rows: usize, bytes: Vec<u8>) -> Self {
        let columns =
            bytes.len() / rows / weight_type.bytes(weight_type.block()) * weight_type.block();
        Self { shape: MatrixShape { rows, columns, weight_type }, bytes }
    }

    fn values(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.shape.rows * self.shape.columns];
        self.shape.weight_type.dequantize(&self.bytes, &mut values);
        values
    }

    /// One step's rows on each instruction set. `tolerance` is a share of the largest value.
    fn check(&self, graph: Graph, input: Input, expected: &[f32], tolerance: f32) {
        let graph = Graph { matrices: vec![self.shape], ..graph };
        let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
        assert!(largest > 0.0);
        for instructions in InstructionSet::available() {
            let capacity = Capacity { context: 32, rows: 32 };
            let mut cpu = CpuExecutor::with_instructions(&graph, capacity, instructions).unwrap();
            block_on(cpu.write_rows(Matrix(0), 0, &self.bytes)).unwrap();
            let step = Step::new(0, input, Wanted::Rows);
            let Ok(Output::Values(got)) = block_on(cpu.step(step)) else { panic!("no values") };
            let error = largest_difference(&got, expected) / largest;
            assert!(error <= tolerance, "{instructions:?} {:?}: {error}", self.shape);
        }
    }

    /// `x` is whole numbers that reach ±127 in every 32, which int8 holds exactly.
    fn check_product(&self, x: &[f32]) {
        let (MatrixShape { rows, columns, .. }, values) = (self.shape, self.values());
        let dot = |a: &[f32], b: &[f32]| {
            a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>() as f32
        };
        let expected =
            x.chunks(columns).flat_map(|x| values.chunks(columns).map(|row| dot(row, x)));
        let ops = vec![Op::ProjectAdd { x: Tensor(0), weight: Matrix(0), onto: Tensor(1) }];
        let graph =
            Graph { tensors: vec![columns, rows], ops, output: Tensor(1), ..Graph::default() };
        self.check(graph, Input::Rows(x), &expected.collect::<Vec<_>>(), 1e-5);
    }
}

#[test]
fn products_are_exact_at_awkward_sizes_with_negative_and_subnormal_scales() {
    let mut rng = fastrand::Rng::with_seed(1);
    let sizes = [(1, 1, 1), (17, 3, 2), (33, 2, 3), (95, 5, 5), (64, 9, 23)];
    for (weight_type, (rows, blocks, tokens)) in
        quantized_types().flat_map(|t| sizes.map(|s| (t, s)))
    {
        let columns = blocks * weight_type.block();
        let whole = |n| f32::from(if n % 32 == 5 { -127 } else { rng.i8(-127..) });
        let x: Vec<f32> = (0..tokens * columns).map(whole).collect();
        for scales in [USUAL_SCALES, TINY_SCALES] {
            let bytes = random_blocks(weight_type, rows * columns, scales);
            Weights::new(weight_type, rows, bytes).check_product(&x);
        }
    }
}

#[test]
fn the_largest_quants_times_the_largest_bytes_do_not_overflow() {
    for (weight_type, byte) in quantized_types().flat_map(|t| [0, 0x7f, 0x80, 0xff].map(|b| (t, b)))
    {
        let mut bytes = vec![byte; weight_type.bytes(weight_type.block())];
        weight_type.scales_in_file().for_each(|at| bytes[at..][..2].copy_from_slice(&[0, 0x3c]));
        // A row of zeros alone would leave nothing to compare.
        bytes.extend(random_blocks(weight_type, weight_type.block(), USUAL_SCALES));
        let x = [127.0, -127.0].map(|x| vec![x; weight_type.block()]).concat();
        Weights::new(weight_type, 2, bytes).check_product(&x);
    }
}

#[test]
fn an_embedding_gives_back_its_rows_exactly() {
    for weight_type in quantized_types() {
        let (columns, tokens) = (3 * weight_type.block(), [36, 0, 15, 16, 31, 32]);
        let bytes = random_blocks(weight_type, 37 * columns, 0..0x7c00);
        let table = Weights::new(weight_type, 37, bytes);
        let values = table.values();
        let expected = tokens.map(|token| &values[token as usize * columns..][..columns]).concat();
        let graph =
            Graph { tensors: vec![columns], embedding: Some(Matrix(0)), ..Graph::default() };
        table.check(graph, Input::Tokens(&tokens), &expected, 0.0);
    }
}

#[test]
fn rounding_moves_a_weight_by_about_a_step_at_most() {
    let mut rng = fastrand::Rng::with_seed(2);
    let values: Vec<f32> = (0..2_048).map(|_| 2.0 * rng.f32() - 1.0).collect();
    for weight_type in quantized_types() {
        let mut bytes = Vec::new();
        weight_type.quantize(&values, &mut bytes);
        let error = largest_difference(&Weights::new(weight_type, 1, bytes).values(), &values);
        let step = 2.0 / (1 << weight_type.format().unwrap().bits) as f32;
        assert!(error <= 1.1 * step, "{weight_type:?}: {error}");
    }
}

#[test]
fn every_scale_must_be_finite() {
    for weight_type in quantized_types() {
        let bytes = random_blocks(weight_type, 2 * weight_type.block(), 0..0x7c00);
        assert!(weight_type.all_finite(&bytes));
        for at in weight_type.scales_in_file() {
            let mut bytes = bytes.clone();
            bytes[weight_type.bytes(weight_type.block()) + at + 1] |= 0x7c;
            assert!(!weight_type.all_finite(&bytes), "{weight_type:?} at {at}");
        }
    }
}
