//! Cuts prefill into submits, since one of seconds would make the system's watchdog reset the GPU.

use std::time::Duration;

use wgpu::Buffer;

use super::batch::Batch;
use super::dispatch::{Commands, Dispatch};

/// A tenth of what Windows allows.
const SUBMIT_TIME: Duration = Duration::from_millis(200);
/// Multiply-adds that a weak integrated GPU does in about that time.
const FIRST_WORK: f64 = 1e10;
/// So that a step which seemed slow, as when a laptop slept, does not shred the next.
const LEAST_WORK: f64 = FIRST_WORK / 8.0;

/// The multiply-adds in a submit. It follows the device's speed: a fast one needs its dispatches
/// whole to be busy, and a slow one needs them in pieces.
#[derive(Debug, Clone, Copy)]
pub enum Pace {
    Measured(f64),
    Fixed(f64),
}

impl Default for Pace {
    fn default() -> Self {
        Self::Measured(FIRST_WORK)
    }
}

type Submit<'a> = (&'a [&'a Dispatch], Batch);

impl Pace {
    pub fn fixed(self) -> Self {
        Self::Fixed(self.work())
    }

    fn work(self) -> f64 {
        let (Self::Measured(work) | Self::Fixed(work)) = self;
        work
    }

    /// Encodes the dispatches after `commands` and submits all but the last of them, which it
    /// returns. `uniform` is the buffer that their batch is bound to.
    pub fn run<'g>(
        self,
        mut commands: Commands<'g>,
        dispatches: &[&Dispatch],
        (uniform, batch): (&Buffer, Batch),
    ) -> Commands<'g> {
        let gpu = commands.gpu;
        for (index, (now, batch)) in self.submits(dispatches, batch).into_iter().enumerate() {
            if index > 0 {
                std::mem::replace(&mut commands, Commands::new(gpu)).submit();
            }
            gpu.write(uniform, 0, &[batch]);
            commands = commands.run(now.iter().copied(), batch);
        }
        commands
    }

    /// At least one. A dispatch that is too heavy by itself goes in runs of workgroups.
    fn submits<'a>(self, dispatches: &'a [&'a Dispatch], batch: Batch) -> Vec<Submit<'a>> {
        let most = self.work();
        if batch.rows == 1 || dispatches.is_empty() {
            return vec![(dispatches, batch)];
        }
        let (mut submits, mut rest) = (Vec::new(), dispatches);
        while let [first, ..] = rest {
            let totals = rest.iter().scan(0.0, |total, dispatch| {
                *total += dispatch.work(batch);
                Some(*total)
            });
            let fitting = totals.take_while(|&total| total <= most).count();
            let (now, later) = rest.split_at(fitting.max(1));
            if fitting > 0 {
                submits.push((now, batch));
            } else {
                let count = (first.work(batch) / most).ceil() as u32;
                submits.extend(batch.pieces(first.groups(batch), count).map(|run| (now, run)));
            }
            rest = later;
        }
        submits
    }

    pub fn learn(&mut self, work: f64, took: Duration) {
        let Self::Measured(most) = self else { return };
        // A step that is light and quick shows only the delay of a submit.
        if work > *most || took > SUBMIT_TIME {
            let share = SUBMIT_TIME.div_duration_f64(took.max(Duration::from_millis(1)));
            *most = (work * share).max(LEAST_WORK);
        }
    }
}
