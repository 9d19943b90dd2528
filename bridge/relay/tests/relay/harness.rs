use std::net::SocketAddr;
use std::time::Duration;

use axum::serve::{Listener, ListenerExt};
use futures::{SinkExt, StreamExt};
use pooled_protocol::invite::HostSecret;
use pooled_protocol::problem::Code;
use pooled_protocol::relay::{FromRelay, PeerId, ToRelay, version_message};
use pooled_protocol::{decode, encode};
use pooled_relay::{RelayConfig, router};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async};

pub const LOOPBACK: &str = "127.0.0.1";

pub type Headers<'a> = &'a [(&'static str, &'a str)];

/// A relay, and the secret of one room on it.
pub struct Site {
    pipes: UnboundedSender<(DuplexStream, SocketAddr)>,
    pub secret: HostSecret,
}

pub struct Peer(pub WebSocketStream<DuplexStream>);

struct Pipes(UnboundedReceiver<(DuplexStream, SocketAddr)>);

impl Site {
    pub fn new(config: RelayConfig) -> Self {
        let (pipes, incoming) = unbounded_channel();
        let service = router(config).into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(Pipes(incoming).tap_io(|_| {}), service).into_future());
        Self { pipes, secret: HostSecret::generate() }
    }

    /// The same relay with another room.
    pub fn other_room(&self) -> Self {
        Self { pipes: self.pipes.clone(), secret: HostSecret::generate() }
    }

    /// A socket that has heard the relay's version and said nothing. `ip` is only a label.
    pub async fn connect(&self, ip: &str, room: &str) -> Peer {
        self.connect_with(ip, room, &[]).await.unwrap()
    }

    /// The error is the HTTP status.
    pub async fn connect_with(
        &self,
        ip: &str,
        room: &str,
        headers: Headers<'_>,
    ) -> Result<Peer, u16> {
        let mut request = format!("ws://relay/relay/{room}").into_client_request().unwrap();
        for (name, value) in headers {
            request.headers_mut().append(*name, value.parse().unwrap());
        }
        let mut socket = match client_async(request, self.pipe(ip)).await {
            Err(Error::Http(response)) => return Err(response.status().as_u16()),
            outcome => outcome.unwrap().0,
        };
        assert_eq!(socket.next().await.unwrap().unwrap().into_data(), version_message());
        Ok(Peer(socket))
    }

    /// The whole reply, with its head.
    pub async fn metrics(&self, ip: &str, headers: Headers<'_>) -> String {
        let lines = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n"));
        let request = format!("GET /metrics HTTP/1.0\r\n{}\r\n", String::from_iter(lines));
        let (mut pipe, mut reply) = (self.pipe(ip), String::new());
        pipe.write_all(request.as_bytes()).await.unwrap();
        pipe.read_to_string(&mut reply).await.unwrap();
        reply
    }

    fn pipe(&self, ip: &str) -> DuplexStream {
        let (near, far) = duplex(64 * 1024);
        self.pipes.send((far, SocketAddr::new(ip.parse().unwrap(), 1))).unwrap();
        near
    }

    pub fn room(&self) -> String {
        self.secret.ticket().room.to_string()
    }

    pub async fn open(&self, ip: &str, opening: ToRelay) -> Result<Peer, Code> {
        self.connect(ip, &self.room()).await.open(opening).await
    }

    pub async fn claim(&self, ip: &str, instance: u64) -> Result<Peer, Code> {
        self.open(ip, ToRelay::Claim { token: self.secret.claim_token(), instance }).await
    }

    pub async fn join(&self, ip: &str) -> Result<Peer, Code> {
        self.open(ip, ToRelay::Join).await
    }

    /// The host, and members with the ids 1 to `N`.
    pub async fn party<const N: usize>(&self) -> (Peer, [Peer; N]) {
        let host = self.claim(LOOPBACK, 1).await.unwrap();
        let mut members = Vec::new();
        for _ in 0..N {
            members.push(self.join(LOOPBACK).await.unwrap());
        }
        (host, members.try_into().ok().unwrap())
    }
}

impl Peer {
    pub async fn open(mut self, opening: ToRelay) -> Result<Self, Code> {
        self.raw(version_message()).await;
        self.say(opening).await;
        match self.hear().await {
            Some(FromRelay::Opened) => Ok(self),
            Some(FromRelay::Refused(problem)) => {
                assert_eq!(self.hear().await, None);
                Err(problem.code)
            }
            other => panic!("{other:?} answered the opening"),
        }
    }

    pub async fn raw(&mut self, bytes: Vec<u8>) {
        self.0.send(Message::binary(bytes)).await.unwrap();
    }

    pub async fn say(&mut self, message: ToRelay) {
        self.raw(encode(&message)).await;
    }

    pub async fn send(&mut self, to: u32, bytes: &[u8]) {
        self.say(ToRelay::Send { to: PeerId(to), bytes: bytes.into() }).await;
    }

    pub async fn hear_that_the_host_left(&mut self) {
        let heard = self.hear().await;
        assert!(matches!(heard, Some(FromRelay::Refused(why)) if why.code == Code::NoRoom));
        assert_eq!(self.hear().await, None);
    }

    /// `None` once the socket is closed.
    pub async fn hear(&mut self) -> Option<FromRelay> {
        match self.0.next().await?.ok()? {
            Message::Binary(bytes) => Some(decode(&bytes).unwrap()),
            _ => None,
        }
    }

    pub async fn ping(&mut self) -> Option<FromRelay> {
        self.say(ToRelay::Ping).await;
        self.hear().await
    }
}

pub fn delivery(from: u32, bytes: &[u8]) -> Option<FromRelay> {
    Some(FromRelay::Deliver { from: PeerId(from), bytes: bytes.into() })
}

pub fn left(peer: u32) -> Option<FromRelay> {
    Some(FromRelay::Left(PeerId(peer)))
}

/// On a paused clock, returns once every task has done all that it can.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

impl Listener for Pipes {
    type Io = DuplexStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (DuplexStream, SocketAddr) {
        match self.0.recv().await {
            Some(pipe) => pipe,
            None => std::future::pending().await,
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        Ok(([127, 0, 0, 1], 1).into())
    }
}
