//! The two ways to a room: through the relay, or to the room in this tab's own Worker.

use std::rc::Rc;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::{self, StreamExt};
use leptos::ev;
use leptos::prelude::window_event_listener;
use pooled_protocol::frame::{Introduction, Kind, ToHost};
use pooled_protocol::invite::{DeviceKey, Invite};
use pooled_protocol::link::{self, BrowserNetwork, LinkEvent, MemberEnd};
use pooled_protocol::tab::{FromWorker, ToWorker};
use wasm_bindgen_futures::spawn_local;

use super::awake::Awake;
use super::worker::Worker;

pub type Frames = UnboundedSender<ToHost>;

pub fn through_relay(
    invite: Invite,
    key: DeviceKey,
    name: String,
    pledge: Option<u64>,
    on_event: impl FnMut(LinkEvent) + 'static,
) -> Frames {
    let (frames, outgoing) = unbounded();
    let url = invite.relay_url();
    let end = MemberEnd::new(invite.ticket, key, Introduction { name, kind: Kind::Person, pledge });
    spawn_local(async move { link::run(end, &BrowserNetwork, &url, outgoing, on_event).await });
    // The link says goodbye when its frames end, which frees this member's places at once.
    let closing = frames.clone();
    window_event_listener(ev::pagehide, move |_| closing.close_channel());
    frames
}

/// `opening` tells the new Worker what to host.
pub fn to_worker(
    opening: ToWorker,
    mut on_event: impl FnMut(LinkEvent) + 'static,
) -> (Frames, Rc<Worker>) {
    let (frames, outgoing) = unbounded();
    let (worker, mut messages) = Worker::start();
    let worker = Rc::new(worker);
    let link = (frames, worker.clone());
    let outgoing = stream::iter([opening]).chain(outgoing.map(ToWorker::Frame));
    spawn_local(async move { outgoing.for_each(async |message| worker.post(&message)).await });
    spawn_local(async move {
        let _awake = Awake::new();
        while let Some(message) = messages.next().await {
            match message {
                Ok(FromWorker::Link(event @ LinkEvent::Ended(_))) => return on_event(event),
                Ok(FromWorker::Link(event)) => on_event(event),
                Ok(_) => {}
                // The first failure is the cause, and those after it are its effects.
                Err(problem) => return on_event(LinkEvent::Ended(problem)),
            }
        }
    });
    link
}
