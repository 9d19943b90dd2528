//! What drafts cost on these devices, in plain passes.
//!
//! Unlike a time, that ratio changes little with the depth of the context or the machine's load.

use std::time::Duration;

/// The numbers of drafts that are tried. With the token before them they fill the kernels' blocks.
pub const DEPTHS: [usize; 5] = [1, 2, 3, 7, 15];

/// Until measured: the most that a drafted row adds to a pass, and the draft layer's time for it.
const ROW: f32 = 0.2;
const GUESS: f32 = 0.1;
/// A plain pass is the yardstick, so one is due after this many others.
const PLAIN_EVERY: u32 = 32;
/// A cost that has put its option out of use is forgotten after this many passes.
const FORGET_AFTER: u32 = 512;

#[derive(Default)]
pub struct Costs {
    /// In seconds.
    plain: Option<Estimate>,
    /// What each draft adds, at each depth.
    rows: [Option<Estimate>; DEPTHS.len()],
    guess: Option<Estimate>,
}

/// The median of the last three measurements, so that one stall does not count.
#[derive(Clone, Copy)]
struct Estimate {
    recent: [f32; 3],
    idle_passes: u32,
}

impl Costs {
    /// Another context has another pace.
    pub fn forget_pace(&mut self) {
        self.plain = None;
    }

    pub fn needs_plain_pass(&self) -> bool {
        self.plain.is_none_or(|plain| plain.idle_passes >= PLAIN_EVERY)
    }

    /// Of a pass that checks `DEPTHS[depth]` drafts.
    pub fn check(&self, depth: usize) -> f32 {
        1.0 + self.row(depth) * DEPTHS[depth] as f32
    }

    pub fn guess(&self) -> f32 {
        self.guess.map_or(GUESS, Estimate::value)
    }

    pub fn time_pass(&mut self, drafts: usize, time: Duration) {
        for cost in self.rows.iter_mut().chain([&mut self.guess, &mut self.plain]) {
            cost.take_if(|estimate| estimate.grows_stale());
        }
        if drafts == 0 {
            self.plain.get_or_insert(Estimate::new(seconds(time))).measure(seconds(time));
        } else if let (Some(plain), Ok(depth)) = (self.plain, DEPTHS.binary_search(&drafts)) {
            // No stall in the yardstick makes more rows cheaper than one.
            let added = (seconds(time) / plain.value() - 1.0).max(0.0);
            let assumed = Estimate::new(self.row(depth));
            self.rows[depth].get_or_insert(assumed).measure(added / drafts as f32);
        }
    }

    pub fn time_guesses(&mut self, count: usize, time: Duration) {
        if let Some(plain) = self.plain {
            let each = seconds(time) / plain.value() / count as f32;
            self.guess.get_or_insert(Estimate::new(GUESS)).measure(each);
        }
    }

    /// A depth that is not measured is taken to be as cheap as any, so that it gets its trial.
    fn row(&self, depth: usize) -> f32 {
        let least = || self.rows.iter().flatten().map(|row| row.value()).fold(ROW, f32::min);
        self.rows[depth].map_or_else(least, Estimate::value)
    }
}

/// Never zero, though a browser's clock is coarse.
fn seconds(time: Duration) -> f32 {
    time.as_secs_f32().max(1e-6)
}

impl Estimate {
    fn new(assumed: f32) -> Self {
        Self { recent: [assumed; 3], idle_passes: 0 }
    }

    fn value(self) -> f32 {
        let [a, b, c] = self.recent;
        c.clamp(a.min(b), a.max(b))
    }

    fn measure(&mut self, value: f32) {
        *self = Self { recent: [self.recent[1], self.recent[2], value], idle_passes: 0 };
    }

    fn grows_stale(&mut self) -> bool {
        self.idle_passes += 1;
        self.idle_passes >= FORGET_AFTER
    }
}
