//! A sum over the last minute.

use std::collections::VecDeque;

use pooled_protocol::Millis;

pub const MINUTE: Millis = 60_000;

#[derive(Default)]
pub struct Rolling {
    /// Times and amounts, the oldest first.
    entries: VecDeque<(Millis, u64)>,
    sum: u64,
}

impl Rolling {
    pub fn add(&mut self, now: Millis, amount: u64) {
        self.sum = self.total(now) + amount;
        self.entries.push_back((now, amount));
    }

    /// Removes an entry of that time, if one still counts.
    pub fn take_back(&mut self, added: Millis) {
        let at = self.entries.binary_search_by_key(&added, |&(time, _)| time);
        if let Some((_, amount)) = at.ok().and_then(|at| self.entries.remove(at)) {
            self.sum -= amount;
        }
    }

    pub fn total(&mut self, now: Millis) -> u64 {
        while let Some((_, amount)) = self.entries.pop_front_if(|(time, _)| *time + MINUTE <= now) {
            self.sum -= amount;
        }
        self.sum
    }

    /// How long until the total is at most `target`.
    pub fn time_until(&mut self, now: Millis, target: u64) -> Millis {
        let (mut left, mut wait) = (self.total(now), 0);
        for &(time, amount) in &self.entries {
            if left <= target {
                break;
            }
            (left, wait) = (left - amount, time + MINUTE - now);
        }
        wait
    }
}
