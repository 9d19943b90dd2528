//! The part of a call that runs on the page: its peer connection.

use std::collections::BTreeMap;
use std::pin::pin;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, unbounded};
use futures::future::select;
use gloo_timers::future::TimeoutFuture;
use js_sys::Array;
use pooled_protocol::direct::{Call, DirectCommand, DirectEvent, DirectOptions};
use pooled_room::mesh::GATHERING;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{JsFuture, spawn_local};
use web_sys::{
    Event, MessageEvent, MessagePort, RtcConfiguration, RtcDataChannelInit, RtcIceGatheringState,
    RtcIceServer, RtcPeerConnection, RtcPeerConnectionState, RtcSdpType, RtcSessionDescriptionInit,
};

use super::line::Line;
use super::post;
use crate::port::{array_of, bytes_of, lasting, read};

/// `worker` sends its options, and then commands.
#[wasm_bindgen]
pub async fn place_calls(worker: MessagePort) {
    let (sender, mut messages) = unbounded();
    let hear = move |event: MessageEvent| _ = sender.unbounded_send(bytes_of(&event));
    worker.set_onmessage(Some(&lasting(hear)));
    let Some(options) = messages.next().await.map(read::<DirectOptions>) else { return };
    let mut connections = BTreeMap::new();
    while let Some(command) = messages.next().await.map(read) {
        let mut begin = |call, offer| match Connection::begin(call, offer, &options, &worker) {
            Ok(connection) => _ = connections.insert(call, connection),
            // WebRTC is turned off in this browser.
            Err(_) => post(&worker, &DirectEvent::Closed(call)),
        };
        match command {
            DirectCommand::Offer(call) => begin(call, None),
            DirectCommand::Answer(call, offer) => begin(call, Some(offer)),
            DirectCommand::Finish(call, answer) => {
                connections.get(&call).inspect(|connection| connection.finish(answer));
            }
            DirectCommand::Send(call, message) => {
                let line = connections.get(&call).and_then(|connection| connection.line.as_ref());
                line.inspect(|line| line.send(&message));
            }
            DirectCommand::Close(call) => _ = connections.remove(&call),
        }
    }
}

/// Closes when dropped.
struct Connection {
    call: Call,
    peer: RtcPeerConnection,
    worker: MessagePort,
    /// Where the Worker could not be given the channel.
    line: Option<Line>,
}

impl Connection {
    /// Answers `offer`, or else makes one.
    fn begin(
        call: Call,
        offer: Option<String>,
        options: &DirectOptions,
        worker: &MessagePort,
    ) -> Result<Self, JsValue> {
        let peer = RtcPeerConnection::new_with_configuration(&configuration(options))?;
        let mut connection = Self { call, peer: peer.clone(), worker: worker.clone(), line: None };
        connection.make_channel();
        let (changed, mut changes) = unbounded();
        let listener = lasting(move |_: Event| _ = changed.unbounded_send(()));
        peer.set_onicegatheringstatechange(Some(&listener));
        peer.set_onconnectionstatechange(Some(&listener));
        let worker = worker.clone();
        spawn_local(async move {
            if let Ok(description) = describe(&peer, offer, &mut changes).await {
                post(&worker, &DirectEvent::Described(call, description));
                use RtcPeerConnectionState::{Closed, Failed};
                until(&mut changes, || matches!(peer.connection_state(), Closed | Failed)).await;
            }
            // The Worker may be gone, and then no `Close` comes.
            peer.close();
            post(&worker, &DirectEvent::Closed(call));
        });
        Ok(connection)
    }

    /// A channel can be transferred only in the task that made it.
    fn make_channel(&mut self) {
        let negotiated = RtcDataChannelInit::new();
        negotiated.set_negotiated(true);
        negotiated.set_id(0);
        let channel = self.peer.create_data_channel_with_data_channel_dict("", &negotiated);
        let (pair, worker) = (Array::of2(&array_of(&self.call), &channel), self.worker.clone());
        if worker.post_message_with_transferable(&pair, &Array::of1(&channel)).is_err() {
            self.line = Some(Line::new(self.call, channel, move |event| post(&worker, &event)));
        }
    }

    fn finish(&self, answer: String) {
        let taken = take(&self.peer, RtcSdpType::Answer, &answer);
        let (call, worker) = (self.call, self.worker.clone());
        spawn_local(async move {
            if taken.await.is_err() {
                post(&worker, &DirectEvent::Closed(call));
            }
        });
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.close();
        // Closing is no event, so this tells the task that watches the connection.
        if let Some(listener) = self.peer.onconnectionstatechange() {
            _ = listener.call0(&JsValue::NULL);
        }
    }
}

fn configuration(options: &DirectOptions) -> RtcConfiguration {
    let servers = options.stun.iter().map(|address| {
        let server = RtcIceServer::new();
        server.set_urls_str(&format!("stun:{address}"));
        server
    });
    let configuration = RtcConfiguration::new();
    configuration.set_ice_servers(&servers.collect::<Array>());
    configuration
}

/// This side's description, with its candidates.
async fn describe(
    peer: &RtcPeerConnection,
    offer: Option<String>,
    changes: &mut UnboundedReceiver<()>,
) -> Result<String, JsValue> {
    let draft = match offer {
        Some(offer) => take(peer, RtcSdpType::Offer, &offer).await.map(|_| peer.create_answer())?,
        None => peer.create_offer(),
    };
    let draft = JsFuture::from(draft).await?;
    JsFuture::from(peer.set_local_description(draft.unchecked_ref())).await?;
    let gathered = until(changes, || peer.ice_gathering_state() == RtcIceGatheringState::Complete);
    select(pin!(gathered), TimeoutFuture::new(GATHERING as u32)).await;
    Ok(peer.local_description().ok_or(JsValue::NULL)?.sdp())
}

fn take(peer: &RtcPeerConnection, kind: RtcSdpType, description: &str) -> JsFuture {
    let remote = RtcSessionDescriptionInit::new(kind);
    remote.set_sdp(description);
    peer.set_remote_description(&remote).into()
}

async fn until(changes: &mut UnboundedReceiver<()>, is_so: impl Fn() -> bool) {
    while !is_so() && changes.next().await.is_some() {}
}
