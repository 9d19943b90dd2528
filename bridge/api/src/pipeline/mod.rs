//! The way of every API's request: size checks, admission, the bridge's queue, the room, and back.

mod admit;
mod answer;
mod blocks;
mod counts;
mod dispatcher;
mod holds;
mod open;
mod reply;
mod sse;
mod tally;
mod window;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use axum::response::{AppendHeaders, IntoResponse, Response};
use pooled_protocol::encode;
use pooled_protocol::event::{Count, Event};
use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::limits::MAX_FRAME_BYTES;
use pooled_protocol::request::Request;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{Mutex, watch};

pub use self::answer::Answer;
pub use self::blocks::{Block, Choice, Cursor, Kind, State, Step, is_cut};
use self::dispatcher::{Command, Dispatcher};
use self::open::{Open, Turn};
use self::reply::Reply;
pub use self::reply::json_reply;
pub use self::sse::Sse;
use self::tally::{CHARS_PER_TOKEN, Tally};
use crate::error::{ApiError, Cause};
use crate::metrics::Meters;
use crate::models::public_id;
use crate::plans::{Member, Output, Pass, Plans};
use crate::read::Field;
use crate::{Config, RoomLink, Status};

/// From the neutral events to an API's reply. `answer` holds all that has come so far, the present
/// event included, and its events are known to be in a lawful order.
pub trait Writer: Send + 'static {
    /// The fields in which this API's callers limit an answer.
    const LIMIT_FIELDS: &[&str];
    /// Whether its callers need `context_length_exceeded` for a plan's window too.
    const KEEPS_OVERFLOW_CODE: bool = false;

    /// The JSON reply to a request that is not streamed.
    fn whole(&mut self, answer: &Answer) -> Result<Vec<u8>, ApiError>;

    fn open(&mut self, answer: &Answer, out: &mut Sse);

    fn event(&mut self, event: &Event, answer: &Answer, out: &mut Sse);

    fn keep_alive(&mut self, answer: &Answer, out: &mut Sse);

    fn fail(&mut self, error: &ApiError, answer: &Answer, out: &mut Sse);
}

/// What an API's reader makes of a body.
pub struct Job<W> {
    request: Request,
    stream: bool,
    output: Option<Output>,
    writer: W,
}

pub struct Asker {
    pub request_id: String,
    /// Labels the program behind the request.
    pub client: String,
    pub meters: Arc<Meters>,
    /// Under a policy.
    pub member: Option<Member>,
    pub body_characters: usize,
}

/// The handle of the one task that talks to the room.
pub struct Pipeline {
    commands: UnboundedSender<Command>,
    status: watch::Receiver<Status>,
    plans: Option<Arc<Plans>>,
    hidden: Mutex<Option<window::Hidden>>,
    next_id: AtomicU64,
    keep_alive: Duration,
}

/// A request's next event, or the error that ends it.
type Outcome = Result<Event, ApiError>;

/// A request's claim on its events. Dropping it withdraws the request.
struct Ticket {
    id: RequestId,
    events: UnboundedReceiver<Outcome>,
    commands: UnboundedSender<Command>,
}

impl<W: Writer> Job<W> {
    pub fn new(body: &Field, request: Request, writer: W) -> Result<Self, ApiError> {
        let stream = body.get("stream").flag()?.unwrap_or(false);
        Ok(Self { request, stream, output: Output::largest(body, W::LIMIT_FIELDS), writer })
    }
}

impl Asker {
    /// As the callers of `W`'s API are to hear it.
    pub fn reword<W: Writer>(&self, error: ApiError) -> ApiError {
        let cause = match error.cause {
            cause if self.member.is_none() => cause,
            Cause::Overflow { tokens, limit } if !W::KEEPS_OVERFLOW_CODE => {
                Cause::PastWindow { tokens, limit }
            }
            Cause::QueueFull => Cause::FullUnderPlan,
            cause => cause,
        };
        ApiError { cause, ..error }
    }

    fn estimated_prompt(&self) -> u64 {
        (self.body_characters as u64 / CHARS_PER_TOKEN).max(1)
    }
}

impl Pipeline {
    pub fn spawn(config: &Config, link: RoomLink) -> Self {
        let (commands, inbox) = unbounded_channel();
        let dispatcher = Dispatcher::new(link.frames, config.max_queue, config.plans.is_some());
        let (status, plans) = (dispatcher.status.subscribe(), config.plans.clone());
        tokio::spawn(dispatcher.run(link.events, inbox, plans.as_deref().map(Plans::changes)));
        let (next_id, keep_alive) = (AtomicU64::new(1), config.keep_alive);
        Self { commands, status, plans, hidden: Mutex::default(), next_id, keep_alive }
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.clone()
    }

    pub async fn run<W: Writer>(&self, job: Job<W>, asker: Asker) -> Result<Response, ApiError> {
        let Job { mut request, stream, output, writer } = job;
        let (id, choices) = (self.new_id(), request.choices);
        let admitted = self.admit(id, &mut request, output, &asker).await;
        let pass = admitted.map_err(|error| asker.reword::<W>(error))?;
        let rate = pass.as_ref().and_then(Pass::rate);
        let (model, is_upstream) = {
            let status = self.status.borrow();
            (public_id(status.ready_model()?), status.upstream.is_some())
        };
        let tally = Tally::new(pass, asker.meters.clone(), asker.estimated_prompt());
        let turn = Turn::new(asker.client.clone(), tally);
        let ticket = self.submit(id, request, asker.member.as_ref(), Some(turn))?;
        let answer =
            Answer::new(asker.request_id.clone(), model, is_upstream, SystemTime::now(), choices);
        let reply = Reply::new(ticket, answer, writer, asker);
        let response = match stream {
            true => reply.stream(self.keep_alive).await?,
            false => reply.whole().await?,
        };
        Ok((AppendHeaders(rate.into_iter().flat_map(|it| it.headers())), response).into_response())
    }

    /// The prompt's tokens, even above the context. It takes no place in any queue.
    pub async fn count(&self, request: Request, member: Option<&Member>) -> Result<u32, ApiError> {
        let message = "This room's model cannot count tokens: read a reply's `usage` instead.";
        self.count_whole(request, member)
            .await?
            .prompt
            .ok_or_else(|| ApiError::new(Cause::NotFound, message))
    }

    async fn count_whole(
        &self,
        request: Request,
        member: Option<&Member>,
    ) -> Result<Count, ApiError> {
        let id = self.new_id();
        request.check()?;
        check_frame(&ToHost::Count { id, request: Box::new(request.clone()) })?;
        match self.submit(id, request, member, None)?.next().await? {
            Event::Counted(count) => Ok(count),
            _ => Err(ApiError::broken_protocol()),
        }
    }

    fn new_id(&self) -> RequestId {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    fn submit(
        &self,
        id: RequestId,
        request: Request,
        member: Option<&Member>,
        turn: Option<Turn>,
    ) -> Result<Ticket, ApiError> {
        let (replies, events) = unbounded_channel();
        let order = Command::Take(Box::new(Open::new(id, request, member.cloned(), turn, replies)));
        self.commands.send(order).map_err(|_| ApiError::shutting_down())?;
        Ok(Ticket { id, events, commands: self.commands.clone() })
    }

    /// Returns once every open request has been failed, withdrawn from the room and charged.
    pub async fn shut_down(&self) {
        let _ = self.commands.send(Command::ShutDown);
        self.commands.closed().await;
        if let Some(plans) = &self.plans {
            plans.saved().await;
        }
    }

    pub fn is_shut_down(&self) -> bool {
        self.commands.is_closed()
    }
}

impl Ticket {
    async fn next(&mut self) -> Outcome {
        self.events.recv().await.unwrap_or_else(|| Err(ApiError::shutting_down()))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = self.commands.send(Command::Withdraw(self.id));
    }
}

fn check_frame(frame: &ToHost) -> Result<(), ApiError> {
    let bytes = encode(frame).len();
    if bytes <= MAX_FRAME_BYTES {
        return Ok(());
    }
    let message = format!(
        "The request takes {bytes} bytes on its way to the room \
         and the limit is {MAX_FRAME_BYTES}: send less."
    );
    Err(ApiError::new(Cause::TooLarge, message))
}
