//! Products whose input is rounded to bytes.

use pooled_engine::fixtures::{TINY_SCALES, USUAL_SCALES, quantized_types};
use pooled_engine::gpu::Variant;
use pooled_engine::graph::WeightType::{F16, F32, Q4_0, Q4_K, Q6_K, Q8_0};
use pooled_engine::graph::{Capacity, Input, Op, Wanted};

use crate::products::projection;
use crate::twins::{GPU, Net, Twins, assert_close, random, values};
use crate::weight_types::matrix;

const CAPACITY: Capacity = Capacity { context: 128, rows: 67 };

fn twins(net: &Net) -> Twins {
    Twins::new(&GPU.with_variant(Variant::Integers), net, CAPACITY)
}

/// With an input and norms that bytes hold exactly, integers must be as close as floats are.
fn check_exactly(mut net: Net) {
    for block in net.vectors.iter_mut().flat_map(|norm| norm.chunks_mut(32)) {
        block.fill(block[0]);
    }
    let mut twins = twins(&net);
    for rows in [67, 17] {
        let mut x = random(rows, rows * net.graph.tensors[0]);
        for (index, block) in x.chunks_mut(32).enumerate() {
            let step = (index % 7) as f32 / 500.0;
            block[index % 32] = block[0].signum();
            block.iter_mut().for_each(|value| *value = (*value * 127.0).round() * step);
        }
        twins.agree(0, Input::Rows(&x), Wanted::Rows, 1e-5);
    }
}

#[test]
fn every_quantized_type_is_multiplied_exactly() {
    for weight_type in quantized_types() {
        let (mut net, columns) = (Net::default(), 5 * weight_type.block());
        let (x, norm, out) = (net.tensor(columns), net.norm(columns), net.tensor(75));
        let weights = vec![matrix(&mut net, [75, columns], weight_type, USUAL_SCALES)];
        (net.graph.ops, net.graph.output) = (vec![Op::Project { x, norm, weights, out }], out);
        check_exactly(net);
    }
}

#[test]
fn a_projection_mixes_quantized_types_and_floats() {
    let matrices = [(59, Q8_0), (9, F16), (70, Q4_K), (3, Q6_K), (13, F32)];
    check_exactly(projection(256, &matrices));
}

#[test]
fn a_row_has_one_block_or_more_than_there_are_threads_to_round_it() {
    check_exactly(projection(32, &[(9, Q4_0)]));
    check_exactly(projection(131 * 32, &[(9, Q4_0)]));
}

#[test]
fn a_gate_and_its_partner_may_differ_in_type() {
    let mut net = Net::default();
    let (x, out, norm) = (net.tensor(256), net.tensor(37), net.norm(256));
    let [gate, up] = [Q4_K, Q6_K].map(|kind| matrix(&mut net, [37, 256], kind, TINY_SCALES));
    (net.graph.ops, net.graph.output) = (vec![Op::SwiGlu { x, norm, gate, up, out }], out);
    check_exactly(net);
}

#[test]
fn any_other_input_is_rounded_to_the_nearest_byte() {
    let x = random(1, 40 * 96);
    let [gpu, cpu] =
        twins(&projection(96, &[(70, Q8_0)])).step(0, Input::Rows(&x), Wanted::Rows).map(values);
    assert_close(&gpu, &cpu, 0.007);
    assert!(gpu.iter().zip(&cpu).any(|(gpu, cpu)| (gpu - cpu).abs() > 1e-3), "nothing was rounded");
}
