//! Gives up on a source that has fallen silent.

use std::pin::pin;

use futures::future::{Either, select};
use pooled_protocol::Millis;

use super::Supplies;

/// Ticks are counted, not the clock read, so that the time for which this thread computes is not
/// held against a source.
const TICK: Millis = 1_000;
const SILENT_TICKS: u32 = 15;

/// The outcome of `work`, or `None` once `heard`, a count of the source's signs of life, has stood
/// still for 15 s.
pub async fn unless_silent<T>(
    clock: &impl Supplies,
    heard: impl Fn() -> u64,
    work: impl Future<Output = T>,
) -> Option<T> {
    let (mut work, mut last, mut ticks) = (pin!(work), heard(), 0);
    while ticks < SILENT_TICKS {
        if let Either::Left((outcome, _)) = select(&mut work, pin!(clock.sleep(TICK))).await {
            return Some(outcome);
        }
        ticks = if std::mem::replace(&mut last, heard()) == last { ticks + 1 } else { 0 };
    }
    None
}
