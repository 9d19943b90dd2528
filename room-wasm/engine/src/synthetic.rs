//! The catalogue's shapes with random weights, to measure speed without a download.

use std::iter::repeat_with;

use fastrand::Rng;
use pooled_protocol::catalogue::{self, CATALOGUE};
use pooled_protocol::problem::{Code, Problem};

use crate::architecture::{Architecture, Blueprint, Config, Slot};
use crate::graph::{Executor, Matrix, MatrixShape, Pairs, Rope};
use crate::load::{PIECE_BYTES, Progress};
use crate::weight_type::BLOCK;

pub fn config(id: &str) -> Result<Config, Problem> {
    match catalogue::find(id).map(|entry| entry.id) {
        Some("smollm2-135m") => Ok(smollm2(30, 576, 1536, 9)),
        Some("smollm2-360m") => Ok(smollm2(32, 960, 2560, 15)),
        Some("qwen3-0.6b") => Ok(qwen3(28, 1024, 3072, 16)),
        Some("qwen3-1.7b") => Ok(qwen3(28, 2048, 6144, 16)),
        Some("qwen3-4b") => Ok(qwen3(36, 2560, 9728, 32)),
        _ => {
            let ids = CATALOGUE.iter().map(|entry| entry.id).collect::<Vec<_>>().join(", ");
            let message = format!("There is no synthetic model `{id}`: choose one of {ids}.");
            Err(Problem::new(Code::BadOption, message))
        }
    }
}

pub fn smollm2(layers: usize, width: usize, ffn_width: usize, heads: usize) -> Config {
    Config {
        architecture: Architecture::Llama,
        layers,
        width,
        ffn_width,
        heads,
        kv_heads: heads / 3,
        head_size: 64,
        rope: Rope { base: 1e5, size: 64, pairs: Pairs::Halves },
        epsilon: 1e-5,
        vocabulary: 49_152,
        tied_head: true,
        max_context: 8_192,
    }
}

pub fn qwen3(layers: usize, width: usize, ffn_width: usize, heads: usize) -> Config {
    Config {
        architecture: Architecture::Qwen3,
        layers,
        width,
        ffn_width,
        heads,
        kv_heads: 8,
        head_size: 128,
        rope: Rope { base: 1e6, size: 128, pairs: Pairs::Halves },
        epsilon: 1e-6,
        vocabulary: 151_936,
        tied_head: true,
        max_context: 40_960,
    }
}

/// Gives every weight a value. Each depends on its name alone, so stages agree with the whole.
pub async fn fill(
    executor: &mut impl Executor,
    blueprint: &Blueprint,
    report: impl FnMut(u64, u64),
) -> Result<(), Problem> {
    let shapes = &blueprint.graph.matrices;
    let mut progress = Progress::start(shapes.iter().map(MatrixShape::bytes).sum(), report);
    for weight in &blueprint.weights {
        match weight.slot {
            Slot::Vector(vector) => executor.write_vector(vector, &vec![1.0; weight.columns]),
            Slot::Matrix(matrix) => {
                fill_matrix(executor, matrix, shapes[matrix.0], seeded(&weight.name, 0)).await?;
                progress.advance(shapes[matrix.0].bytes());
            }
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
    const STARTS: usize = 2_048;
    let MatrixShape { rows, columns, weight_type } = shape;
    let mut pool = Vec::new();
    weight_type.quantize(
        &bell(&mut rng, STARTS * BLOCK + columns, (columns as f32).sqrt().recip()),
        &mut pool,
    );

    let (block, row) = (weight_type.bytes(BLOCK), weight_type.bytes(columns));
    let (half, step) = (weight_type.bytes(columns / 2), PIECE_BYTES.div_ceil(row));
    let mut piece = Vec::new();
    for first in (0..rows).step_by(step) {
        piece.clear();
        for length in (first..rows.min(first + step)).flat_map(|_| [half, row - half]) {
            piece.extend_from_slice(&pool[rng.usize(..STARTS) * block..][..length]);
        }
        executor.write_rows(matrix, first, &piece).await?;
    }
    Ok(())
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
