//! A browser's websocket and clock, in a page or a Worker.

use std::sync::LazyLock;

use futures::channel::mpsc::unbounded;
use futures::{Sink, Stream, StreamExt, sink};
use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;
use web_sys::{BinaryType, MessageEvent, WebSocket};
use web_time::Instant;

use super::Network;
use crate::Millis;

pub struct BrowserNetwork;

/// Closes its socket when dropped.
struct Socket {
    socket: WebSocket,
    _listener: Closure<dyn FnMut(MessageEvent)>,
}

impl Network for BrowserNetwork {
    async fn dial(
        &self,
        url: &str,
    ) -> Result<(impl Sink<Vec<u8>>, impl Stream<Item = Vec<u8>>), String> {
        let socket = WebSocket::new(url).map_err(|_| "the browser forbids its address")?;
        socket.set_binary_type(BinaryType::Arraybuffer);
        let (heard, mut messages) = unbounded();
        let listener = Closure::new(move |event: MessageEvent| match event.type_().as_str() {
            "open" => _ = heard.unbounded_send(Vec::new()),
            "message" => _ = heard.unbounded_send(Uint8Array::new(&event.data()).to_vec()),
            _ => heard.close_channel(),
        });
        listen(&socket, Some(listener.as_ref().unchecked_ref()));
        let socket = Socket { socket, _listener: listener };
        // The first item stands for "open". A browser never tells a page why a dial failed.
        messages.next().await.ok_or("the connection failed")?;
        let sink = sink::unfold(socket, async |open, bytes: Vec<u8>| {
            open.socket.send_with_u8_array(&bytes).map(|()| open)
        });
        Ok((sink, messages))
    }

    fn now(&self) -> Millis {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed().as_millis() as Millis
    }

    async fn sleep(&self, duration: Millis) {
        gloo_timers::future::TimeoutFuture::new(duration as u32).await;
    }
}

fn listen(socket: &WebSocket, listener: Option<&js_sys::Function>) {
    socket.set_onopen(listener);
    socket.set_onmessage(listener);
    socket.set_onclose(listener);
}

impl Drop for Socket {
    fn drop(&mut self) {
        listen(&self.socket, None);
        _ = self.socket.close();
    }
}
