use futures::executor::block_on;
use pooled_engine::gpu::{Gpu, Variant};
use pooled_engine::graph::WeightType::{self, BF16, F16, F32, Q4_0, Q8_0};
use pooled_engine::graph::{Capacity, Executor, Input, Op, Step, Wanted};

use crate::twins::{GPU, Net, Twins, each_size, each_variant, open, random, values};

const CAPACITY: Capacity = Capacity { context: 128, rows: 67 };
const TOLERANCE: f32 = 1e-5;
/// The executors may round a cached value to different f16 neighbours.
const CACHED_TOLERANCE: f32 = 2e-3;

/// The batches are no multiple of a tile, and shrink so that stale rows would show.
fn check(gpu: &Gpu, net: &Net) {
    let mut twins = Twins::new(gpu, net, CAPACITY);
    for rows in [67, 5, 1] {
        let x = random(rows, rows * net.graph.tensors[0]);
        twins.agree(0, Input::Rows(&x), Wanted::Rows, TOLERANCE);
    }
}

pub fn projection(columns: usize, matrices: &[(usize, WeightType)]) -> Net {
    let mut net = Net::default();
    let (x, norm) = (net.tensor(columns), net.norm(columns));
    let out = net.tensor(matrices.iter().map(|(rows, _)| rows).sum());
    let weights =
        matrices.iter().map(|&(rows, format)| net.matrix(rows, columns, format)).collect();
    net.graph.ops.push(Op::Project { x, norm, weights, out });
    net.graph.output = out;
    net
}

#[test]
fn a_projection_mixes_every_type() {
    let matrices = [(16, Q8_0), (59, Q8_0), (3, Q8_0), (70, Q4_0), (9, F16), (1, BF16), (13, F32)];
    each_variant(&GPU, |gpu| check(gpu, &projection(96, &matrices)));
}

#[test]
fn rows_have_one_block_or_more_than_there_are_slices() {
    each_variant(&GPU, |gpu| {
        check(gpu, &projection(32, &[(131, Q4_0)]));
        check(gpu, &projection(37 * 32, &[(21, Q8_0)]));
    });
}

#[test]
fn a_gated_projection_is_added_back() {
    let mut net = Net::default();
    let (x, out, norm) = (net.tensor(576), net.tensor(96), net.norm(576));
    let (gate, up) = (net.matrix(96, 576, Q8_0), net.matrix(96, 576, Q4_0));
    let weight = net.matrix(576, 96, F16);
    net.graph.ops =
        vec![Op::SwiGlu { x, norm, gate, up, out }, Op::ProjectAdd { x: out, weight, onto: x }];
    each_variant(&GPU, |gpu| check(gpu, &net));
}

/// Whichever variants the timing picks.
#[test]
fn a_row_among_up_to_16_has_the_bits_that_it_has_alone() {
    let (net, x) = (projection(40 * 32, &[(37, Q4_0)]), random(1, 16 * 40 * 32));
    for gpu in [GPU.clone(), GPU.as_if_hardware()] {
        let mut executor = net.on_gpu(&gpu, Capacity { context: 16, rows: 16 });
        let mut run = |x: &[f32]| {
            values(block_on(executor.step(Step::new(0, Input::Rows(x), Wanted::Rows))).unwrap())
        };
        let alone: Vec<f32> = x.chunks(40 * 32).flat_map(&mut run).collect();
        for rows in [3, 11, 16] {
            assert_eq!(run(&x[..rows * 40 * 32]), alone[..rows * 37]);
        }
    }
}

#[test]
fn every_byte_is_a_weight() {
    let mut net = projection(32, &[(8, Q8_0)]);
    for (row, block) in net.matrices[0].chunks_mut(34).enumerate() {
        block[2..].iter_mut().zip(row * 32..).for_each(|(weight, byte)| *weight = byte as u8);
    }
    each_size(&GPU, |gpu| check(gpu, &net));
}

#[test]
fn scales_may_be_negative_and_subnormal() {
    let mut net = projection(32, &[(8, Q8_0)]);
    let scales = [0x0001_u16, 0x8001, 0x0155, 0x82aa, 0x03ff, 0x83ff, 0x0400, 0x8000];
    for (block, scale) in net.matrices[0].chunks_mut(34).zip(scales) {
        block[..2].copy_from_slice(&scale.to_le_bytes());
    }
    check(&GPU, &net);
}

#[test]
fn tokens_are_embedded_from_floats() {
    for weight_type in [F32, F16, BF16] {
        let mut net = Net::default();
        net.tensor(67 * 32);
        net.graph.embedding = Some(net.matrix(27, 67 * 32, weight_type));
        let mut twins = Twins::new(&GPU, &net, CAPACITY);
        twins.agree(0, Input::Tokens(&[26, 0, 7, 8, 7]), Wanted::Rows, 1e-7);
    }
}

fn check_model(gpu: &Gpu, net: &Net) {
    let mut twins = Twins::new(gpu, net, Capacity { context: 32, rows: 5 });
    twins.agree(0, Input::Tokens(&[202, 0, 101, 7, 150]), Wanted::Logits, CACHED_TOLERANCE);
    twins.agree(5, Input::Tokens(&[199]), Wanted::Logits, CACHED_TOLERANCE);
    twins.agree(6, Input::HeadRows(&random(1, 96)), Wanted::Logits, TOLERANCE);
}

#[test]
fn a_model_agrees_in_the_variants_that_it_picks() {
    check_model(&GPU, &Net::transformer(4, 203));
}

#[test]
fn matrices_are_cut_to_fit_a_binding() {
    let limits =
        wgpu::Limits { max_storage_buffer_binding_size: 14_000, ..wgpu::Limits::defaults() };
    let gpu = open(limits);
    each_size(&gpu, |gpu| check_model(gpu, &Net::transformer(1, 203)));
}

#[test]
fn a_matrix_has_more_tiles_than_a_dispatch_has_workgroups() {
    let net = projection(32, &[(8 * 65_535 + 11, Q4_0)]);
    let narrowest = Variant::Matvec { tiles: 1, tokens: 1, slices: 1 };
    let mut twins =
        Twins::new(&GPU.with_variant(narrowest), &net, Capacity { context: 1, rows: 1 });
    twins.agree(0, Input::Rows(&random(1, 32)), Wanted::Rows, TOLERANCE);
}
