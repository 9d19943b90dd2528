//! WebRTC calls on a native machine. Each is a task with sockets of its own, so that nothing a peer
//! sends can end more than its own call.

mod connection;
mod sockets;
mod stun;

use std::collections::BTreeMap;
use std::sync::Mutex;

use futures::Stream;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use pooled_protocol::direct::{Call, DirectCommand, DirectEvent, DirectOptions};
use pooled_room::Channel;
use tokio::runtime::Handle;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use self::connection::Connection;
use self::sockets::Sockets;

/// It opens no socket until there is a call. Dropping it hangs up.
pub fn direct_channel(
    options: &DirectOptions,
) -> Channel<impl Stream<Item = DirectEvent> + use<>, impl Fn(DirectCommand) + use<>> {
    let (events, incoming) = unbounded();
    let (options, runtime) = (options.clone(), Handle::current());
    let calls = Mutex::new(Calls { options, runtime, events, lines: BTreeMap::new() });
    Channel { incoming, send: move |command| calls.lock().expect("never poisoned").obey(command) }
}

struct Calls {
    options: DirectOptions,
    runtime: Handle,
    events: UnboundedSender<DirectEvent>,
    /// A call ends with its line.
    lines: BTreeMap<Call, UnboundedSender<DirectCommand>>,
}

impl Calls {
    fn obey(&mut self, command: DirectCommand) {
        match command {
            DirectCommand::Offer(call) => self.begin(call, None),
            DirectCommand::Answer(call, offer) => self.begin(call, Some(offer)),
            DirectCommand::Finish(call, _) | DirectCommand::Send(call, _) => {
                _ = self.lines.get(&call).map(|line| line.unbounded_send(command));
            }
            DirectCommand::Close(call) => _ = self.lines.remove(&call),
        }
    }

    fn begin(&mut self, call: Call, offer: Option<String>) {
        let (line, commands) = unbounded();
        self.lines.insert(call, line);
        let (options, events) = (self.options.clone(), self.events.clone());
        let talk = self.runtime.spawn(async move {
            anyhow::ensure!(options.enabled, "direct links are off");
            let sockets = Sockets::gather(options.stun.as_deref()).await?;
            let talk = async { Connection::new(call, sockets, events).run(offer, commands).await };
            // What the library logs of a peer's packets is nothing that the user can act on.
            talk.with_subscriber(NoSubscriber::new()).await
        });
        let events = self.events.clone();
        self.runtime.spawn(async move {
            let outcome = talk.await;
            tracing::debug!(?call, ?outcome, "a call has ended");
            _ = events.unbounded_send(DirectEvent::Closed(call));
        });
    }
}
