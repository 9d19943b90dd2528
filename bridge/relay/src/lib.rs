//! Forwards sealed bytes between a room's peers. It keeps nothing and can read nothing.
//!
//! [`pooled_protocol::relay`] describes the exchange. Each socket has one task and one outbox. No
//! message is ever skipped: a member that sends faster than the host reads is slowed, and a member
//! that reads more slowly than the host sends is closed.

mod address;
mod connection;
mod outbox;
mod rooms;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, Path, State, WebSocketUpgrade};
use axum::response::Response;
use axum::routing::get;
use pooled_protocol::invite::RoomId;
use pooled_protocol::limits::MAX_LINKS;
use pooled_protocol::relay::MAX_MESSAGE_BYTES;

use crate::address::Addresses;
use crate::rooms::Rooms;

/// Serves `GET /relay/{room}`. The server must supply `ConnectInfo<SocketAddr>`, and should set
/// `TCP_NODELAY`.
pub fn router(config: RelayConfig) -> Router {
    let relay = Relay { addresses: Addresses::new(config), rooms: Rooms::new(config) };
    Router::new().route("/relay/{room}", get(upgrade)).with_state(Arc::new(relay))
}

/// An address is one IPv4 address or one IPv6 /64.
#[derive(Debug, Clone, Copy)]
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
        }
    }
}

struct Relay {
    addresses: Addresses,
    rooms: Rooms,
}

async fn upgrade(
    State(relay): State<Arc<Relay>>,
    ConnectInfo(from): ConnectInfo<SocketAddr>,
    Path(room): Path<String>,
    socket: WebSocketUpgrade,
) -> Response {
    socket
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES)
        // The buffer is zeroed before each read, so a large one would tax every small message.
        .read_buffer_size(MAX_MESSAGE_BYTES)
        .on_upgrade(async move |socket| connection::run(&relay, from.ip(), &room, socket).await)
}
