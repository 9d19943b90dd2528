//! WebRTC calls in a browser. A Worker has no `RTCPeerConnection`, so at the first call it hands
//! this module to its page, where [`page`] connects. The data channel comes back to the Worker, so
//! that a busy page delays no lap; where it cannot be transferred, the page forwards its messages.

mod line;
mod page;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use futures::Stream;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use js_sys::{Array, Uint8Array};
use pooled_protocol::direct::{Call, DirectCommand, DirectEvent, DirectOptions};
use pooled_room::Channel;
use serde::Serialize;
use wasm_bindgen::prelude::*;
use web_sys::{MessageChannel, MessageEvent, MessagePort};

use self::line::Line;
use crate::port::{array_of, lasting, read, scope};

/// For a Worker that the page itself has started.
pub fn direct_channel(
    options: &DirectOptions,
) -> Channel<impl Stream<Item = DirectEvent> + use<>, impl Fn(DirectCommand) + use<>> {
    let (events, incoming) = unbounded();
    let (page, lines) = Default::default();
    let calls = Rc::new(Calls { options: options.clone(), events, page, lines });
    Channel { incoming, send: move |command| calls.obey(command) }
}

struct Calls {
    options: DirectOptions,
    events: UnboundedSender<DirectEvent>,
    page: OnceCell<MessagePort>,
    /// `None` while the page has the call's channel.
    lines: RefCell<BTreeMap<Call, Option<Line>>>,
}

impl Calls {
    fn obey(self: &Rc<Self>, command: DirectCommand) {
        if !self.options.enabled {
            return;
        }
        let mut lines = self.lines.borrow_mut();
        match &command {
            DirectCommand::Offer(call) | DirectCommand::Answer(call, _) => {
                lines.insert(*call, None);
            }
            DirectCommand::Send(call, message) => {
                if let Some(Some(line)) = lines.get(call) {
                    return line.send(message);
                }
            }
            DirectCommand::Close(call) => _ = lines.remove(call),
            DirectCommand::Finish(..) => {}
        }
        post(self.page.get_or_init(|| self.enlist_page()), &command);
    }

    fn enlist_page(self: &Rc<Self>) -> MessagePort {
        let ports = MessageChannel::new().expect("a Worker has message channels");
        let (near, calls) = (ports.port1(), self.clone());
        near.set_onmessage(Some(&lasting(move |event: MessageEvent| calls.hear(event.data()))));
        scope()
            .post_message_with_transfer(&wasm_bindgen::module(), &Array::of1(&ports.port2()))
            .expect("a module and a port can be posted");
        post(&near, &self.options);
        near
    }

    /// An event's bytes, or a call's with its channel.
    fn hear(&self, message: JsValue) {
        let bytes = |value: JsValue| value.unchecked_into::<Uint8Array>().to_vec();
        let Some(pair) = message.dyn_ref::<Array>() else {
            _ = self.events.unbounded_send(read(bytes(message)));
            return;
        };
        let (call, events) = (read(bytes(pair.get(0))), self.events.clone());
        if let Some(line) = self.lines.borrow_mut().get_mut(&call) {
            let tell = move |event| _ = events.unbounded_send(event);
            *line = Some(Line::new(call, pair.get(1).unchecked_into(), tell));
        }
    }
}

fn post(port: &MessagePort, message: &impl Serialize) {
    port.post_message(&array_of(message)).expect("bytes can be posted");
}
