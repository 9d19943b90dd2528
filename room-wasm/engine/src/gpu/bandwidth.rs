//! How fast a kernel can read the device's memory.

use minijinja::context;
use pooled_protocol::problem::Problem;

use super::Gpu;
use super::batch::Batch;
use super::dispatch::{Binding, Compiler};
use super::kernel::{Kernel, THREADS};
use super::memory::Memory;
use super::repack::PIECE_BYTES;
use super::tune::time;

/// Larger than the last cache of any GPU, in buffers that every adapter can bind.
const BUFFERS: usize = 4;
const BUFFER_BYTES: usize = 64 << 20;
/// Pieces that one thread reads.
const LOADS: usize = 32;

impl Gpu {
    /// In bytes a second.
    pub async fn read_bandwidth(&self) -> Result<f64, Problem> {
        let mut memory = Memory::new(self);
        let (dispatches, batch, readback) = self
            .scoped(|| {
                let (batch, out) =
                    (memory.uniform::<Batch>("the batch"), memory.storage("a flag", &[1])?);
                let mut compiler = Compiler::new(self, &batch);
                let groups = (BUFFER_BYTES / (PIECE_BYTES * LOADS * THREADS)) as u32;
                let mut dispatches = Vec::new();
                for _ in 0..BUFFERS {
                    let words = memory.storage("the bandwidth test", &[BUFFER_BYTES / 4])?;
                    let bindings = [Binding::Read(&words), Binding::Write(&out)];
                    dispatches.push(compiler.dispatch(&kernel(), &bindings, move |_| [groups, 1]));
                }
                Ok((dispatches, batch, memory.readback(4)))
            })
            .await?;
        // Enough that a submit's own delay hardly counts.
        let rounds = if self.is_software() { 1 } else { 64 };
        let trial: Vec<_> = dispatches.iter().cycle().take(rounds * BUFFERS).collect();
        let took = time(self, &trial, (&batch, Batch::new(0, 1, 1)), &readback).await?;
        Ok(trial.len() as f64 * BUFFER_BYTES as f64 / took.as_secs_f64())
    }
}

pub fn kernel() -> Kernel {
    Kernel::new("bandwidth.wgsl", context! { loads => LOADS })
}
