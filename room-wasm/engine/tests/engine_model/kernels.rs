//! The CPU's operations on every instruction set of this machine, against plain loops.

use fastrand::Rng;
use futures::executor::block_on;
use half::f16;
use pooled_engine::WeightType;
use pooled_engine::cpu::{CpuExecutor, InstructionSet};
use pooled_engine::graph::*;

use crate::ring::largest_difference;

pub const NORM: Norm = Norm { weight: Vector(0), epsilon: 1e-5 };

pub fn random(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| 2.0 * rng.f32() - 1.0).collect()
}

fn encoded(weight_type: WeightType, values: &[f32]) -> Vec<u8> {
    let mut bytes = Vec::new();
    weight_type.quantize(values, &mut bytes);
    bytes
}

fn rounded(weight_type: WeightType, values: &[f32]) -> Vec<f32> {
    let mut out = vec![0.0; values.len()];
    weight_type.dequantize(&encoded(weight_type, values), &mut out);
    out
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>() as f32
}

pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

pub fn normed(x: &[f32], weight: &[f32]) -> Vec<f32> {
    let size = (dot(x, x) / x.len() as f32 + NORM.epsilon).sqrt();
    x.iter().zip(weight).map(|(x, weight)| x / size * weight).collect()
}

/// A graph of one operation, from tensor 0 to tensor 1.
pub struct Trial {
    pub op: Op,
    pub widths: [usize; 2],
    pub weight_type: WeightType,
    pub matrices: Vec<Vec<f32>>,
    pub vectors: Vec<Vec<f32>>,
}

impl Trial {
    /// Feeds `input` in steps of `steps` rows.
    pub fn check(&self, input: &[f32], steps: &[usize], expected: &[f32], tolerance: f32) {
        let graph = self.graph(&vec![self.widths[0]; self.matrices.len()], Tensor(1));
        self.check_graph(&graph, input, steps, expected, tolerance);
    }

    pub fn check_graph(
        &self,
        graph: &Graph,
        input: &[f32],
        steps: &[usize],
        expected: &[f32],
        tolerance: f32,
    ) {
        for instructions in InstructionSet::available() {
            let (mut executor, mut pos, mut got) = (self.load(graph, instructions), 0, Vec::new());
            for rows in steps {
                let input =
                    Input::Rows(&input[pos * self.widths[0]..(pos + rows) * self.widths[0]]);
                let output = block_on(executor.step(Step::new(pos, input, Wanted::Rows)));
                let Ok(Output::Values(values)) = output else { panic!("{output:?}") };
                got.extend(values);
                pos += rows;
            }
            let error = largest_difference(&got, expected);
            assert!(
                error <= tolerance,
                "{instructions:?} {:?} {:?}: {error}",
                self.weight_type,
                self.op
            );
        }
    }

    /// `columns` has each matrix's.
    pub fn graph(&self, columns: &[usize], output: Tensor) -> Graph {
        let shape = |(values, &columns): (&Vec<f32>, _)| MatrixShape {
            rows: values.len() / columns,
            columns,
            weight_type: self.weight_type,
        };
        Graph {
            tensors: self.widths.into(),
            matrices: self.matrices.iter().zip(columns).map(shape).collect(),
            vectors: self.vectors.iter().map(Vec::len).collect(),
            ops: vec![self.op.clone()],
            output,
            ..Graph::default()
        }
    }

    fn load(&self, graph: &Graph, instructions: InstructionSet) -> CpuExecutor {
        let weight_type = self.weight_type;
        let capacity = Capacity { context: 530, rows: 300 };
        let mut executor = CpuExecutor::with_instructions(graph, capacity, instructions).unwrap();
        for (index, values) in self.matrices.iter().enumerate() {
            block_on(executor.write_rows(Matrix(index), 0, &encoded(weight_type, values))).unwrap();
        }
        self.vectors
            .iter()
            .enumerate()
            .for_each(|(index, values)| executor.write_vector(Vector(index), values));
        executor
    }
}

/// Each row of `x` times each row of `matrix`.
pub fn product(weight_type: WeightType, matrix: &[f32], x: &[f32], columns: usize) -> Vec<f32> {
    let matrix = rounded(weight_type, matrix);
    x.chunks(columns).flat_map(|x| matrix.chunks(columns).map(|row| dot(row, x))).collect()
}

/// Rows of whole numbers that reach ±127 in every block, which int8 holds exactly.
fn whole_numbers(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|n| f32::from(if n % 32 == 5 { -127 } else { rng.i8(-127..) })).collect()
}

#[test]
fn float_products_are_exact_for_every_tile_and_awkward_size() {
    let mut rng = Rng::with_seed(1);
    let op = Op::ProjectAdd { x: Tensor(0), weight: Matrix(0), onto: Tensor(1) };
    for weight_type in [WeightType::F32, WeightType::F16, WeightType::BF16] {
        for (rows, columns, tokens) in
            [(1, 32, 1), (17, 96, 2), (33, 64, 3), (95, 160, 5), (64, 288, 23)]
        {
            let (matrix, x) =
                (random(&mut rng, rows * columns), whole_numbers(&mut rng, tokens * columns));
            let once = product(weight_type, &matrix, &x, columns);
            let twice = once.iter().map(|y| 2.0 * y).collect();
            let trial = Trial {
                op: op.clone(),
                widths: [columns, rows],
                weight_type,
                matrices: vec![matrix],
                vectors: vec![],
            };
            trial.check(&x.repeat(2), &[tokens; 2], &[once, twice].concat(), 0.02);
        }
    }
}

#[test]
fn extreme_bytes_do_not_overflow() {
    let op = Op::ProjectAdd { x: Tensor(0), weight: Matrix(0), onto: Tensor(1) };
    // Steady, alternating by pairs, and opposed to the block's first value.
    let patterns: [fn(usize) -> bool; 3] = [|_| true, |n| n % 4 < 2, |n| n == 0];
    let signs =
        patterns.iter().flat_map(|up| (0..32).map(move |n| if up(n) { 127.0 } else { -127.0 }));
    let values: Vec<f32> = signs.clone().chain(signs.map(|x| -x)).collect();
    for weight_type in [WeightType::Q8_0, WeightType::Q4_0] {
        let trial = Trial {
            op: op.clone(),
            widths: [32, 6],
            weight_type,
            matrices: vec![values.clone()],
            vectors: vec![],
        };
        trial.check(&values, &[6], &product(weight_type, &values, &values, 32), 0.0);
    }
}

#[test]
fn projections_and_swiglu_follow_their_definitions() {
    let (mut rng, columns, weight_type) = (Rng::with_seed(2), 96, WeightType::F16);
    let (x, out) = (Tensor(0), Tensor(1));
    for rows in [37, 64] {
        let input = random(&mut rng, 11 * columns);
        // Large enough for `silu` to saturate at both ends.
        let weight: Vec<f32> = random(&mut rng, columns).iter().map(|x| 20.0 * x).collect();
        let matrices = vec![random(&mut rng, rows * columns), random(&mut rng, rows * columns)];
        let normed: Vec<f32> = input.chunks(columns).flat_map(|x| normed(x, &weight)).collect();

        let stacked = product(weight_type, &matrices.concat(), &normed, columns);
        let op = Op::Project { x, norm: NORM, weights: vec![Matrix(0), Matrix(1)], out };
        let trial =
            Trial { op, widths: [columns, 2 * rows], weight_type, matrices, vectors: vec![weight] };
        trial.check(&input, &[10, 1], &stacked, 3e-4);

        let pairs = stacked.chunks(2 * rows).flat_map(|both| both.iter().zip(&both[rows..]));
        let gated: Vec<f32> = pairs.map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
        let op = Op::SwiGlu { x, norm: NORM, gate: Matrix(0), up: Matrix(1), out };
        Trial { op, widths: [columns, rows], ..trial }.check(&input, &[10, 1], &gated, 0.05);
    }
}

fn rotated(rope: Rope, position: usize, mut head: Vec<f32>) -> Vec<f32> {
    for j in 0..rope.size / 2 {
        let angle = position as f64 * f64::from(rope.base).powf(-2.0 * j as f64 / rope.size as f64);
        let (sin, cos) = (angle.sin() as f32, angle.cos() as f32);
        let (a, b) =
            if rope.pairs == Pairs::Adjacent { (2 * j, 2 * j + 1) } else { (j, j + rope.size / 2) };
        (head[a], head[b]) = (head[a] * cos - head[b] * sin, head[a] * sin + head[b] * cos);
    }
    head
}

fn attended(op: &Attention, norms: &[Vec<f32>], qkv: &[f32]) -> Vec<f32> {
    let &Attention { heads, kv_heads, head_size, rope, .. } = op;
    let stride = heads + 2 * kv_heads;
    let prepare = |(n, head): (usize, &[f32])| {
        let (is_key, is_value) = (n % stride >= heads, n % stride >= heads + kv_heads);
        let mut head = head.to_vec();
        if !is_value {
            head = op.qk_norm.map_or(head.clone(), |_| normed(&head, &norms[usize::from(is_key)]));
            head = rotated(rope, n / stride, head);
        }
        head.iter().map(|&x| if is_key { f16::from_f32(x).to_f32() } else { x }).collect()
    };
    let all: Vec<Vec<f32>> = qkv.chunks(head_size).enumerate().map(prepare).collect();
    let rows: Vec<_> = all.chunks(stride).collect();
    let mut out = Vec::new();
    for (position, head) in (0..rows.len()).flat_map(|row| (0..heads).map(move |head| (row, head)))
    {
        let (key, past) = (heads + head / (heads / kv_heads), &rows[..=position]);
        let scores = past
            .iter()
            .map(|row| dot(&rows[position][head], &row[key]) / (head_size as f32).sqrt());
        let weights: Vec<f32> = scores.map(f32::exp).collect();
        let value = |at: usize| {
            past.iter().zip(&weights).map(|(row, w)| w * row[key + kv_heads][at]).sum::<f32>()
        };
        let total: f32 = weights.iter().sum();
        out.extend((0..head_size).map(|at| value(at) / total));
    }
    out
}

#[test]
fn attention_follows_its_definition_across_segments() {
    let mut rng = Rng::with_seed(3);
    let cases = [
        (6, 2, 64, 64, Pairs::Adjacent, false, &[1, 250, 9, 1, 251, 1, 17][..]),
        (2, 2, 96, 32, Pairs::Halves, true, &[255, 1, 1, 2]),
        (26, 1, 32, 32, Pairs::Halves, false, &[257, 1]),
        (4, 1, 256, 64, Pairs::Halves, true, &[33, 1]),
    ];
    for (heads, kv_heads, head_size, size, pairs, has_norm, steps) in cases {
        let qk_norm = has_norm.then_some([NORM, Norm { weight: Vector(1), ..NORM }]);
        let rope = Rope { base: 1e4, size, pairs };
        let op = Attention {
            qkv: Tensor(0),
            heads,
            kv_heads,
            head_size,
            qk_norm,
            rope,
            gated: false,
            out: Tensor(1),
        };
        let widths = [(heads + 2 * kv_heads) * head_size, heads * head_size];
        let vectors = vec![random(&mut rng, head_size), random(&mut rng, head_size)];
        let qkv = random(&mut rng, steps.iter().sum::<usize>() * widths[0]);
        let qkv: Vec<f32> = qkv.iter().map(|x| 3.0 * x).collect();
        let expected = attended(&op, &vectors, &qkv);
        let trial = Trial {
            op: Op::Attend(op.clone()),
            widths,
            weight_type: WeightType::F16,
            matrices: vec![],
            vectors,
        };
        trial.check(&qkv, steps, &expected, 3e-4);

        // The same with each query as its own gate, but reversed.
        let (mut input, mut gates) = (Vec::new(), Vec::new());
        for (queries, rest) in qkv.chunks(widths[0]).map(|row| row.split_at(widths[1])) {
            for query in queries.chunks(head_size) {
                input.extend(query.iter().chain(query.iter().rev()));
                gates.extend(query.iter().rev());
            }
            input.extend(rest);
        }
        let gated: Vec<_> = expected.iter().zip(gates).map(|(y, gate)| y * sigmoid(gate)).collect();
        let op = Attention { gated: true, ..op };
        let widths = [op.qkv_width(), widths[1]];
        Trial { op: Op::Attend(op), widths, ..trial }.check(&input, steps, &gated, 3e-4);
    }
}
