//! A device that lends from this process: its links on one thread and its layers on another.

use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::channel::oneshot;
use futures::future::BoxFuture;
use pooled_protocol::direct::DirectOptions;
use pooled_protocol::link::LinkEvent;
use pooled_room::lender::{self, Lending};
use pooled_room::loading::Machine;
use pooled_room::{Channel, Device};

use super::supplies::NativeSupplies;
use super::{TokioNetwork, direct_channel, on_thread};

/// For the goodbye to go out.
const LEAVING: Duration = Duration::from_secs(2);

pub struct NativeLender {
    /// They end if either thread does.
    pub events: UnboundedReceiver<LinkEvent>,
    stop: oneshot::Sender<()>,
    links: BoxFuture<'static, Option<()>>,
}

impl NativeLender {
    pub fn start(
        lending: Lending,
        (machine, device): (impl Machine + Send + 'static, Device),
        direct: DirectOptions,
    ) -> Self {
        let ((to_seat, messages), (frames, from_seat)) = (unbounded(), unbounded());
        let ((show, events), (stop, stopped)) = (unbounded(), oneshot::channel());
        let pledge = lending.pledge.bytes;
        let supplies = NativeSupplies { origin: lending.invite.origin.clone() };
        let links = on_thread("links", move || async move {
            let incoming = from_seat.take_until(stopped);
            let seat = Channel { incoming, send: |message| _ = to_seat.unbounded_send(message) };
            let direct = direct_channel(&direct);
            let show = |event| _ = show.unbounded_send(event);
            lender::lend(lending, &TokioNetwork, show, seat, direct).await;
        });
        // Nobody waits for it: a pass that is under way is of no use after the goodbye.
        drop(on_thread("seat", move || async move {
            let send = |to, frame| _ = frames.unbounded_send((to, frame));
            lender::serve(&machine, &supplies, (device, pledge), messages, send).await;
        }));
        Self { events, stop, links }
    }

    pub async fn leave(self) {
        drop(self.stop);
        _ = tokio::time::timeout(LEAVING, self.links).await;
    }
}
