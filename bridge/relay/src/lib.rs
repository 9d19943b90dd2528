//! Forwards sealed bytes between a room's peers. It keeps nothing and can read nothing.
//!
//! [`pooled_protocol::relay`] describes the exchange. Each socket has one task and one outbox. No
//! message is ever skipped: a member that sends faster than the host reads is slowed, and a member
//! that reads more slowly than the host sends is closed.

mod address;
mod client;
mod connection;
mod metrics;
mod outbox;
mod rooms;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Path, State, WebSocketUpgrade};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use pooled_protocol::invite::RoomId;
use pooled_protocol::limits::MAX_LINKS;
use pooled_protocol::relay::MAX_MESSAGE_BYTES;

use crate::address::Addresses;
pub use crate::client::Network;
use crate::client::{client, is_among, is_local};
use crate::metrics::Metrics;
use crate::rooms::Rooms;

/// With this header, a room that is not hosted here is a 404, so that a proxy can ask each of its
/// relays in turn.
const IF_HOSTED: &str = "x-pooled-if-hosted";
/// Every socket keeps its buffers while it idles. They grow for a message that needs more.
const BUFFER_BYTES: usize = 4 * 1024;

/// Serves `GET /relay/{room}` and `GET /metrics`. The server must supply
/// `ConnectInfo<SocketAddr>`, and should set `TCP_NODELAY`.
pub fn router(config: RelayConfig) -> Router {
    let (addresses, rooms) = (Addresses::new(config.clone()), Rooms::new(config.clone()));
    let relay = Arc::new(Relay { config, addresses, rooms, metrics: Metrics::new() });
    Router::new()
        .route("/relay/{room}", get(upgrade))
        .route("/metrics", get(report))
        .with_state(relay)
}

/// An address is one IPv4 address or one IPv6 /64.
#[derive(Debug, Clone)]
pub struct RelayConfig {
    /// Refuses to host any other room.
    pub only_room: Option<RoomId>,
    pub peers: usize,
    /// The host aside.
    pub peers_per_room: usize,
    pub peers_per_address: usize,
    pub rooms_per_address: usize,
    /// What one address may send. Loopback has no limit.
    pub bytes_per_second: u64,
    /// Their `X-Forwarded-For` names the address that the caps count.
    pub trusted_proxies: Vec<Network>,
    /// Who may read the metrics, beside this machine.
    pub metrics_from: Vec<Network>,
}

impl Default for RelayConfig {
    fn default() -> Self {
        Self {
            only_room: None,
            peers: 8_192,
            // Every member of a full room may reconnect before its old socket is known to be dead.
            peers_per_room: 2 * MAX_LINKS,
            peers_per_address: 4 * MAX_LINKS,
            rooms_per_address: 16,
            // A prefill sends some 10 KB a token to each stage.
            bytes_per_second: 64 << 20,
            trusted_proxies: Vec::new(),
            metrics_from: Vec::new(),
        }
    }
}

struct Relay {
    config: RelayConfig,
    addresses: Addresses,
    rooms: Rooms,
    metrics: Metrics,
}

async fn upgrade(
    State(relay): State<Arc<Relay>>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    Path(room): Path<String>,
    headers: HeaderMap,
    socket: WebSocketUpgrade,
) -> Response {
    if headers.contains_key(IF_HOSTED) && !room.parse().is_ok_and(|id| relay.rooms.hosts(id)) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let ip = client(from.ip(), &headers, &relay.config.trusted_proxies);
    socket
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES)
        .read_buffer_size(BUFFER_BYTES)
        .write_buffer_size(BUFFER_BYTES)
        .on_upgrade(async move |socket| connection::run(&relay, ip, &room, socket).await)
}

async fn report(
    State(relay): State<Arc<Relay>>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
) -> Response {
    let RelayConfig { trusted_proxies, metrics_from, .. } = &relay.config;
    let reader = client(from.ip(), &headers, trusted_proxies);
    if !is_local(from.ip(), &headers) && !is_among(metrics_from, reader) {
        let refusal = "Metrics are for the relay's own machine, and those named by --metrics-from.";
        return (StatusCode::FORBIDDEN, refusal).into_response();
    }
    let text = relay.metrics.render(relay.rooms.count(), relay.addresses.sockets());
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response()
}
