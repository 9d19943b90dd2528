use pooled_engine::gpu::{Gpu, Variant};
use pooled_engine::graph::WeightType::{self, F16, F32, Q4_0, Q4_1, Q4_K, Q5_0, Q6_K, Q8_0};
use pooled_engine::graph::{Capacity, Experts, Input, Op, Wanted};

use crate::twins::{GPU, Net, Twins, float_variants, open, random, values};

const CAPACITY: Capacity = Capacity { context: 64, rows: 37 };
const TOLERANCE: f32 = 2e-5;

#[derive(Clone, Copy)]
struct Case {
    width: usize,
    count: usize,
    used: usize,
    /// The routed experts', then the shared one's.
    hidden: [usize; 2],
    /// Gate, up and down of each.
    types: [[WeightType; 3]; 2],
}

const ODD: Case = Case {
    width: 96,
    count: 7,
    used: 3,
    hidden: [32, 160],
    types: [[Q4_0, Q8_0, Q4_1], [Q5_0, Q4_0, F16]],
};

impl Case {
    fn net(self) -> Net {
        let Self { width, count, used, hidden, types } = self;
        let mut net = Net::default();
        let (x, router) = (net.tensor(width), net.matrix(count, width, F32));
        let [[gate, up, down], shared] = [(count, 0), (1, 1)].map(|(experts, kind)| {
            let shapes = [[hidden[kind], width], [hidden[kind], width], [width, hidden[kind]]];
            [0, 1, 2].map(|m| net.matrix(experts * shapes[m][0], shapes[m][1], types[kind][m]))
        });
        let norm = net.norm(width);
        let shared_router = net.vector(random(3, width).iter().map(|value| value / 4.0).collect());
        let op = Experts { x, norm, router, count, used, gate, up, down, shared_router, shared };
        net.graph.ops.push(Op::Experts(op));
        net
    }
}

/// The batches shrink, so that stale jobs would show.
fn check(gpu: &Gpu, net: &Net) {
    let mut twins = Twins::new(gpu, net, CAPACITY);
    for rows in [37, 5, 1] {
        let x = random(rows, rows * net.graph.tensors[0]);
        twins.agree(0, Input::Rows(&x), Wanted::Rows, TOLERANCE);
    }
}

/// A real GPU's first choices for decode and for prefill.
fn both_routes(gpu: &Gpu) -> [Gpu; 2] {
    let decode = Variant::Matvec { tiles: 2, tokens: 1, slices: 32 };
    [decode, Variant::Matmul { tokens: 4 }].map(|variant| gpu.with_variant(variant))
}

#[test]
fn every_variant_agrees_with_a_wider_shared_expert_of_other_types() {
    // Several variants differ only in the router's product.
    let mut variants = float_variants();
    variants.dedup_by_key(|variant| variant.for_experts());
    for variant in variants {
        println!("{variant:?}");
        check(&GPU.with_variant(variant), &ODD.net());
    }
}

#[test]
fn more_experts_than_threads_with_a_narrower_shared_one() {
    let types = [[Q4_K, Q4_K, Q4_0], [Q6_K, Q4_0, Q8_0]];
    let net = Case { width: 256, count: 261, used: 16, hidden: [64, 32], types }.net();
    both_routes(&GPU).iter().for_each(|gpu| check(gpu, &net));
}

/// The router is of floats, so both executors choose the same experts.
#[test]
fn integers_agree_as_far_as_bytes_can_beside_an_expert_of_floats() {
    let net = Case { width: 256, types: [[Q4_K, Q6_K, Q4_1], [Q5_0, Q8_0, F16]], ..ODD }.net();
    let mut twins = Twins::new(&GPU.with_variant(Variant::Integers), &net, CAPACITY);
    for rows in [37, 5] {
        twins.agree(0, Input::Rows(&random(rows, rows * 256)), Wanted::Rows, 0.01);
    }
}

/// Every row then takes the same experts, whose jobs are full.
#[test]
fn ties_go_to_the_lower_expert() {
    let mut net = ODD.net();
    net.matrices[0].fill(0);
    both_routes(&GPU).iter().for_each(|gpu| check(gpu, &net));
}

#[test]
fn stacks_are_cut_between_experts_to_fit_a_binding() {
    let limits =
        wgpu::Limits { max_storage_buffer_binding_size: 15_000, ..wgpu::Limits::defaults() };
    let net = Case { count: 11, hidden: [32, 64], ..ODD }.net();
    for gpu in both_routes(&open(limits)) {
        let mut twins = Twins::new(&gpu, &net, Capacity { rows: 9, ..CAPACITY });
        twins.agree(0, Input::Rows(&random(1, 9 * ODD.width)), Wanted::Rows, TOLERANCE);
    }
}

#[test]
fn a_rows_result_is_the_same_to_the_bit_among_any_others() {
    let [_, grouped] = both_routes(&GPU);
    let mut twins = Twins::new(&grouped, &ODD.net(), CAPACITY);
    let mut run = |x: &[f32]| twins.step(0, Input::Rows(x), Wanted::Rows).map(values)[0].clone();
    let (mut x, kept) = (random(1, 37 * ODD.width), 20 * ODD.width);
    let whole = run(&x);
    assert_eq!(run(&x[kept..]), whole[kept..]);
    x[..kept].fill(f32::NAN);
    assert_eq!(run(&x)[kept..], whole[kept..]);
}
