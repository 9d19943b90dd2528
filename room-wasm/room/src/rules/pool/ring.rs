//! A deal that has been made: its devices load, and then its laps are timed.

use std::collections::BTreeMap;

use pooled_protocol::Millis;
use pooled_protocol::pool::{DeviceId, Shape};
use pooled_protocol::view::{LinkView, Progress};

use super::Pool;
use super::watch::Laps;
use crate::dealer::Deal;
use crate::rules::Room;
use crate::runner::{Order, RingOrder, Timing};

pub struct Ring {
    pub deal: Deal,
    pub seats: BTreeMap<DeviceId, Seat>,
    pub laps: Laps,
    pub timing: Option<Timing>,
}

#[derive(Default)]
pub struct Seat {
    pub progress: Option<Progress>,
    /// When it was dealt, or last got further in loading.
    pub moved_at: Millis,
    /// Once it has loaded.
    pub shape: Option<Shape>,
    pub laps_done: u32,
    pub to_next: Option<LinkView>,
}

impl Pool {
    pub(super) fn ring(&self) -> Option<&Ring> {
        self.table.as_ref()?.ring.as_ref()
    }

    pub(super) fn ring_of(&mut self, epoch: u32) -> Option<&mut Ring> {
        self.table.as_mut()?.ring.as_mut().filter(|_| epoch == self.epoch)
    }

    pub(super) fn is_loading(&self, id: DeviceId) -> bool {
        self.ring().and_then(|ring| ring.seats.get(&id)).is_some_and(|seat| seat.shape.is_none())
    }

    /// Unlike a device that was silent before it was dealt.
    pub(super) fn has_begun_loading(&self, id: DeviceId) -> bool {
        self.is_loading(id) && self.ring().is_some_and(|ring| ring.seats[&id].progress.is_some())
    }

    pub(super) fn is_loaded(&self) -> bool {
        self.ring().is_some_and(|ring| ring.seats.values().all(|seat| seat.shape.is_some()))
    }
}

impl Room {
    pub(super) fn on_loading(&mut self, from: DeviceId, epoch: u32, progress: Progress) {
        let Some(ring) = self.pool.ring_of(epoch) else { return };
        let Some(seat) = ring.seats.get_mut(&from) else { return };
        if seat.progress.replace(progress).is_none_or(|before| before.done < progress.done) {
            seat.moved_at = self.now;
        }
        let all = ring.seats.values().filter_map(|seat| seat.progress);
        let together = all.reduce(|sum, one| Progress {
            done: sum.done.saturating_add(one.done),
            total: sum.total.saturating_add(one.total),
            ..sum
        });
        self.prepare_model(together);
    }

    pub(super) fn on_loaded(&mut self, from: DeviceId, epoch: u32, shape: Shape) {
        let Some(ring) = self.pool.ring_of(epoch) else { return };
        let seat = ring.seats.get_mut(&from).filter(|seat| seat.shape.is_none());
        let Some(seat) = seat else { return };
        seat.shape = Some(shape);
        self.changed = true;
        let shapes: Option<Vec<_>> = ring.seats.values().map(|seat| seat.shape).collect();
        if let Some(shape) = shapes.and_then(|all| all.into_iter().reduce(Shape::followed_by)) {
            let lenders = ring.deal.ring().skip(1).collect();
            let devices = ring.seats.len();
            self.order(Order::Ring(RingOrder::Open { epoch, shape, lenders }));
            self.run_model(devices);
        }
    }

    pub(in crate::rules) fn on_timing(&mut self, timing: Timing) {
        let Some(ring) = self.pool.ring_of(timing.epoch) else { return };
        let timing = ring.timing.take().map_or(timing.clone(), |usual| usual.updated(&timing));
        let times: Vec<_> = ring.deal.0.iter().cloned().zip(timing.devices.clone()).collect();
        ring.timing = Some(timing);
        for ((id, layers), micros) in times {
            let each = u64::from(micros).checked_div(layers.len() as u64);
            self.pool.devices.entry(id).and_modify(|device| device.history.layer_micros = each);
        }
    }
}
