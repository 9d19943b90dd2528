//! Picks a variant for each shape of product by timing the candidates on the model's own weights.

use std::time::Duration;

use pooled_protocol::problem::Problem;
use web_time::Instant;
use wgpu::Buffer;

use super::batch::Batch;
use super::dispatch::{Commands, Compiler, Dispatch};
use super::form::Form;
use super::plan::Buffers;
use super::product::Product;
use super::variant::Size;
use super::{Gpu, Variant};
use crate::graph::{Graph, MatrixShape};

/// Long enough to stand out from a submit's own delay.
const TRIAL: Duration = Duration::from_millis(5);
/// Where even an empty submit takes this long (Firefox looks every 100 ms), timing tells nothing.
const SLOWEST_ROUND_TRIP: Duration = Duration::from_millis(20);
/// A later candidate must take less than this share of the time, so that noise seldom decides.
const CLEAR_WIN: f64 = 0.95;

pub struct Tuner<'a> {
    gpu: &'a Gpu,
    graph: &'a Graph,
    buffers: &'a Buffers,
    can_time: bool,
    winners: Vec<(Likeness, Size, Variant)>,
}

/// Products that are alike in this take the same variant.
#[derive(PartialEq)]
struct Likeness {
    form: Form,
    matrices: Vec<MatrixShape>,
}

impl<'a> Tuner<'a> {
    pub async fn new(
        gpu: &'a Gpu,
        graph: &'a Graph,
        buffers: &'a Buffers,
    ) -> Result<Self, Problem> {
        let batch = (&buffers.batch, buffers.attentions.batch(0, 1));
        let round_trip = time(gpu, &[], batch, &buffers.readback).await?;
        let can_time = round_trip < SLOWEST_ROUND_TRIP && gpu.dry_run.is_none();
        Ok(Self { gpu, graph, buffers, can_time, winners: Vec::new() })
    }

    /// For attention and the experts. Those take integers where most quantized products did.
    pub fn untimed(&self, rows: usize) -> Variant {
        let quantized = self.winners.iter().filter(|(likeness, size, _)| {
            *size == Size::of(rows)
                && likeness.matrices.iter().any(|matrix| matrix.weight_type.is_quantized())
        });
        let vote =
            |(.., variant): &(_, _, Variant)| if *variant == Variant::Integers { 1 } else { -1 };
        if quantized.map(vote).sum::<i32>() > 0 {
            Variant::Integers
        } else {
            self.candidates(rows)[0]
        }
    }

    /// Each product's dispatches, in the variant that is fastest at `rows` rows.
    pub async fn plan(
        &mut self,
        compiler: &mut Compiler<'_>,
        products: &[Product<'_>],
        rows: usize,
    ) -> Result<Vec<Vec<Dispatch>>, Problem> {
        let mut variants = Vec::new();
        for product in products {
            let likeness = self.likeness(product);
            if let Some(variant) = self.winner(&likeness, Size::of(rows)) {
                variants.push(variant);
                continue;
            }
            let alike: Vec<_> =
                products.iter().filter(|other| self.likeness(other) == likeness).collect();
            let candidates = self.fitted_candidates(&likeness, rows);
            let variant = self.fastest(compiler, &alike, &candidates, rows).await?;
            self.winners.push((likeness, Size::of(rows), variant));
            variants.push(variant);
        }
        let plan = |(product, variant): (&Product, _)| {
            product.plan(compiler, &self.buffers.weights, variant)
        };
        self.gpu.scoped(|| Ok(products.iter().zip(variants).map(plan).collect())).await
    }

    fn candidates(&self, rows: usize) -> Vec<Variant> {
        if let Some(forced) = self.gpu.forced_variant {
            return vec![forced];
        }
        let all = Size::of(rows).candidates(self.gpu.is_software()).iter().copied();
        let usable = all.filter(|&variant| self.gpu.supports(variant));
        // A software adapter takes longer to compile a second form than that could save.
        let is_timed = self.can_time && !self.gpu.is_software();
        usable.take(if is_timed { usize::MAX } else { 1 }).collect()
    }

    /// They sum as decode does, so that a row has the same result when it is checked as a draft.
    fn fitted_candidates(&self, likeness: &Likeness, rows: usize) -> Vec<Variant> {
        let height = likeness.matrices.iter().map(|matrix| matrix.rows).sum();
        let decode = self.winner(likeness, Size::One).filter(|_| self.gpu.forced_variant.is_none());
        let fit = |variant: Variant| match decode {
            Some(decode) => variant.filling(height).summing_as(decode),
            None => variant,
        };
        self.candidates(rows).into_iter().map(fit).collect()
    }

    fn likeness(&self, product: &Product) -> Likeness {
        let matrices = product.matrices.iter().map(|matrix| self.graph.matrices[matrix.0]);
        Likeness { form: product.form, matrices: matrices.collect() }
    }

    fn winner(&self, likeness: &Likeness, size: Size) -> Option<Variant> {
        let found = self.winners.iter().find(|winner| (&winner.0, winner.1) == (likeness, size));
        found.map(|&(.., variant)| variant)
    }

    /// A trial goes through the layers in turn, so that their weights do not stay in a cache. It
    /// doubles until it is long enough.
    async fn fastest(
        &self,
        compiler: &mut Compiler<'_>,
        alike: &[&Product<'_>],
        candidates: &[Variant],
        rows: usize,
    ) -> Result<Variant, Problem> {
        if let [only] = candidates {
            return Ok(*only);
        }
        let Buffers { weights, attentions, readback, .. } = self.buffers;
        let batch = (&self.buffers.batch, attentions.batch(0, rows));
        let mut products = 1;
        let mut best: Option<(Variant, Duration)> = None;
        for &variant in candidates {
            let plan = alike.iter().map(|product| product.plan(compiler, weights, variant));
            let planned: Vec<_> = self.gpu.scoped(|| Ok(plan.collect())).await?;
            let took = loop {
                let trial: Vec<_> = planned.iter().cycle().take(products).flatten().collect();
                let took = time(self.gpu, &trial, batch, readback).await?;
                if best.is_some() || took >= TRIAL || products >= 256 {
                    break took;
                }
                products *= 2;
            };
            if best.is_none_or(|(_, least)| took < least.mul_f64(CLEAR_WIN)) {
                // The forms in floats are too close for another to be worth its compilation.
                if variant == Variant::Integers {
                    return Ok(variant);
                }
                best = Some((variant, took));
            }
        }
        Ok(best.map_or(candidates[0], |(variant, _)| variant))
    }
}

/// The least of three runs, since the first may have to compile.
pub async fn time(
    gpu: &Gpu,
    dispatches: &[&Dispatch],
    batch: (&Buffer, Batch),
    readback: &Buffer,
) -> Result<Duration, Problem> {
    let mut least = Duration::MAX;
    for _ in 0..3 {
        let commands = gpu.pace.run(Commands::new(gpu), dispatches, batch);
        let start = Instant::now();
        commands.finish(readback).await?;
        least = least.min(start.elapsed());
    }
    Ok(least)
}
