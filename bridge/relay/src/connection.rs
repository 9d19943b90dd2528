//! One socket, from its first message to its close.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::ws::{Message, WebSocket};
use futures::stream::SplitStream;
use futures::{SinkExt, Stream, StreamExt};
use pooled_protocol::limits::SILENCE;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::relay::{FromRelay, ToRelay, read_version, version_message};
use pooled_protocol::{VERSION, decode, encode};
use tokio::time::timeout;

use crate::Relay;
use crate::address::Lease;
use crate::metrics::Metrics;
use crate::outbox::{Outbox, Writer};
use crate::rooms::{Claim, Seat};

const OPEN_WITHIN: Duration = Duration::from_millis(SILENCE);
/// Time for a closing socket to take what was sent to it.
const CLOSE_WITHIN: Duration = Duration::from_millis(SILENCE);
/// A host's timers run in a Worker and are punctual, and its room stays taken until it is closed.
const HOST_SILENCE: Duration = Duration::from_millis(2 * SILENCE);
/// A hidden tab's timers may fire only once a minute.
const MEMBER_SILENCE: Duration = Duration::from_secs(150);

pub async fn run(relay: &Relay, ip: IpAddr, room: &str, mut socket: WebSocket) {
    if socket.send(Message::binary(version_message())).await.is_err() {
        return;
    }
    let metrics = &relay.metrics;
    let refused = |problem: Problem| {
        metrics.refused(problem.code);
        Some(problem)
    };
    let lease = match relay.addresses.lease(ip) {
        Ok(lease) => lease,
        Err(problem) => return close(socket, refused(problem)).await,
    };
    let Ok(Some(opening)) = timeout(OPEN_WITHIN, read_opening(&mut socket, metrics)).await else {
        return close(socket, None).await;
    };
    let (outbox, writer) = Outbox::new(metrics.overrun.clone());
    match take_seat(relay, room, opening, &lease, outbox.clone()) {
        Ok(seat) => converse(socket, seat, &lease, &outbox, writer, metrics).await,
        Err(problem) => close(socket, refused(problem)).await,
    }
}

/// The peer's `Claim` or `Join`, if it speaks our version.
async fn read_opening(socket: &mut WebSocket, metrics: &Metrics) -> Option<ToRelay> {
    if read_version(&next_binary(socket).await?) != Ok(VERSION) {
        metrics.refused(Code::VersionMismatch);
        return None;
    }
    let opening = decode(&next_binary(socket).await?).ok()?;
    matches!(opening, ToRelay::Claim { .. } | ToRelay::Join).then_some(opening)
}

async fn next_binary(socket: &mut WebSocket) -> Option<Bytes> {
    loop {
        match socket.next().await?.ok()? {
            Message::Binary(bytes) => return Some(bytes),
            Message::Ping(_) | Message::Pong(_) => {}
            Message::Text(_) | Message::Close(_) => return None,
        }
    }
}

fn take_seat<'a>(
    relay: &'a Relay,
    room: &str,
    opening: ToRelay,
    lease: &Lease,
    outbox: Arc<Outbox>,
) -> Result<Seat<'a>, Problem> {
    let room = room.parse()?;
    match opening {
        ToRelay::Claim { token, instance } => {
            relay.rooms.claim(room, Claim { token, instance, address: lease.address }, outbox)
        }
        _ => relay.rooms.join(room, outbox),
    }
}

/// Reads and writes side by side, so that neither direction can hold up the other.
async fn converse(
    socket: WebSocket,
    seat: Seat<'_>,
    lease: &Lease<'_>,
    outbox: &Outbox,
    writer: Writer,
    metrics: &Metrics,
) {
    metrics.seated(if matches!(seat, Seat::Host(_)) { "host" } else { "member" });
    let (mut sink, mut stream) = socket.split();
    let mut writing = pin!(async {
        sink.send(Message::binary(encode(&FromRelay::Opened))).await?;
        writer.write_to(&mut sink).await?;
        sink.close().await
    });
    let written = tokio::select! {
        _ = read(&mut stream, &seat, lease, outbox, metrics) => false,
        () = outbox.closed() => false,
        _ = &mut writing => true,
    };
    drop(seat);
    outbox.close();
    let goodbye = async {
        if written || writing.await.is_ok() {
            drain(&mut stream).await;
        }
    };
    let _ = timeout(CLOSE_WITHIN, goodbye).await;
}

/// Returns when the peer closes, falls silent or breaks the protocol.
async fn read(
    stream: &mut SplitStream<WebSocket>,
    seat: &Seat<'_>,
    lease: &Lease<'_>,
    outbox: &Outbox,
    metrics: &Metrics,
) -> Option<()> {
    let patience = if matches!(seat, Seat::Host(_)) { HOST_SILENCE } else { MEMBER_SILENCE };
    loop {
        let bytes = match timeout(patience, stream.next()).await.ok()??.ok()? {
            Message::Binary(bytes) => bytes,
            Message::Ping(bytes) | Message::Pong(bytes) => {
                lease.pay(&bytes).await;
                continue;
            }
            Message::Text(_) | Message::Close(_) => return None,
        };
        metrics.received(&bytes);
        if lease.pay(&bytes).await {
            metrics.slowed.inc();
        }
        match decode(&bytes).ok()? {
            ToRelay::Ping => outbox.offer(&FromRelay::Pong),
            message => seat.forward(message).await.ok()?,
        }
    }
}

/// Ends a socket that got no seat.
async fn close(mut socket: WebSocket, refusal: Option<Problem>) {
    let goodbye = async {
        if let Some(problem) = refusal {
            tracing::debug!(code = problem.code.name(), "the relay refused a peer");
            socket.feed(Message::binary(encode(&FromRelay::Refused(problem)))).await?;
        }
        socket.close().await?;
        drain(&mut socket).await;
        Ok::<_, axum::Error>(())
    };
    let _ = timeout(CLOSE_WITHIN, goodbye).await;
}

/// Waits for the peer's own close. Leaving its bytes unread would reset the connection, and a reset
/// can destroy our last messages before they are read.
async fn drain(stream: &mut (impl Stream<Item = Result<Message, axum::Error>> + Unpin)) {
    while let Some(Ok(_)) = stream.next().await {}
}
