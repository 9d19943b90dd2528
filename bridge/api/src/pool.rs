//! The devices that run the room's model, as programs are told of them.

use pooled_protocol::pool::DeviceId;
use pooled_protocol::view::{
    DeviceState, DeviceView, LinkKind, LinkView, MemberView, PoolView, RoomView,
};
use serde_json::{Value, json};

/// Its text is the host's and the members', and may not be safe to print.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Pool {
    pub view: PoolView,
    members: Vec<MemberView>,
}

impl Pool {
    pub fn of(room: &RoomView) -> Self {
        Self { view: room.pool.clone(), members: room.members.clone() }
    }

    pub fn device(&self, id: DeviceId) -> Option<&DeviceView> {
        self.view.devices.iter().find(|device| device.id == id)
    }

    pub fn lenders(&self) -> impl Iterator<Item = &DeviceView> {
        self.view.devices.iter().filter(|device| device.id != DeviceId::HOST)
    }

    /// In the order of a lap. The host is in it even with no layers.
    pub fn ring(&self) -> impl Iterator<Item = &DeviceView> {
        use DeviceState::{Loading, Running, Stalled};
        self.view.devices.iter().filter(|d| matches!(d.state, Loading(_) | Running | Stalled))
    }

    pub fn name(&self, device: &DeviceView) -> &str {
        let member = self.members.iter().find(|member| member.id == device.member);
        member.map_or("A device", |member| &member.name)
    }

    /// Laps a second, once the ring has been timed. Speculation makes more tokens than that.
    pub fn tokens_per_second(&self) -> Option<f64> {
        let lap = self.view.lap?;
        let parts = self.ring().filter_map(|device| device.micros);
        let micros: f64 = parts.chain([lap.head_micros, lap.network_micros]).map(f64::from).sum();
        (micros > 0.0).then(|| (1e7 / micros).round() / 10.0)
    }

    /// It changes for as long as a deal's loading gets on.
    pub(crate) fn bytes_loaded(&self) -> Option<u64> {
        let done = self.view.devices.iter().filter_map(|device| match device.state {
            DeviceState::Loading(progress) => Some(progress.map_or(0, |progress| progress.done)),
            _ => None,
        });
        done.reduce(u64::saturating_add)
    }

    pub fn json(&self) -> Value {
        let PoolView { devices, layers, missing, split, lap, .. } = &self.view;
        json!({
            "devices": Vec::from_iter(devices.iter().map(|device| self.device_json(device))),
            "layers": layers,
            "missing": missing,
            "split": split.map(|split| split.to_string()),
            "head_ms": lap.map(|lap| millis(lap.head_micros)),
            "network_ms": lap.map(|lap| millis(lap.network_micros)),
        })
    }

    /// Its layers are the first and the last, counted from 1.
    pub fn device_json(&self, device: &DeviceView) -> Value {
        let DeviceView { id, adapter, pledge, state, layers, memory, micros, link, .. } = device;
        json!({
            "device": id.0,
            "name": self.name(device),
            "adapter": adapter,
            "pledge": pledge,
            "state": state_name(state),
            "layers": (!layers.is_empty()).then(|| [layers.start + 1, layers.end]),
            "memory": memory,
            "ms": micros.map(millis),
            "link": link.map(link_name),
            "round_trip_ms": link.map(|link| link.round_trip),
        })
    }
}

pub fn state_name(state: &DeviceState) -> &'static str {
    match state {
        DeviceState::Asking => "asking",
        DeviceState::Spare => "spare",
        DeviceState::Loading(_) => "loading",
        DeviceState::Running => "running",
        DeviceState::Stalled => "stalled",
        DeviceState::Lost => "lost",
        DeviceState::Out(_) => "out",
    }
}

pub fn link_name(link: LinkView) -> &'static str {
    match link.kind {
        LinkKind::Direct => "direct",
        LinkKind::Relayed => "relayed",
    }
}

fn millis(micros: u32) -> f64 {
    f64::from(micros) / 1e3
}
