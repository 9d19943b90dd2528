//! The messages that wait for one socket.
//!
//! The channel is unbounded, but every message in it holds a permit of some bounded budget until it
//! is written: the receiver's own backlog, or its sender's share.

use std::sync::Arc;

use axum::extract::ws::Message;
use futures::{Sink, SinkExt};
use pooled_protocol::encode;
use pooled_protocol::limits::WINDOW_BYTES;
use pooled_protocol::relay::FromRelay;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, TryAcquireError};

/// A link's whole window fits even as frames of a few bytes, each with its seal and bookkeeping.
const BACKLOG_BYTES: usize = 16 * WINDOW_BYTES;
/// What a message costs besides its bytes.
const BOOKKEEPING_BYTES: u32 = 64;
/// Messages that are already waiting go out in one write, up to this many.
const BATCH: usize = 256;

pub struct Outbox {
    queue: UnboundedSender<Parcel>,
    backlog: Arc<Semaphore>,
    closing: Notify,
    overrun: Counter,
}

/// The end that the socket's own task drains.
pub struct Writer(UnboundedReceiver<Parcel>);

enum Parcel {
    Message(Vec<u8>, OwnedSemaphorePermit),
    End,
}

pub fn weight(message: &[u8]) -> u32 {
    message.len() as u32 + BOOKKEEPING_BYTES
}

impl Outbox {
    pub fn new(overrun: Counter) -> (Arc<Self>, Writer) {
        let (queue, waiting) = unbounded_channel();
        let backlog = Arc::new(Semaphore::new(BACKLOG_BYTES));
        (Arc::new(Self { queue, backlog, closing: Notify::new(), overrun }), Writer(waiting))
    }

    /// Never waits: a socket that has fallen too far behind is closed instead.
    pub fn offer(&self, message: &FromRelay) {
        let bytes = encode(message);
        match self.backlog.clone().try_acquire_many_owned(weight(&bytes)) {
            Ok(permit) => self.push(bytes, permit),
            Err(TryAcquireError::Closed) => {}
            Err(TryAcquireError::NoPermits) => {
                self.overrun.inc();
                self.close();
            }
        }
    }

    /// Queues a message that its sender has paid for.
    pub fn push(&self, bytes: Vec<u8>, permit: OwnedSemaphorePermit) {
        // An error means that the socket is gone, and its peers are being told.
        let _ = self.queue.send(Parcel::Message(bytes, permit));
    }

    /// Ends the socket after what is already queued.
    pub fn close(&self) {
        if !self.backlog.is_closed() {
            self.backlog.close();
            let _ = self.queue.send(Parcel::End);
            self.closing.notify_one();
        }
    }

    pub async fn closed(&self) {
        self.closing.notified().await;
    }
}

impl Writer {
    /// Writes until the outbox is closed and empty.
    pub async fn write_to<S: Sink<Message> + Unpin>(
        mut self,
        socket: &mut S,
    ) -> Result<(), S::Error> {
        let mut batch = Vec::new();
        while self.0.recv_many(&mut batch, BATCH).await > 0 {
            for parcel in batch.drain(..) {
                let Parcel::Message(bytes, _permit) = parcel else { return socket.flush().await };
                socket.feed(Message::binary(bytes)).await?;
            }
            socket.flush().await?;
        }
        Ok(())
    }
}
