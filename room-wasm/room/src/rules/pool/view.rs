//! The pool as members see it.

use pooled_protocol::Millis;
use pooled_protocol::options::Split;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::view::{DeviceState, DeviceView, LapView, PoolView};

use super::devices::{Device, Standing};
use crate::dealer::{self, Goal};
use crate::rules::Room;

/// Between views that bring only new timings.
const FIGURES_EVERY: Millis = 1_000;

impl Room {
    pub(super) fn refresh_figures(&mut self) {
        if self.pool.mesh.deadline().is_some() && self.now >= self.pool.next_view {
            self.pool.next_view = self.now + FIGURES_EVERY;
            self.changed = true;
        }
    }

    pub(in crate::rules) fn pool_view(&self) -> PoolView {
        let (table, ring) = (self.pool.table.as_ref(), self.pool.ring());
        let mut devices: Vec<_> =
            self.pool.devices.iter().map(|(&id, device)| self.device_view(id, device)).collect();
        let seat = |id| ring.and_then(|ring| ring.deal.ring().position(|seated| seated == id));
        devices.sort_by_key(|device| seat(device.id).unwrap_or(usize::MAX));
        let needs = table.map(|table| &table.model.needs);
        let missing = |needs| dealer::missing(needs, &self.pool.players(needs));
        PoolView {
            devices,
            layers: needs.map_or(0, |needs| needs.all_layers().end),
            missing: needs.filter(|_| ring.is_none()).map_or(0, missing),
            split: table.and_then(|table| match table.goal {
                Goal::Speed | Goal::FewestMoves => Some(Split::Speed),
                Goal::Memory => Some(Split::Memory),
                Goal::Counts(_) => None,
            }),
            lap: ring
                .and_then(|ring| ring.timing.as_ref())
                .map(|timing| LapView { head_micros: timing.head, network_micros: timing.network }),
            open_lending: self.pool.open_lending,
        }
    }

    fn device_view(&self, id: DeviceId, device: &Device) -> DeviceView {
        let (pool, ring) = (&self.pool, self.pool.ring());
        let seat = ring.and_then(|ring| ring.seats.get(&id));
        let state = match (&device.standing, seat) {
            (Standing::Asking, _) => DeviceState::Asking,
            (Standing::Lost(_), _) => DeviceState::Lost,
            (Standing::Out(problem), _) => DeviceState::Out(problem.clone()),
            (Standing::Able, None) => DeviceState::Spare,
            _ if pool.is_stalled(self.now, id) => DeviceState::Stalled,
            (_, Some(seat)) if seat.shape.is_none() => DeviceState::Loading(seat.progress),
            _ => DeviceState::Running,
        };
        let layers = ring.and_then(|ring| ring.deal.layers(id));
        let memory = pool.table.as_ref().zip(layers.clone());
        let place = ring.and_then(|ring| ring.deal.ring().position(|seated| seated == id));
        let timing = ring.and_then(|ring| ring.timing.as_ref());
        let link = match ring.and_then(|ring| ring.deal.neighbours(id)) {
            Some([_, next]) if id == DeviceId::HOST => pool.mesh.link(next),
            Some(_) => seat.and_then(|seat| seat.to_next),
            None => pool.mesh.link(id),
        };
        DeviceView {
            id,
            member: device.member,
            adapter: device.pledge.adapter.clone(),
            pledge: Some(device.bytes()).filter(|&bytes| bytes < u64::MAX),
            state,
            layers: layers.unwrap_or_default(),
            memory: memory.map_or(0, |(table, layers)| table.model.needs.of(id, layers)),
            micros: timing.zip(place).and_then(|(timing, at)| timing.devices.get(at).copied()),
            link,
        }
    }
}
