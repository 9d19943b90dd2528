//! A native websocket and clock.

use std::future::ready;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures::{Sink, SinkExt, Stream, StreamExt};
use pooled_protocol::Millis;
use pooled_protocol::link::Network;
use pooled_protocol::relay::MAX_MESSAGE_BYTES;
use tokio_tungstenite::connect_async_with_config;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};

pub struct TokioNetwork;

impl Network for TokioNetwork {
    async fn dial(
        &self,
        url: &str,
    ) -> Result<(impl Sink<Vec<u8>>, impl Stream<Item = Vec<u8>>), String> {
        let limit = Some(MAX_MESSAGE_BYTES);
        let config = WebSocketConfig::default().max_message_size(limit).max_frame_size(limit);
        let config = config.read_buffer_size(MAX_MESSAGE_BYTES);
        let no_delay = true;
        let connected = connect_async_with_config(url, Some(config), no_delay).await;
        let (sink, messages) = connected.map_err(describe)?.0.split();
        let sink = sink.with(|bytes: Vec<u8>| ready(Ok::<_, Error>(Message::binary(bytes))));
        let messages = messages.take_while(|message| ready(message.is_ok()));
        let binary = |message| match message {
            Ok(Message::Binary(bytes)) => ready(Some(bytes.into())),
            _ => ready(None),
        };
        Ok((sink, messages.filter_map(binary)))
    }

    fn now(&self) -> Millis {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed().as_millis() as Millis
    }

    async fn sleep(&self, duration: Millis) {
        tokio::time::sleep(Duration::from_millis(duration)).await;
    }
}

fn describe(error: Error) -> String {
    let cause = error.to_string();
    if cause.contains("invalid peer certificate") {
        "its certificate is not trusted; SSL_CERT_FILE can name one that is".into()
    } else {
        cause
    }
}
