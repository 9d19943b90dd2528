//! What is known of one way to a peer.

use std::collections::VecDeque;

use pooled_protocol::Millis;

/// Four heartbeats.
const QUIET: Millis = 2_000;
/// The least of so many is the path's own delay, without that of its queue.
const SAMPLES: usize = 16;

#[derive(Default)]
pub struct Path {
    pub last_heard: Option<Millis>,
    round_trips: VecDeque<Millis>,
}

impl Path {
    pub fn measure(&mut self, round_trip: Millis) {
        self.round_trips.truncate(SAMPLES - 1);
        self.round_trips.push_front(round_trip);
    }

    pub fn round_trip(&self) -> Option<Millis> {
        self.round_trips.iter().copied().min()
    }

    fn is_alive(&self, now: Millis) -> bool {
        self.last_heard.is_some_and(|heard| now < heard + QUIET)
    }

    /// The margin keeps two paths of like speed from trading places, and spares the relay.
    pub fn beats(&self, relay: &Self, now: Millis) -> bool {
        let is_slower = matches!(
            (self.round_trip(), relay.round_trip()),
            (Some(own), Some(other)) if own > other + other / 2 + 10
        );
        self.is_alive(now) && !(is_slower && relay.is_alive(now))
    }
}
