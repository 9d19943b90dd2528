//! Drives an API's writer with a request's events, for a whole reply or a stream.

use std::convert::Infallible;
use std::mem::take;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::stream;
use pooled_protocol::event::Event;
use tokio::time::{Instant, timeout_at};

use super::{Answer, Asker, Outcome, Sse, Ticket, Writer};
use crate::error::ApiError;

const STREAM_HEADERS: [(&str, &str); 3] = [
    ("content-type", "text/event-stream"),
    ("cache-control", "no-cache"),
    ("x-accel-buffering", "no"),
];
/// Events that are already waiting go out in one write, up to about this size.
const BATCH_BYTES: usize = 32 * 1024;

pub(super) struct Reply<W> {
    ticket: Ticket,
    answer: Answer,
    writer: W,
    asker: Asker,
    began: Instant,
    out: Sse,
    ended: bool,
}

pub fn json_reply(json: Vec<u8>) -> Response {
    ([("content-type", "application/json")], json).into_response()
}

impl<W: Writer> Reply<W> {
    pub fn new(ticket: Ticket, answer: Answer, writer: W, asker: Asker) -> Self {
        let (began, out) = (Instant::now(), Sse::default());
        Self { ticket, answer, writer, asker, began, out, ended: false }
    }

    pub async fn whole(mut self) -> Result<Response, ApiError> {
        while self.answer.usage.is_none() {
            self.next().await?;
        }
        Ok(json_reply(self.writer.whole(&self.answer)?))
    }

    /// Holds the headers back for as long as a refusal may still come, and the client can bear.
    /// An upstream server may refuse until its first token.
    pub async fn stream(mut self, keep_alive: Duration) -> Result<Response, ApiError> {
        let is_upstream = self.answer.is_upstream;
        while self.answer.count.is_none() {
            self.next().await?;
        }
        let mut first = None;
        while first.is_none() && (is_upstream || !self.answer.accepted) {
            let Ok(event) = timeout_at(self.began + keep_alive, self.receive()).await else {
                break;
            };
            match event? {
                event @ (Event::Piece { .. } | Event::Finished { .. }) => first = Some(event),
                event => self.add(&event)?,
            }
        }
        self.writer.open(&self.answer, &mut self.out);
        if let Some(event) = first {
            let outcome = self.add(&event).map(|()| event);
            self.write(outcome);
        } else if is_upstream || !self.answer.accepted {
            self.writer.keep_alive(&self.answer, &mut self.out);
        }
        let chunks = stream::unfold(self, move |mut reply| async move {
            let chunk = reply.next_chunk(keep_alive).await?;
            Some((Ok::<_, Infallible>(chunk), reply))
        });
        Ok((STREAM_HEADERS, Body::from_stream(chunks)).into_response())
    }

    async fn next_chunk(&mut self, keep_alive: Duration) -> Option<Vec<u8>> {
        // Events that write nothing, such as prefill progress, do not put it off.
        let quiet_until = Instant::now() + keep_alive;
        while !self.ended && !self.is_chunk_ready() {
            match timeout_at(quiet_until, self.next()).await {
                Ok(outcome) => self.write(outcome),
                Err(_) => self.writer.keep_alive(&self.answer, &mut self.out),
            }
        }
        Some(take(&mut self.out.0)).filter(|chunk| !chunk.is_empty())
    }

    fn is_chunk_ready(&self) -> bool {
        let bytes = self.out.0.len();
        bytes >= BATCH_BYTES || (bytes > 0 && self.ticket.events.is_empty())
    }

    fn write(&mut self, outcome: Outcome) {
        self.ended = outcome.is_err() || self.answer.usage.is_some();
        match outcome {
            Ok(event) => self.writer.event(&event, &self.answer, &mut self.out),
            Err(error) => {
                let request = &self.answer.request_id;
                tracing::info!(request, cause = ?error.cause, "stream failed");
                self.asker.meters.refuse(error.cause.code());
                self.answer.cut();
                self.writer.fail(&error, &self.answer, &mut self.out);
            }
        }
    }

    async fn next(&mut self) -> Outcome {
        let event = self.receive().await?;
        self.add(&event)?;
        Ok(event)
    }

    async fn receive(&mut self) -> Outcome {
        self.ticket.next().await.map_err(|error| self.asker.reword::<W>(error))
    }

    fn add(&mut self, event: &Event) -> Result<(), ApiError> {
        self.answer.add(event)?;
        if let Event::Done(usage) = event {
            tracing::info!(
                request = self.answer.request_id,
                client = self.asker.client,
                key = self.asker.member.as_ref().map(|member| &member.key.name),
                prompt = usage.prompt,
                cached = usage.cached,
                generated = usage.generated,
                ms = self.began.elapsed().as_millis() as u64,
                "answered"
            );
        }
        Ok(())
    }
}
