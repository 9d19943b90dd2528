//! Picks a variant for each shape of product by timing the candidates on the model's own weights.

use std::time::Duration;

use pooled_protocol::problem::Problem;
use web_time::Instant;
use wgpu::Buffer;

use super::batch::Batch;
use super::dispatch::{Commands, Compiler, Dispatch};
use super::plan::Buffers;
use super::product::Product;
use super::variant::Size;
use super::{Gpu, Variant};
use crate::graph::Graph;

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
        Ok(Self { gpu, graph, buffers, can_time })
    }

    pub fn candidates(&self, rows: usize) -> &[Variant] {
        let all = Size::of(rows).candidates(self.gpu.is_software());
        match &self.gpu.forced_variant {
            Some(forced) => std::slice::from_ref(forced),
            None if self.can_time => all,
            None => &all[..1],
        }
    }

    /// Each product's dispatches, in the variant that is fastest at `rows` rows.
    pub async fn plan(
        &self,
        compiler: &mut Compiler<'_>,
        products: &[Product<'_>],
        rows: usize,
    ) -> Result<Vec<Vec<Dispatch>>, Problem> {
        let mut variants: Vec<Variant> = Vec::new();
        for (index, product) in products.iter().enumerate() {
            let is_alike = |other: &Product| self.are_alike(product, other);
            variants.push(match products[..index].iter().position(is_alike) {
                Some(earlier) => variants[earlier],
                None => {
                    let alike: Vec<_> = products.iter().filter(|other| is_alike(other)).collect();
                    self.fastest(compiler, &alike, rows).await?
                }
            });
        }
        let plan = |(product, variant): (&Product, _)| {
            product.plan(compiler, &self.buffers.weights, variant)
        };
        self.gpu.scoped(|| Ok(products.iter().zip(variants).map(plan).collect())).await
    }

    fn are_alike(&self, a: &Product, b: &Product) -> bool {
        let shape = |matrix: &crate::graph::Matrix| self.graph.matrices[matrix.0];
        a.form == b.form && a.matrices.iter().map(shape).eq(b.matrices.iter().map(shape))
    }

    /// A trial goes through the layers in turn, so that their weights do not stay in a cache. It
    /// doubles until it is long enough.
    async fn fastest(
        &self,
        compiler: &mut Compiler<'_>,
        alike: &[&Product<'_>],
        rows: usize,
    ) -> Result<Variant, Problem> {
        let candidates = self.candidates(rows);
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
