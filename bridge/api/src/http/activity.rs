//! What a connection is doing, and so how long it may stay quiet.

use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use hyper::body::{Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::plans::Member;

/// For a client that stops within its request, or stops reading the reply.
const STALL: Duration = Duration::from_secs(60);
const IDLE: Duration = Duration::from_secs(90);

pub struct Activity {
    state: Mutex<State>,
    dismissed: Notify,
    /// Whose request it last carried, under a policy.
    pub member: Mutex<Option<Member>>,
}

#[derive(Clone, Copy)]
struct State {
    phase: Phase,
    /// Since when the client has taken none of our bytes.
    blocked: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Phase {
    Idle {
        since: Instant,
    },
    Receiving {
        last: Instant,
    },
    /// The client owes nothing, and the room's own timeouts apply.
    Answering,
}

impl Activity {
    pub fn new() -> Arc<Self> {
        let state = State { phase: Phase::Idle { since: Instant::now() }, blocked: None };
        Arc::new(Self {
            state: Mutex::new(state),
            dismissed: Notify::new(),
            member: Mutex::default(),
        })
    }

    pub fn answering(&self) {
        self.state.lock().unwrap().phase = Phase::Answering;
    }

    pub fn idle_since(&self) -> Option<Instant> {
        match *self.state.lock().unwrap() {
            State { phase: Phase::Idle { since }, blocked: None } => Some(since),
            _ => None,
        }
    }

    /// Asks the connection to close once its reply, if any, is sent.
    pub fn dismiss(&self) {
        self.dismissed.notify_one();
    }

    pub async fn dismissed(&self) {
        self.dismissed.notified().await;
    }

    /// Returns when the client has been quiet for too long.
    pub async fn expired(&self) {
        loop {
            // No deadline is set less than `STALL` ahead, so looking this often misses none.
            let now = Instant::now();
            let State { phase, blocked } = *self.state.lock().unwrap();
            let deadline = match (blocked, phase) {
                (Some(last), _) | (None, Phase::Receiving { last }) => last + STALL,
                (None, Phase::Idle { since }) => since + IDLE,
                (None, Phase::Answering) => now + STALL,
            };
            if deadline <= now {
                return;
            }
            sleep_until(deadline.min(now + STALL)).await;
        }
    }

    fn received(&self) {
        let mut state = self.state.lock().unwrap();
        if !matches!(state.phase, Phase::Answering) {
            state.phase = Phase::Receiving { last: Instant::now() };
        }
    }

    fn wrote<T>(&self, outcome: Poll<T>) -> Poll<T> {
        let blocked = &mut self.state.lock().unwrap().blocked;
        *blocked = outcome.is_pending().then(|| blocked.unwrap_or_else(Instant::now));
        outcome
    }
}

/// A socket that reports to its [`Activity`].
pub struct Watched<'a, S>(pub &'a mut S, pub &'a Activity);

impl<S: AsyncRead + Unpin> AsyncRead for Watched<'_, S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0).poll_read(cx, buffer).map_ok(|()| self.1.received())
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<'_, S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.1.wrote(Pin::new(&mut *self.0).poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0).poll_shutdown(cx)
    }
}

/// A reply's body, at whose end the connection is idle again.
pub struct Reply(Body, Arc<Activity>);

impl Reply {
    pub fn new(body: Body, activity: Arc<Activity>) -> Self {
        activity.answering();
        Self(body, activity)
    }
}

impl HttpBody for Reply {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.0).poll_frame(cx)
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.1.state.lock().unwrap().phase = Phase::Idle { since: Instant::now() };
    }
}
