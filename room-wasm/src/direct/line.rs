//! A call's data channel, in the Worker or else on the page.

use std::rc::Rc;

use js_sys::{ArrayBuffer, Function, Uint8Array};
use pooled_protocol::direct::{Call, DirectEvent};
use wasm_bindgen::prelude::*;
use web_sys::{Event, MessageEvent, RtcDataChannel, RtcDataChannelType};

/// Closes when dropped.
pub struct Line {
    call: Call,
    channel: RtcDataChannel,
    tell: Rc<dyn Fn(DirectEvent)>,
    listener: Closure<dyn Fn(Event)>,
}

impl Line {
    pub fn new(call: Call, channel: RtcDataChannel, tell: impl Fn(DirectEvent) + 'static) -> Self {
        let tell = Rc::new(tell);
        let told = tell.clone();
        let listener = Closure::new(move |event: Event| told(read(call, &event)));
        channel.set_binary_type(RtcDataChannelType::Arraybuffer);
        let line = Self { call, channel, tell, listener };
        line.listen(Some(line.listener.as_ref().unchecked_ref()));
        line
    }

    /// The browser keeps what SCTP has no room for yet.
    pub fn send(&self, message: &[u8]) {
        if self.channel.send_with_u8_array(message).is_err() {
            (self.tell)(DirectEvent::Closed(self.call));
        }
    }

    fn listen(&self, listener: Option<&Function>) {
        self.channel.set_onopen(listener);
        self.channel.set_onmessage(listener);
        self.channel.set_onclose(listener);
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.listen(None);
        self.channel.close();
    }
}

/// No sound peer sends text, so that ends the call too.
fn read(call: Call, event: &Event) -> DirectEvent {
    match event.dyn_ref::<MessageEvent>().map(|message| message.data().dyn_into::<ArrayBuffer>()) {
        Some(Ok(bytes)) => DirectEvent::Message(call, Uint8Array::new(&bytes).to_vec()),
        None if event.type_() == "open" => DirectEvent::Opened(call),
        _ => DirectEvent::Closed(call),
    }
}
