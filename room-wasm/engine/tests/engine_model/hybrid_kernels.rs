//! The CPU's DeltaNet and experts on every instruction set of this machine, against plain loops.

use fastrand::Rng;
use pooled_engine::WeightType;
use pooled_engine::graph::*;

use crate::kernels::{NORM, Trial, dot, normed, product, random, sigmoid};

fn silu(x: f32) -> f32 {
    x * sigmoid(x)
}

fn delta_rule(op: &DeltaNet, [norm, conv, a, dt_bias]: &[Vec<f32>; 4], input: &[f32]) -> Vec<f32> {
    let &DeltaNet { key_heads, value_heads, head_size: size, taps, .. } = op;
    let rows: Vec<_> = input.chunks(op.projected_width()).collect();
    // `[head, value, key]`
    let (mut state, mut out) = (vec![vec![vec![0.0; size]; size]; value_heads], Vec::new());
    for (t, row) in rows.iter().enumerate() {
        let tap = |c: usize, back: usize| conv[c * taps + taps - 1 - back] * rows[t - back][c];
        let convolved = |c| silu((0..taps.min(t + 1)).map(|back| tap(c, back)).sum());
        let mixed: Vec<f32> = (0..op.channels()).map(convolved).collect();
        let heads: Vec<_> = mixed.chunks(size).collect();
        let (z, gates) = row[op.channels()..].split_at(value_heads * size);
        for (h, columns) in state.iter_mut().enumerate() {
            let [q, k] = [0, key_heads].map(|first| heads[first + h % key_heads]).map(|x| {
                x.iter().map(|value| value / (dot(x, x) + NORM.epsilon).sqrt()).collect::<Vec<_>>()
            });
            let softplus = f64::from(gates[value_heads + h] + dt_bias[h]).exp().ln_1p() as f32;
            for (column, v) in columns.iter_mut().zip(heads[2 * key_heads + h]) {
                column.iter_mut().for_each(|s| *s *= (a[h] * softplus).exp());
                let change = sigmoid(gates[h]) * (v - dot(column, &k));
                column.iter_mut().zip(&k).for_each(|(s, k)| *s += k * change);
            }
            let read: Vec<_> = columns.iter().map(|s| dot(s, &q) / (size as f32).sqrt()).collect();
            out.extend(normed(&read, norm).iter().zip(&z[h * size..]).map(|(o, &z)| o * silu(z)));
        }
    }
    out
}

#[test]
fn the_delta_rule_follows_its_definition_across_steps() {
    let mut rng = Rng::with_seed(4);
    let cases =
        [(2, 6, 128, 4, &[1, 1, 2, 9, 1][..]), (3, 3, 32, 2, &[40, 1]), (1, 2, 96, 3, &[2, 5])];
    for (key_heads, value_heads, head_size, taps, steps) in cases {
        let [conv, a, dt_bias] = [1, 2, 3].map(Vector);
        let (projected, out) = (Tensor(0), Tensor(1));
        let op = DeltaNet {
            projected,
            key_heads,
            value_heads,
            head_size,
            taps,
            conv,
            a,
            dt_bias,
            norm: NORM,
            out,
        };
        let lengths = [head_size, op.channels() * taps, value_heads, value_heads];
        let mut vectors = lengths.map(|length| random(&mut rng, length));
        vectors[2].iter_mut().for_each(|a| *a = -a.abs());
        // One head forgets at once, and would overflow a plain softplus.
        vectors[3][0] = 200.0;
        let widths = [op.projected_width(), value_heads * head_size];
        let input = random(&mut rng, steps.iter().sum::<usize>() * widths[0]);
        let input: Vec<f32> = input.iter().map(|x| 3.0 * x).collect();
        let expected = delta_rule(&op, &vectors, &input);
        let (op, vectors) = (Op::DeltaNet(op), vectors.into());
        let trial = Trial { op, widths, weight_type: WeightType::F32, matrices: vec![], vectors };
        trial.check(&input, steps, &expected, 3e-4);
    }
}

const WIDTH: usize = 64;

fn network([gate, up, down]: [&[f32]; 3], u: &[f32]) -> Vec<f32> {
    let [gate, up] = [gate, up].map(|matrix| product(WeightType::F32, matrix, u, WIDTH));
    let hidden: Vec<_> = gate.iter().zip(up).map(|(&gate, up)| silu(gate) * up).collect();
    product(WeightType::F32, down, &hidden, hidden.len())
}

fn mixed(op: &Experts, matrices: &[Vec<f32>], vectors: &[Vec<f32>], x: &[f32]) -> Vec<f32> {
    let u = normed(x, &vectors[0]);
    let scores = product(WeightType::F32, &matrices[0], &u, WIDTH);
    let mut ranked: Vec<_> = scores.iter().map(|score| score.exp()).enumerate().collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked.truncate(op.used);
    let total: f32 = ranked.iter().map(|(_, weight)| weight).sum();
    let chosen = ranked.iter().map(|&(expert, weight)| {
        let own = |n: usize| matrices[n].chunks(matrices[n].len() / op.count).nth(expert).unwrap();
        (weight / total, [1, 2, 3].map(own))
    });
    let shared = (sigmoid(dot(&vectors[1], &u)), [4, 5, 6].map(|n| &matrices[n][..]));
    chosen.chain([shared]).fold(x.to_vec(), |sum, (share, weights)| {
        sum.iter().zip(network(weights, &u)).map(|(sum, y)| sum + share * y).collect()
    })
}

#[test]
fn experts_follow_their_definition_and_a_tie_goes_to_the_first() {
    let mut rng = Rng::with_seed(5);
    for (count, used, hidden, shared) in [(37, 8, 32, 96), (5, 2, 96, 32), (3, 1, 32, 160)] {
        let [router, gate, up, down, shared_matrices @ ..] = [0, 1, 2, 3, 4, 5, 6].map(Matrix);
        let op = Experts {
            x: Tensor(0),
            norm: NORM,
            router,
            count,
            used,
            gate,
            up,
            down,
            shared_router: Vector(1),
            shared: shared_matrices,
        };
        let shapes = [
            [count, WIDTH],
            [count * hidden, WIDTH],
            [count * hidden, WIDTH],
            [count * WIDTH, hidden],
            [shared, WIDTH],
            [shared, WIDTH],
            [WIDTH, shared],
        ];
        let mut matrices = shapes.map(|[rows, columns]| random(&mut rng, rows * columns));
        matrices[0].copy_within(..WIDTH, 2 * WIDTH);
        let vectors = vec![random(&mut rng, WIDTH), random(&mut rng, WIDTH)];
        let input = random(&mut rng, 41 * WIDTH);
        let expected: Vec<f32> =
            input.chunks(WIDTH).flat_map(|x| mixed(&op, &matrices, &vectors, x)).collect();
        let (op, matrices) = (Op::Experts(op), matrices.into());
        let trial =
            Trial { op, widths: [WIDTH; 2], weight_type: WeightType::F32, matrices, vectors };
        let columns = shapes.map(|[_, columns]| columns);
        trial.check_graph(&trial.graph(&columns, Tensor(0)), &input, &[1, 37, 3], &expected, 1e-3);
    }
}
