//! Serves a room's model over HTTP. It knows no model, and no socket to the room.
//!
//! A request passes through `http` (connections, access, routes) to `chat`, `responses` or
//! `messages`, each only a reader and a writer. Readers build the neutral request from the shared
//! rules in `read`; `pipeline` takes it to the room and drives the writer with the events that come
//! back. With a `policy`, `plans` holds each request to its key's limits, by the rules of
//! `admission`.

pub mod admission;
mod banner;
mod chat;
mod config;
mod error;
mod http;
mod messages;
mod metrics;
mod models;
mod openai;
mod pipeline;
mod plans;
pub mod policy;
pub mod pool;
mod read;
mod responses;
mod signature;
mod status;
mod text;

use std::io;
use std::net::SocketAddr;

use axum::serve::{Listener, ListenerExt};
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender};
use pooled_protocol::frame::ToHost;
use pooled_protocol::link::LinkEvent;
use tokio::net::TcpListener;
use tokio::sync::watch;

pub use crate::banner::{banner, from_this_machine};
pub use crate::config::Config;
use crate::pipeline::Pipeline;
pub use crate::plans::{OpenError, Plans, PolicyError, StoreError, read_policy};
pub use crate::status::Status;

pub struct Bridge {
    config: Config,
    pipeline: Pipeline,
}

/// A member's two ends of its link to the host. `frames` is closed when the bridge shuts down.
pub struct RoomLink {
    pub frames: UnboundedSender<ToHost>,
    pub events: UnboundedReceiver<LinkEvent>,
}

impl Bridge {
    /// Follows the room from now on, in a task of its own.
    pub fn new(config: Config, link: RoomLink) -> Self {
        Self { pipeline: Pipeline::spawn(&config, link), config }
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.pipeline.status()
    }

    /// Serves until `shutdown`, then ends the open requests with an error and lets go of the link.
    pub async fn serve(
        self,
        listener: TcpListener,
        shutdown: impl Future<Output = ()> + Send,
    ) -> io::Result<()> {
        // It fails only on a socket that is already closed, which the first read reports.
        self.serve_on(listener.tap_io(|socket| drop(socket.set_nodelay(true))), shutdown).await
    }

    /// [`Self::serve`] over any kind of stream.
    pub async fn serve_on(
        self,
        listener: impl Listener<Addr = SocketAddr>,
        shutdown: impl Future<Output = ()> + Send,
    ) -> io::Result<()> {
        let address = listener.local_addr()?;
        self.config.check(address).map_err(io::Error::other)?;
        http::serve(http::App::new(self.config, address, self.pipeline), listener, shutdown).await;
        Ok(())
    }
}
