//! The catalogue's shapes with random weights, to measure speed without a download.

mod catalogue;

use std::iter::repeat_with;
use std::ops::Range;

use fastrand::Rng;
use pooled_protocol::problem::Problem;

pub use self::catalogue::*;
use crate::architecture::{Blueprint, Slot, Weight};
use crate::graph::{Executor, Matrix, MatrixShape};
use crate::load::{PIECE_BYTES, Progress};
use crate::weight_type::BLOCK;

/// Gives every weight a value. Each depends on its name alone, so stages agree with the whole.
pub async fn fill(
    executor: &mut impl Executor,
    blueprint: &Blueprint,
    report: impl FnMut(u64, u64),
) -> Result<(), Problem> {
    let shapes = &blueprint.graph.matrices;
    let mut progress = Progress::start(shapes.iter().map(MatrixShape::bytes).sum(), report);
    for weight in &blueprint.weights {
        if let Slot::Vector(vector) = weight.slot {
            let values = vector_values(&mut seeded(&weight.name, 0), weight);
            executor.write_vector(vector, &values);
        }
        for (matrix, _) in weight.turns() {
            fill_matrix(executor, matrix, shapes[matrix.0], seeded(&weight.name, 0)).await?;
            progress.advance(shapes[matrix.0].bytes());
        }
    }
    Ok(())
}

/// Each row is two runs from a small pool of blocks: cheap, and yet rows seldom repeat.
async fn fill_matrix(
    executor: &mut impl Executor,
    matrix: Matrix,
    shape: MatrixShape,
    mut rng: Rng,
) -> Result<(), Problem> {
    const POOL: usize = 1 << 16;
    let MatrixShape { rows, columns, weight_type } = shape;
    let weights = weight_type.block().max(BLOCK);
    let mut pool = Vec::new();
    weight_type
        .quantize(&bell(&mut rng, POOL + columns, (columns as f32).sqrt().recip()), &mut pool);

    let (block, row) = (weight_type.bytes(weights), weight_type.bytes(columns));
    let (half, step) = (weight_type.bytes(columns / 2), PIECE_BYTES.div_ceil(row));
    let mut piece = Vec::new();
    for first in (0..rows).step_by(step) {
        piece.clear();
        for length in (first..rows.min(first + step)).flat_map(|_| [half, row - half]) {
            piece.extend_from_slice(&pool[rng.usize(..POOL / weights) * block..][..length]);
        }
        executor.write_rows(matrix, first, &piece).await?;
    }
    Ok(())
}

/// Values that keep a layer's output near 1, and give DeltaNet's heads memories from a few tokens
/// to hundreds.
pub fn vector_values(rng: &mut Rng, weight: &Weight) -> Vec<f32> {
    let unit = (3.0 / weight.columns as f32).sqrt();
    let Range { start, end } = match weight.part() {
        "ssm_a" => -0.6..-0.02,
        "ssm_dt" => -3.0..0.0,
        "ssm_conv1d" | "ffn_gate_inp_shexp" => -unit..unit,
        _ => 0.5..1.5,
    };
    repeat_with(|| start + (end - start) * rng.f32()).take(weight.rows * weight.columns).collect()
}

pub fn seeded(name: &str, seed: u64) -> Rng {
    Rng::with_seed(name.bytes().fold(seed, |hash, byte| hash.wrapping_mul(257) ^ u64::from(byte)))
}

/// Nearly normal values: sums of four uniform ones, which are the same on every platform.
pub fn bell(rng: &mut Rng, count: usize, deviation: f32) -> Vec<f32> {
    let scale = deviation * 0.75f32.sqrt() / 32_768.0;
    let sum = |bits: u64| bytemuck::cast::<_, [i16; 4]>(bits).map(f32::from).iter().sum::<f32>();
    repeat_with(|| sum(rng.u64(..)) * scale).take(count).collect()
}
