//! The one loop that drives either end of a link, in a page, a Worker or the binary.

use std::pin::pin;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::future::{Fuse, FusedFuture, select};
use futures::{FutureExt, Sink, Stream, StreamExt, select_biased};

use super::{SocketAction, SocketEvent};
use crate::Millis;

/// Finer than every timeout of a link.
const TICK: Millis = 250;
/// How long a goodbye may take to go out.
const PARTING: Millis = 500;
/// Inputs taken in a row, so that small frames share a chunk.
const BATCH: usize = 64;

/// What a platform provides.
pub trait Network {
    /// Opens a websocket of binary messages.
    async fn dial(
        &self,
        url: &str,
    ) -> Result<(impl Sink<Vec<u8>>, impl Stream<Item = Vec<u8>>), String>;

    fn now(&self) -> Millis;

    async fn sleep(&self, duration: Millis);
}

/// One end of a link. After any input it is owed `advance`, and then both polls until empty.
pub trait Endpoint {
    type Command;
    type Event;

    fn command(&mut self, now: Millis, command: Self::Command);

    fn socket(&mut self, now: Millis, event: SocketEvent);

    /// Acts on the time, and seals what waits to be sent.
    fn advance(&mut self, now: Millis);

    /// Says goodbye, after which it is over.
    fn leave(&mut self, now: Millis);

    fn is_over(&self) -> bool;

    fn poll_action(&mut self) -> Option<SocketAction>;

    fn poll_event(&mut self) -> Option<Self::Event>;
}

/// Runs `end` against the relay at `url` until it is over, or `commands` ends and it has left.
pub async fn run<E: Endpoint>(
    mut end: E,
    network: &impl Network,
    url: &str,
    commands: impl Stream<Item = E::Command>,
    mut on_event: impl FnMut(E::Event),
) {
    let mut commands = pin!(commands.ready_chunks(BATCH).fuse());
    let mut tick = pin!(network.sleep(TICK).fuse());
    let mut socket = pin!(Fuse::terminated());
    let (mut outgoing, _) = unbounded();
    let mut incoming = unbounded().1.ready_chunks(BATCH);
    loop {
        end.advance(network.now());
        while let Some(action) = end.poll_action() {
            match action {
                SocketAction::Dial => {
                    let ((sender, to_send), (heard, receiver)) = (unbounded(), unbounded());
                    (outgoing, incoming) = (sender, receiver.ready_chunks(BATCH));
                    socket.set(converse(network, url, to_send, heard).fuse());
                }
                SocketAction::Send(bytes) => _ = outgoing.unbounded_send(bytes),
                SocketAction::Close => socket.set(Fuse::terminated()),
            }
        }
        std::iter::from_fn(|| end.poll_event()).for_each(&mut on_event);
        if end.is_over() {
            break;
        }
        // The socket comes before the clock: after a pause, what arrived meanwhile is not silence.
        select_biased! {
            () = socket => {}
            events = incoming.next() => {
                events.into_iter().flatten().for_each(|event| end.socket(network.now(), event));
            }
            batch = commands.next() => match batch {
                Some(batch) => batch.into_iter().for_each(|c| end.command(network.now(), c)),
                None => end.leave(network.now()),
            },
            () = tick => tick.set(network.sleep(TICK).fuse()),
        }
    }
    drop(outgoing);
    if !socket.is_terminated() {
        select(socket, pin!(network.sleep(PARTING))).await;
    }
}

/// One socket's life. It reads and writes at once, so neither direction can block the other.
async fn converse(
    network: &impl Network,
    url: &str,
    to_send: UnboundedReceiver<Vec<u8>>,
    heard: UnboundedSender<SocketEvent>,
) {
    let report = |event| _ = heard.unbounded_send(event);
    let (sink, messages) = match network.dial(url).await {
        Ok(socket) => socket,
        Err(cause) => return report(SocketEvent::Closed(cause)),
    };
    report(SocketEvent::Opened);
    // A write that fails must not hide the refusal that may be waiting to be read.
    let writing = to_send.map(Ok).forward(sink).then(|_| std::future::pending::<()>());
    let reading = messages.for_each(async |bytes| report(SocketEvent::Message(bytes)));
    select(pin!(writing), pin!(reading)).await;
    report(SocketEvent::Closed("the connection closed".into()));
}
