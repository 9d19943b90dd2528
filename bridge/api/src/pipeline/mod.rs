//! The way of every API's request: size checks, the bridge's queue, the room, and back.

mod answer;
mod blocks;
mod dispatcher;
mod open;
mod reply;
mod sse;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use axum::response::Response;
use pooled_protocol::encode;
use pooled_protocol::event::Event;
use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::limits::{MAX_CHARS_PER_TOKEN, MAX_FRAME_BYTES, MIN_ANSWER_TOKENS};
use pooled_protocol::problem::Problem;
use pooled_protocol::request::Request;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::watch;

pub use self::answer::Answer;
pub use self::blocks::{Block, Choice, Cursor, Kind, State, Step, is_cut};
use self::dispatcher::{Command, Dispatcher};
use self::open::Open;
use self::reply::Reply;
pub use self::reply::json_reply;
pub use self::sse::Sse;
use crate::error::{ApiError, Cause};
use crate::models::public_id;
use crate::read::Field;
use crate::{Config, RoomLink, Status};

/// From the neutral events to an API's reply. `answer` holds all that has come so far, the present
/// event included, and its events are known to be in a lawful order.
pub trait Writer: Send + 'static {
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
    writer: W,
}

pub struct Asker {
    pub request_id: String,
    /// Labels the program behind the request.
    pub client: String,
}

#[derive(Clone, Copy, Default)]
pub struct Load {
    /// Waiting and running.
    pub open: usize,
    pub served: u64,
}

/// The handle of the one task that talks to the room.
pub struct Pipeline {
    commands: UnboundedSender<Command>,
    status: watch::Receiver<Status>,
    load: watch::Receiver<Load>,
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

impl<W> Job<W> {
    pub fn new(body: &Field, request: Request, writer: W) -> Result<Self, ApiError> {
        Ok(Self { request, stream: body.get("stream").flag()?.unwrap_or(false), writer })
    }
}

impl Pipeline {
    pub fn spawn(config: &Config, link: RoomLink) -> Self {
        let (commands, inbox) = unbounded_channel();
        let dispatcher = Dispatcher::new(link.frames, config.max_queue);
        let (status, load) = (dispatcher.status.subscribe(), dispatcher.load.subscribe());
        tokio::spawn(dispatcher.run(link.events, inbox));
        Self { commands, status, load, next_id: AtomicU64::new(1), keep_alive: config.keep_alive }
    }

    pub fn status(&self) -> watch::Receiver<Status> {
        self.status.clone()
    }

    pub fn load(&self) -> Load {
        *self.load.borrow()
    }

    pub async fn run(&self, job: Job<impl Writer>, asker: Asker) -> Result<Response, ApiError> {
        let Job { request, stream, writer } = job;
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (choices, characters) = (request.choices, request.characters());
        request.check()?;
        let ask = ToHost::Ask { id, client: asker.client.clone(), request: Box::new(request) };
        check_frame(&ask)?;
        let model = self.status.borrow().ready_model()?.clone();
        check_early_overflow(characters, model.context)?;

        let ticket = self.submit(id, ask)?;
        let answer = Answer::new(asker.request_id, public_id(&model), SystemTime::now(), choices);
        let reply = Reply::new(ticket, answer, writer, asker.client);
        if stream { reply.stream(self.keep_alive).await } else { reply.whole().await }
    }

    /// The prompt's tokens, even above the context. It takes no place in any queue.
    pub async fn count(&self, request: Request) -> Result<u32, ApiError> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        request.check()?;
        let count = ToHost::Count { id, request: Box::new(request) };
        check_frame(&count)?;
        let Event::Counted(count) = self.submit(id, count)?.next().await? else {
            return Err(ApiError::broken_protocol());
        };
        let message = "This room's model cannot count tokens: read a reply's `usage` instead.";
        count.prompt.ok_or_else(|| ApiError::new(Cause::NotFound, message))
    }

    fn submit(&self, id: RequestId, frame: ToHost) -> Result<Ticket, ApiError> {
        let (replies, events) = unbounded_channel();
        let order = Command::Take(Open::new(id, frame, replies));
        self.commands.send(order).map_err(|_| ApiError::shutting_down())?;
        Ok(Ticket { id, events, commands: self.commands.clone() })
    }

    /// Returns once every open request has been failed, and withdrawn from the room.
    pub async fn shut_down(&self) {
        let _ = self.commands.send(Command::ShutDown);
        self.commands.closed().await;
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

/// Spares the room a prompt that no tokenizer could make fit.
fn check_early_overflow(characters: usize, context: Option<u32>) -> Result<(), Problem> {
    let at_least = characters.div_ceil(MAX_CHARS_PER_TOKEN) as u32;
    match context {
        Some(context) if at_least > context => {
            Err(Problem::context_full(at_least, prompt_limit(context)))
        }
        _ => Ok(()),
    }
}

fn prompt_limit(context: u32) -> u32 {
    context.saturating_sub(MIN_ANSWER_TOKENS)
}
