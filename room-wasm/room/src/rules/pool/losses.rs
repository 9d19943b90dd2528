//! What follows when a device fails or is lost.

use pooled_protocol::limits::MAX_LOSSES;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::{Code, Problem};

use super::dealing::Table;
use super::devices::Standing;
use crate::rules::Room;

impl Room {
    pub(super) fn on_fault(&mut self, id: DeviceId, problem: Problem) {
        let is_loading = self.pool.is_loading(id);
        let may_fit_less = is_loading && problem.code == Code::OutOfMemory;
        match (id, is_loading) {
            (DeviceId::HOST, _) if may_fit_less && self.halve(id) => self.break_ring(),
            (DeviceId::HOST, _) => self.fail_model(problem),
            (_, true) if self.pool.devices[&id].history.ceiling.is_none() => {
                self.halve(id);
                self.unseat(id);
            }
            // It may come back with another GPU or a sounder line.
            (_, true) => self.put_out(id, &problem),
            _ if problem.code == Code::GpuLost => self.put_out(id, &problem),
            _ => self.bar(id, &problem),
        }
    }

    /// Until it is heard again.
    pub(super) fn lose(&mut self, id: DeviceId) {
        self.unseat(id);
        if let Some(device) = self.pool.devices.get_mut(&id) {
            device.standing = Standing::Lost(self.now);
            self.changed = true;
        }
    }

    /// Breaks the ring, if the device is in it.
    fn unseat(&mut self, id: DeviceId) {
        if self.pool.ring().is_none_or(|ring| ring.deal.layers(id).is_none()) {
            return;
        }
        self.break_ring();
        let Some(running) = self.queue.running.first_mut() else { return };
        running.losses += 1;
        if running.losses > MAX_LOSSES {
            let (turn, losses) = (running.turn.id, running.losses);
            let message = format!(
                "Devices were lost {losses} times during this answer: \
                 ask again once the room's lenders are steady."
            );
            self.end_turns(|other| other.id == turn, &Problem::new(Code::DeviceLost, message));
        }
    }

    /// After a load that failed a device is dealt half as much, and after a second one nothing.
    /// Returns whether that leaves enough for its role.
    pub(super) fn halve(&mut self, id: DeviceId) -> bool {
        let Table { model, ring, .. } = self.pool.table.as_ref().expect("a model is open");
        let layers = ring.as_ref().and_then(|ring| ring.deal.layers(id)).expect("it was loading");
        let (half, least) = (model.needs.with_half(id, layers), model.needs.of(id, 0..0));
        let ceiling = &mut self.pool.devices.get_mut(&id).expect("it was dealt to").history.ceiling;
        let is_first = ceiling.is_none();
        *ceiling = Some(if is_first { half } else { least });
        is_first
    }
}
