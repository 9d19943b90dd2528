//! Totals for Prometheus. None tells one room or one address from another.

use pooled_protocol::problem::Code;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type By = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Default)]
pub struct Metrics {
    registry: Registry,
    rooms: Gauge,
    sockets: Gauge,
    seats: By,
    refusals: By,
    messages: Counter,
    bytes: Counter,
    pub slowed: Counter,
    pub overrun: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let all = Self::default();
        let mut registry = Registry::with_prefix("pooled_relay");
        registry.register("rooms", "Rooms that are hosted here", all.rooms.clone());
        registry.register("sockets", "Open websockets", all.sockets.clone());
        registry.register("seats", "Sockets that have entered a room, by role", all.seats.clone());
        registry.register("refusals", "Sockets that were refused, by code", all.refusals.clone());
        registry.register("messages", "Messages from peers in rooms", all.messages.clone());
        registry.register_with_unit("received", "Their size", Unit::Bytes, all.bytes.clone());
        registry.register(
            "slowed",
            "Messages that waited for their address's rate",
            all.slowed.clone(),
        );
        registry.register("overrun", "Sockets closed for reading too slowly", all.overrun.clone());
        Self { registry, ..all }
    }

    pub fn seated(&self, role: &'static str) {
        self.seats.get_or_create(&[("role", role)]).inc();
    }

    pub fn refused(&self, code: Code) {
        self.refusals.get_or_create(&[("code", code.name())]).inc();
    }

    pub fn received(&self, message: &[u8]) {
        self.messages.inc();
        self.bytes.inc_by(message.len() as u64);
    }

    pub fn render(&self, rooms: usize, sockets: usize) -> String {
        self.rooms.set(rooms as i64);
        self.sockets.set(sockets as i64);
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}
