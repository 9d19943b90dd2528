//! The device's ceilings: how fast a plain kernel reads memory, and how fast one multiplies.

use minijinja::context;
use pooled_protocol::problem::Problem;
use web_time::Instant;

use super::batch::Batch;
use super::dispatch::{Binding, Commands, Compiler};
use super::kernel::{Kernel, THREADS};
use super::memory::Memory;
use super::repack::PIECE_BYTES;
use super::{Gpu, Span};

/// Together larger than the last cache of any GPU, in buffers that every adapter can bind.
const BUFFERS: usize = 4;
const BUFFER_BYTES: usize = 64 << 20;
/// Pieces that one thread reads of each.
const LOADS: usize = 8;

/// A thread has this many independent sums of four lanes, and adds to each this often.
const CHAINS: usize = 8;
const ROUNDS: usize = 1024;

/// Seconds that stand out from a submit's own delay, and from a browser's coarse timestamps.
const TRIAL: f64 = 0.02;
const MOST_REPEATS: u32 = 1 << 12;

impl Gpu {
    /// In bytes a second.
    pub async fn read_bandwidth(&self) -> Result<f64, Problem> {
        let groups = BUFFER_BYTES / (PIECE_BYTES * LOADS * THREADS);
        let rate = self.grids_a_second(&bandwidth_kernel(), BUFFERS, groups).await?;
        Ok(rate * (BUFFERS * BUFFER_BYTES) as f64)
    }

    /// Floating-point operations a second, two to a multiply-add: in f32, and in f16 if it has that.
    pub async fn fma_rates(&self) -> Result<(f64, Option<f64>), Problem> {
        let groups = if self.is_software() { 16 } else { 1024 };
        let rate = async |f16| {
            let grids = self.grids_a_second(&fma_kernel(f16), 0, groups).await?;
            Ok(grids * (2 * groups * THREADS * ROUNDS * CHAINS * 4) as f64)
        };
        let has_f16 = self.device.features().contains(wgpu::Features::SHADER_F16);
        Ok((rate(false).await?, if has_f16 { Some(rate(true).await?) } else { None }))
    }

    /// Repeats `groups` workgroups within one dispatch, so that no barrier drains the device, and
    /// more often until that takes long enough. Returns the best rate.
    async fn grids_a_second(
        &self,
        kernel: &Kernel,
        inputs: usize,
        groups: usize,
    ) -> Result<f64, Problem> {
        let mut memory = Memory::new(self);
        let make = || {
            let (uniform, out) =
                (memory.uniform::<Batch>("the batch"), memory.storage("a flag", &[1])?);
            let input = |_| memory.storage("the bandwidth test", &[BUFFER_BYTES / 4]);
            let inputs = (0..inputs).map(input).collect::<Result<Vec<_>, _>>()?;
            let mut bindings = vec![Binding::Write(&out)];
            bindings.extend(inputs.iter().map(Binding::Read));
            let grid = move |batch: Batch| [groups as u32, batch.rows];
            let dispatch = Compiler::new(self, &uniform).dispatch(kernel, &bindings, grid);
            Ok((dispatch, memory.readback(4)))
        };
        let (dispatch, readback) = self.scoped(make).await?;
        let (mut repeats, mut long_trials, mut best) = (1, 0, 0.0f64);
        // The first may have to compile, and a resting device has yet to raise its clocks.
        while long_trials < if self.is_software() { 3 } else { 8 } {
            let (batch, start) = (Batch::new(0, repeats as usize, 1), Instant::now());
            let run = async { Commands::new(self).run([&dispatch], batch).finish(&readback).await };
            let recording = self.record(Span::Submit, run).await?;
            let seconds = recording.seconds.unwrap_or_else(|| start.elapsed().as_secs_f64());
            if seconds < TRIAL && repeats < MOST_REPEATS {
                repeats *= 2;
            } else {
                (long_trials, best) = (long_trials + 1, best.max(f64::from(repeats) / seconds));
            }
        }
        Ok(best)
    }
}

pub fn bandwidth_kernel() -> Kernel {
    Kernel::new("bandwidth.wgsl", context! { buffers => BUFFERS, loads => LOADS })
}

pub fn fma_kernel(f16: bool) -> Kernel {
    Kernel::new("fma.wgsl", context! { f16, chains => CHAINS, rounds => ROUNDS })
}
