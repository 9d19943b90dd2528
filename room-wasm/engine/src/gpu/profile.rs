//! What each kernel moves and how long it takes, recorded only while a benchmark asks.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pooled_protocol::problem::Problem;
use wgpu::QuerySet;

use super::Gpu;
use super::cost::Cost;
use super::dispatch::Commands;
use super::memory::Memory;

/// A pass takes two queries.
const SET_PASSES: usize = wgpu::QUERY_SET_MAX_QUERIES as usize / 2;

/// What a pair of timestamps encloses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Span {
    /// A submit's dispatches, in one pass as always.
    Submit,
    /// One dispatch, which needs a pass of its own and so slows the step.
    Dispatch,
}

#[derive(Debug, Clone, Default)]
pub struct Recording {
    /// In the order of their first use.
    pub kernels: Vec<Tally>,
    /// Of all passes. There is none without timestamps.
    pub seconds: Option<f64>,
}

/// All the dispatches of one name.
#[derive(Debug, Clone)]
pub struct Tally {
    pub name: String,
    pub dispatches: u64,
    /// `None` if any of them does not count its bytes.
    pub cost: Option<Cost>,
    pub seconds: Option<f64>,
}

/// Shared by a device's clones, and empty outside [`Gpu::record`].
#[derive(Debug, Clone, Default)]
pub struct Recorder(Arc<Mutex<Option<Log>>>);

#[derive(Debug)]
pub struct Log {
    pub span: Span,
    kernels: Vec<Tally>,
    /// Where it has timestamps.
    device: Option<wgpu::Device>,
    sets: Vec<QuerySet>,
    /// The kernel that each timed pass has to itself.
    passes: Vec<Option<usize>>,
}

impl Recorder {
    pub fn lock(&self) -> MutexGuard<'_, Option<Log>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log {
    /// Returns the kernel's index. A dispatch that goes in pieces is a `share` of itself each time.
    pub fn count(&mut self, name: &str, cost: Option<Cost>, share: f64) -> usize {
        let index = self.kernels.iter().position(|known| known.name == name).unwrap_or_else(|| {
            let cost = Some(Cost::default());
            self.kernels.push(Tally { name: name.into(), dispatches: 0, cost, seconds: None });
            self.kernels.len() - 1
        });
        let tally = &mut self.kernels[index];
        tally.dispatches += 1;
        tally.cost = tally.cost.zip(cost).map(|(sum, cost)| sum + cost * share);
        index
    }

    /// The timestamps of the next pass, which may be one kernel's alone.
    pub fn time(&mut self, kernel: Option<usize>) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        let device = self.device.as_ref()?;
        let first = 2 * (self.passes.len() % SET_PASSES) as u32;
        if first == 0 {
            let (ty, count) = (wgpu::QueryType::Timestamp, wgpu::QUERY_SET_MAX_QUERIES);
            let descriptor = wgpu::QuerySetDescriptor { label: None, ty, count };
            self.sets.push(device.create_query_set(&descriptor));
        }
        self.passes.push(kernel);
        Some(wgpu::ComputePassTimestampWrites {
            query_set: self.sets.last()?,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        })
    }
}

impl Gpu {
    pub fn has_timestamps(&self) -> bool {
        self.dry_run.is_none() && self.device.features().contains(wgpu::Features::TIMESTAMP_QUERY)
    }

    /// Records all that `work` has the device do.
    pub async fn record(
        &self,
        span: Span,
        work: impl Future<Output = Result<(), Problem>>,
    ) -> Result<Recording, Problem> {
        let device = self.has_timestamps().then(|| self.device.clone());
        let (kernels, sets, passes) = Default::default();
        *self.recorder.lock() = Some(Log { span, kernels, device, sets, passes });
        let outcome = work.await;
        let log = self.recorder.lock().take().expect("recordings do not overlap");
        outcome?;
        let mut recording = Recording { kernels: log.kernels, seconds: None };
        for (set, passes) in log.sets.iter().zip(log.passes.chunks(SET_PASSES)) {
            for (kernel, seconds) in passes.iter().zip(self.durations(set, passes.len()).await?) {
                *recording.seconds.get_or_insert(0.0) += seconds;
                if let &Some(kernel) = kernel {
                    *recording.kernels[kernel].seconds.get_or_insert(0.0) += seconds;
                }
            }
            set.destroy();
        }
        Ok(recording)
    }

    /// Of a set's first passes, in seconds.
    async fn durations(&self, set: &QuerySet, passes: usize) -> Result<Vec<f64>, Problem> {
        let mut memory = Memory::new(self);
        let bytes = (passes * size_of::<[u64; 2]>()) as u64;
        let (resolved, readback) = (memory.timestamps(bytes), memory.readback(bytes));
        let mut commands = Commands::new(self);
        commands.resolve(set, 2 * passes as u32, &resolved);
        let ticks: Vec<[u64; 2]> = commands.read(&resolved, passes, &readback).await?;
        let seconds = |[start, end]: [u64; 2]| end.saturating_sub(start) as f64 * self.tick();
        Ok(ticks.into_iter().map(seconds).collect())
    }
}
