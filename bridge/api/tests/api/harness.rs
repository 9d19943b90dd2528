//! A running bridge, and the room's end of its link.

use std::net::SocketAddr;
use std::time::Duration;

use axum::serve::Listener;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use pooled_api::{Bridge, Config, RoomLink, Status};
use pooled_protocol::event::{Count, Ending, Event, Piece, Usage};
use pooled_protocol::frame::{RequestId, ToHost, ToMember};
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::Request;
use pooled_protocol::view::{MemberId, ModelState, ModelView, Role, RoomView, UpstreamView};
use serde_json::Value;
use tokio::io::{BufReader, DuplexStream, duplex};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::apis::Api;
use crate::client::{Client, Reply, Socket};

pub const CONTEXT: u32 = 2_048;
pub const ACCEPTED: Event = Event::Accepted(Count { prompt: Some(9), hidden: 0 });
pub const DONE: Event = Event::Done(Usage {
    prompt: Some(9),
    cached: Some(4),
    generated: Some(5),
    reasoning: Some(2),
    tokens_per_second: None,
});

pub struct Site {
    pub events: UnboundedSender<LinkEvent>,
    pub frames: UnboundedReceiver<ToHost>,
    pub status: watch::Receiver<Status>,
    /// Dropping it shuts the bridge down.
    pub running: Option<oneshot::Sender<()>>,
    pub server: JoinHandle<std::io::Result<()>>,
    door: Door,
    /// What `post` speaks.
    pub api: Api,
    /// What `post`, `fetch` and `read` send as `Authorization: Bearer`.
    pub key: Option<String>,
}

enum Door {
    Loopback(SocketAddr),
    Pipes(UnboundedSender<DuplexStream>),
}

struct Pipes(UnboundedReceiver<DuplexStream>, SocketAddr);

impl Site {
    /// On loopback, in a room whose model is ready.
    pub async fn new(config: Config) -> Self {
        Self::start(config, None).await.joined().await
    }

    pub async fn of(api: Api) -> Self {
        Self::new(Config::default()).await.speaking(api)
    }

    pub fn speaking(self, api: Api) -> Self {
        Self { api, ..self }
    }

    /// As [`Self::new`], over pipes.
    pub async fn in_memory(config: Config) -> Self {
        Self::start(config, Some("127.0.0.1:8080")).await.joined().await
    }

    /// In no room yet. With `label` it binds nothing, and takes that for its pipes' address.
    pub async fn start(config: Config, label: Option<&str>) -> Self {
        let ((to_host, frames), (events, from_host)) = (unbounded(), unbounded());
        let config = Config { room: "the-room".into(), ..config };
        let bridge = Bridge::new(config, RoomLink { frames: to_host, events: from_host });
        let (status, (running, stopped)) = (bridge.status(), oneshot::channel());
        let shutdown = async { drop(stopped.await) };
        let (door, server) = if let Some(label) = label {
            let (pipes, incoming) = unbounded();
            let listener = Pipes(incoming, label.parse().unwrap());
            (Door::Pipes(pipes), tokio::spawn(bridge.serve_on(listener, shutdown)))
        } else {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let door = Door::Loopback(listener.local_addr().unwrap());
            (door, tokio::spawn(bridge.serve(listener, shutdown)))
        };
        Self {
            events,
            frames,
            status,
            running: Some(running),
            server,
            door,
            api: Api::Chat,
            key: None,
        }
    }

    pub async fn joined(mut self) -> Self {
        self.change(LinkEvent::Opened).await;
        self.change(admitted()).await;
        self.change(ready(Some(CONTEXT))).await;
        self
    }

    /// Returns once the bridge's status has changed by it.
    pub async fn change(&mut self, event: LinkEvent) {
        self.events.unbounded_send(event).unwrap();
        self.status.changed().await.unwrap();
    }

    pub fn tell(&self, id: RequestId, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.events.unbounded_send(LinkEvent::Frame(ToMember::Reply { id, event })).unwrap();
        }
    }

    pub async fn frame(&mut self) -> ToHost {
        self.frames.next().await.unwrap()
    }

    pub async fn asked(&mut self) -> (RequestId, Request) {
        let ToHost::Ask { id, request, .. } = self.frame().await else { panic!("no Ask") };
        (id, *request)
    }

    pub async fn connect(&self) -> Client {
        let socket: Box<dyn Socket> = match &self.door {
            Door::Loopback(address) => Box::new(TcpStream::connect(address).await.unwrap()),
            Door::Pipes(pipes) => {
                let (near, far) = duplex(64 * 1024);
                pipes.unbounded_send(far).unwrap();
                Box::new(near)
            }
        };
        Client(BufReader::new(socket))
    }

    async fn send(&self, target: &str, headers: &[&str], body: &[u8]) -> Client {
        let key = self.key.as_ref().map(|key| format!("Authorization: Bearer {key}"));
        let mut client = self.connect().await;
        client.send(target, &[headers, key.as_deref().as_slice()].concat(), body).await;
        client
    }

    pub async fn fetch(&self, target: &str, headers: &[&str]) -> Reply {
        self.send(target, headers, b"").await.reply().await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.fetch(&format!("GET {path}"), &[]).await.json()
    }

    /// Sends [`Api::body`] and leaves the reply unread.
    pub async fn post(&self, fields: Value) -> Client {
        self.send(self.api.target(), &[], self.api.body(fields).as_bytes()).await
    }

    /// A request that the room has been asked.
    pub async fn begin(&mut self, fields: Value) -> (Client, RequestId) {
        (self.post(fields).await, self.asked().await.0)
    }

    /// A request that waits in the bridge, and that the room has been asked to count.
    pub async fn enqueue(&mut self, fields: Value) -> (Client, RequestId) {
        let client = self.post(fields).await;
        let ToHost::Count { id, .. } = self.frame().await else { panic!("no Count") };
        (client, id)
    }

    /// A request that the room has to count before it is admitted, and finds this long.
    pub async fn counted_first(&mut self, fields: Value, prompt: u32) -> Client {
        let (client, id) = self.enqueue(fields).await;
        self.tell(id, [counted(prompt)]);
        client
    }

    /// The reply when the room answers with these events.
    pub async fn answered(&mut self, fields: Value, events: &[Event]) -> Reply {
        let (mut client, id) = self.begin(fields).await;
        self.tell(id, events.to_vec());
        client.reply().await
    }

    pub async fn read(&mut self, fields: Value) -> Result<Request, Reply> {
        self.read_raw(self.api.target(), &[], self.api.body(fields).as_bytes()).await
    }

    /// Each body must be a 400 whose message begins with the path.
    pub async fn refuses(&mut self, cases: impl IntoIterator<Item = (Value, &str)>) {
        for (fields, path) in cases {
            let reply = self.read(fields).await.expect_err(path);
            assert_eq!((reply.status, &*reply.error("type")), (400, "invalid_request_error"));
            assert!(reply.error("message").starts_with(&format!("`{path}` ")), "{}", reply.body);
        }
    }

    /// What the room is asked for these bytes, or the refusal.
    pub async fn read_raw(
        &mut self,
        target: &str,
        headers: &[&str],
        bytes: &[u8],
    ) -> Result<Request, Reply> {
        let mut client = self.send(target, headers, bytes).await;
        let (id, request) = tokio::select! {
            asked = self.asked() => asked,
            refusal = client.reply() => return Err(refusal),
        };
        self.tell(id, [failed(Code::Stopped)]);
        client.reply().await;
        Ok(request)
    }
}

pub fn admitted() -> LinkEvent {
    LinkEvent::Frame(ToMember::Admitted { you: MemberId(1), role: Role::Bridge })
}

pub fn ready(context: Option<u32>) -> LinkEvent {
    let model = ModelView { id: "tiny".into(), context, device: "CPU".into(), notices: Vec::new() };
    room_with(ModelState::Ready(model))
}

pub fn upstream(parallel: u32) -> LinkEvent {
    let LinkEvent::Frame(ToMember::Room(mut room)) = ready(Some(CONTEXT)) else { unreachable!() };
    room.upstream = Some(UpstreamView { parallel });
    LinkEvent::Frame(ToMember::Room(room))
}

pub fn room_with(model: ModelState) -> LinkEvent {
    LinkEvent::Frame(ToMember::Room(Box::new(RoomView { model, ..RoomView::default() })))
}

pub fn counted(prompt: u32) -> Event {
    Event::Counted(Count { prompt: Some(prompt), hidden: 0 })
}

pub fn text(choice: u8, text: &str) -> Event {
    Event::Piece { choice, piece: Piece::Text { text: text.into(), logprobs: Vec::new() } }
}

pub fn finished(choice: u8, ending: Ending) -> Event {
    Event::Finished { choice, ending }
}

pub fn problem(code: Code) -> Problem {
    Problem::new(code, "The room's words.")
}

pub fn failed(code: Code) -> Event {
    Event::Failed(problem(code))
}

/// A whole answer.
pub fn hello() -> [Event; 5] {
    [ACCEPTED, Event::Started, text(0, "Hello"), finished(0, Ending::EndOfTurn), DONE]
}

pub async fn wait(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

impl Listener for Pipes {
    type Io = DuplexStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (DuplexStream, SocketAddr) {
        match self.0.next().await {
            Some(pipe) => (pipe, self.1),
            None => std::future::pending().await,
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        Ok(self.1)
    }
}
