//! How fast a download or a load is going.

use std::collections::VecDeque;

use pooled_protocol::Millis;
use pooled_protocol::view::Progress;

/// The rate is an average over about this long: steady to read, yet it follows a change.
const WINDOW: Millis = 8_000;
/// Over less than this, a rate is mostly chance.
const SHORTEST: Millis = 1_000;

#[derive(Default)]
pub struct Pace {
    samples: VecDeque<(Millis, Progress)>,
}

impl Pace {
    /// Takes the latest progress, and gives the bytes a second once they can be told.
    pub fn measure(&mut self, now: Millis, progress: Progress) -> Option<f64> {
        let starts_over = |(_, last): &(Millis, Progress)| {
            last.phase != progress.phase || last.done > progress.done
        };
        if self.samples.back().is_some_and(starts_over) {
            self.samples.clear();
        }
        self.samples.push_back((now, progress));
        while self.samples.get(1).is_some_and(|(then, _)| then + WINDOW <= now) {
            self.samples.pop_front();
        }
        let (then, first) = self.samples.front()?;
        let (elapsed, bytes) = (now.saturating_sub(*then), progress.done - first.done);
        (elapsed >= SHORTEST && bytes > 0).then(|| bytes as f64 * 1000.0 / elapsed as f64)
    }
}
