//! Notices a lender that has gone, fallen silent or hung.

use std::collections::VecDeque;

use pooled_protocol::Millis;
use pooled_protocol::limits::{RESUME_WITHIN, SILENCE};
use pooled_protocol::link::LinkId;
use pooled_protocol::pool::{DeviceId, Lap};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::LinkKind;

use super::Pool;
use super::devices::{Device, Standing};
use crate::mesh::PULSE;
use crate::rules::Room;

const SILENCE_IN_TURN: Millis = 5_000;
const SILENCE_IN_LOAD: Millis = 30_000;
/// Beside three round trips, the silence after which a lender is shown as stalled.
const STALL: Millis = 2_000;
/// A lender whose socket has closed has two heartbeats to show that its direct path lives.
const AFTER_DROP: Millis = 2 * PULSE;
/// A lap may take this many times as long as usual, and at least so long.
const SLOWDOWN: Millis = 6;
const LEAST_LAP_LIMIT: Millis = 10_000;
const UNTIMED_LAP_LIMIT: Millis = 90_000;

/// For a load to get any further. A slow line takes long over a chunk, as does a GPU to compile.
const LOAD_LIMIT: Millis = 120_000;

/// The laps that are out.
#[derive(Default)]
pub struct Laps {
    /// Each one's size: the log of its rows.
    out: VecDeque<usize>,
    returned: u32,
    /// Since when the oldest has been awaited.
    since: Millis,
    /// The longest wait of late, by size.
    usual: [Option<Millis>; 9],
}

impl Laps {
    pub fn leave(&mut self, now: Millis, lap: &Lap) {
        let rows = lap.pass.as_ref().map_or(1, |pass| pass.rows.count());
        if self.out.is_empty() {
            self.since = now;
        }
        self.out.push_back((rows.next_power_of_two().ilog2() as usize).min(self.usual.len() - 1));
    }

    /// False for any but the one that is due.
    pub fn arrive(&mut self, now: Millis, seq: u32) -> bool {
        let Some(size) = self.out.pop_front_if(|_| seq == self.returned) else { return false };
        let faded = self.usual[size].map_or(0, |usual| usual - usual / 8);
        self.usual[size] = Some(faded.max(now - self.since));
        (self.returned, self.since) = (self.returned + 1, now);
        true
    }

    /// A larger lap's time will do where this size has none.
    fn is_overdue(&self, now: Millis, excused_until: Millis) -> bool {
        self.out.front().is_some_and(|&size| {
            let usual = self.usual[size..].iter().flatten().next();
            let limit =
                usual.map_or(UNTIMED_LAP_LIMIT, |usual| LEAST_LAP_LIMIT.max(SLOWDOWN * usual));
            now >= self.since.max(excused_until) + limit
        })
    }
}

impl Pool {
    /// While the relay is down, what needs it has [`RESUME_WITHIN`].
    pub fn on_relay(&mut self, now: Millis, is_up: bool) {
        if is_up {
            self.relay_excuse = now;
        } else if self.relay_excuse <= now {
            self.relay_excuse = now + RESUME_WITHIN;
        }
        // A relay that stops may close the members' sockets before the host's.
        self.devices.values_mut().for_each(|device| device.dropped_at = None);
    }

    /// A host that has slept has heard nobody, through no fault of theirs.
    pub fn on_time(&mut self, before: Millis, now: Millis) {
        if now > before + STALL {
            self.relay_excuse = self.relay_excuse.max(now);
            self.devices.values_mut().for_each(|device| device.since = now);
        }
    }

    pub fn on_dropped(&mut self, now: Millis, link: LinkId) {
        if let Some(device) = self.on_link(link).and_then(|id| self.devices.get_mut(&id)) {
            device.dropped_at = Some(now);
        }
    }

    pub(super) fn is_stalled(&self, now: Millis, id: DeviceId) -> bool {
        let round_trip = self.mesh.link(id).map_or(0, |link| link.round_trip);
        self.mesh.last_heard(id).is_some_and(|heard| now >= heard + STALL + 3 * round_trip)
    }

    fn is_silent(&self, now: Millis, (id, device): (DeviceId, &Device), in_turn: bool) -> bool {
        let heard = self.mesh.last_heard(id).unwrap_or(0).max(device.since);
        let is_seated = self.ring().is_some_and(|ring| ring.seats.contains_key(&id));
        let limit = match (self.has_begun_loading(id), in_turn && is_seated) {
            (true, _) => SILENCE_IN_LOAD,
            (false, true) => SILENCE_IN_TURN,
            (false, false) => SILENCE,
        };
        let is_gone =
            device.dropped_at.is_some_and(|at| heard <= at + PULSE / 2 && now >= at + AFTER_DROP);
        let is_direct = self.mesh.link(id).is_some_and(|link| link.kind == LinkKind::Direct);
        is_gone || now >= heard.max(if is_direct { 0 } else { self.relay_excuse }) + limit
    }

    /// The first lender that has not passed on the lap that is overdue.
    fn holds_up_lap(&self, now: Millis) -> Option<DeviceId> {
        let ring = self.ring().filter(|ring| ring.laps.is_overdue(now, self.relay_excuse))?;
        let is_behind = |id: &DeviceId| ring.seats[id].laps_done <= ring.laps.returned;
        ring.deal.ring().skip(1).find(is_behind).or(ring.deal.ring().last())
    }

    fn holds_up_load(&self, now: Millis) -> Option<DeviceId> {
        let ring = self.ring()?;
        let is_stuck = |&id: &DeviceId| {
            self.is_loading(id)
                && now >= ring.seats[&id].moved_at.max(self.relay_excuse) + LOAD_LIMIT
        };
        ring.deal.ring().skip(1).find(is_stuck)
    }
}

impl Room {
    pub(super) fn watch_lenders(&mut self) {
        let (now, in_turn, pool) = (self.now, !self.queue.running.is_empty(), &self.pool);
        let lenders = pool.able().filter(|&(id, _)| id != DeviceId::HOST);
        let silent = lenders.filter(|&lender| pool.is_silent(now, lender, in_turn));
        let silent: Vec<_> = silent.map(|(id, _)| id).collect();
        for id in silent {
            if self.pool.has_begun_loading(id) {
                self.halve(id);
            }
            self.lose(id);
        }

        if let Some(id) = self.pool.holds_up_lap(now).or_else(|| self.pool.holds_up_load(now)) {
            let message = "It stopped computing: restart its lending, or approve it again.";
            self.put_out(id, &Problem::new(Code::DeviceLost, message));
        }

        let Pool { devices, mesh, .. } = &mut self.pool;
        let mut has_returned = false;
        for (&id, device) in devices {
            if matches!(device.standing, Standing::Lost(at) if mesh.last_heard(id) > Some(at)) {
                (device.standing, device.dropped_at, has_returned) = (Standing::Able, None, true);
            }
        }
        if has_returned {
            self.changed = true;
            self.on_newcomer();
        }
    }
}
