//! An OpenAI-compatible server as a room's generator: vLLM, SGLang, `llama-server` or another.
//!
//! [`Upstream::look`] finds what the server is and can do (`listing`, `server`). A request becomes
//! a `plan`, which is counted and then run as a `turn`, whose stream `answer` reads.

mod answer;
mod askers;
mod calls;
mod chunk;
mod client;
mod conversation;
mod count;
mod fault;
mod listing;
mod overflow;
mod plan;
mod pulse;
mod reset;
mod schema;
mod server;
mod shield;
mod text;
mod tools;
mod turn;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use pooled_protocol::event::{Count, Event, Usage};
use pooled_protocol::invite::PublicKey;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::Request;
use pooled_protocol::view::ModelView;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::askers::Askers;
use crate::client::Client;
use crate::conversation::conversation;
use crate::fault::Fault;
use crate::listing::{Kind, Listing};
use crate::plan::Plan;
use crate::pulse::Pulse;
use crate::server::Server;
use crate::turn::Turn;

const LOOK_WHILE_THERE: Duration = Duration::from_secs(5);
const LOOK_WHILE_AWAY: Duration = Duration::from_secs(1);
const SECOND_LOOK: Duration = Duration::from_millis(250);

pub struct Upstream {
    client: Client,
    model: Option<String>,
    parallel: u32,
    server: Mutex<Result<Arc<Server>, Problem>>,
    askers: Askers,
    /// A request has failed, so the server may be gone.
    doubt: Notify,
}

#[derive(Default)]
pub struct Settings {
    /// With or without `/v1`.
    pub address: String,
    pub key: Option<String>,
    /// Needed only where the server has several.
    pub model: Option<String>,
    pub parallel: u32,
}

/// A prompt in tokens.
#[derive(Clone, Copy)]
struct Size {
    /// With the hidden prefix.
    whole: u32,
    hidden: u32,
    is_exact: bool,
}

impl Upstream {
    /// Sends nothing yet.
    pub fn new(Settings { address, key, model, parallel }: Settings) -> Result<Self, Problem> {
        Ok(Self {
            client: Client::new(&address, key.as_deref())?,
            model,
            parallel,
            server: Mutex::new(Err(Fault::Loading.into())),
            askers: Askers::new(),
            doubt: Notify::new(),
        })
    }

    pub fn parallel(&self) -> u32 {
        self.parallel
    }

    /// Asks the server for its model. A `BadOption` is a fault that waiting will not mend.
    pub async fn look(&self) -> Result<ModelView, Problem> {
        let mut found = self.find().await;
        // Its absence ends every running answer, so one lost reply is not enough.
        if found.is_err() && self.server().is_ok() {
            sleep(SECOND_LOOK).await;
            found = self.find().await;
        }
        self.server.lock().unwrap().clone_from(&found);
        found.map(|server| server.view(self.parallel))
    }

    /// Reports the last look, and then each change, without end.
    pub async fn watch(&self, report: impl Fn(Result<ModelView, Problem>)) {
        let mut last = self.server().map(|server| server.view(self.parallel));
        report(last.clone());
        loop {
            let pause = if last.is_ok() { LOOK_WHILE_THERE } else { LOOK_WHILE_AWAY };
            _ = timeout(pause, self.doubt.notified()).await;
            let now = self.look().await.map_err(once_running);
            if now != last {
                last = now;
                report(last.clone());
            }
        }
    }

    /// With the warnings of what the server will not be sent.
    pub async fn count(&self, request: &Request) -> Result<(Count, Vec<String>), Problem> {
        let server = self.server()?;
        let mut plan = Plan::new(request, &server)?;
        let Size { whole, hidden, is_exact } = self.size(&plan).await?;
        if !is_exact && server.counter.is_some() {
            plan.warnings.push(
                "The upstream server did not count a prompt: its size is an estimate.".into(),
            );
        }
        Ok((Count { prompt: Some(whole - hidden), hidden }, plan.warnings))
    }

    /// Emits the events that follow `Started`, up to a last one. Dropping it stops the server.
    /// `is_patient` waits out a rate limit; otherwise that is an `UpstreamBusy`.
    pub async fn generate(
        &self,
        owner: PublicKey,
        request: &Request,
        is_patient: bool,
        mut emit: impl FnMut(Event),
    ) {
        let outcome = self.answer(owner, request, is_patient, &mut emit).await;
        if outcome.as_ref().is_err_and(|problem| problem.code == Code::UpstreamFailed) {
            self.doubt.notify_one();
        }
        emit(outcome.map_or_else(Event::Failed, Event::Done));
    }

    async fn answer(
        &self,
        owner: PublicKey,
        request: &Request,
        is_patient: bool,
        emit: impl FnMut(Event),
    ) -> Result<Usage, Problem> {
        let server = self.server()?;
        let plan = Plan::new(request, &server)?;
        let size = self.size(&plan).await?;
        let salt = self.askers.admit(owner, &request.cache_scope);
        let pulse = Pulse::new(size.whole - size.hidden, emit);
        let turn = Turn::new(&self.client, &plan, size, |event| pulse.emit(event));
        let usage = tokio::select! {
            usage = turn.run(&salt, is_patient) => usage?,
            never = pulse.beat() => match never {},
        };
        // Nothing is known of who else shares the cache of another kind of server.
        let is_own =
            server.salts_its_cache() || (server.kind() == Kind::Llama && self.askers.is_one());
        Ok(Usage { cached: usage.cached.filter(|_| is_own), ..usage })
    }

    fn server(&self) -> Result<Arc<Server>, Problem> {
        self.server.lock().unwrap().clone().map_err(once_running)
    }

    async fn find(&self) -> Result<Arc<Server>, Problem> {
        let list = match (self.client.get("v1/models").await, self.server()) {
            (Ok(list), _) => list,
            (Err(Fault::Busy(_)), Ok(known)) => return Ok(known),
            (Err(fault), _) => return Err(of_listing(fault)),
        };
        let listing = Listing::choose(&list, self.model.as_deref())?;
        match self.server() {
            Ok(known) if known.listing == listing => Ok(known),
            _ => Ok(Arc::new(Server::examine(&self.client, listing).await.map_err(of_listing)?)),
        }
    }

    async fn size(&self, plan: &Plan<'_>) -> Result<Size, Problem> {
        let (whole, is_exact) = self.tokens(plan.server, &plan.conversation).await?;
        let mut hidden = 0;
        if plan.request.hidden_prefix.is_some() {
            let open = conversation(plan.request, None, &plan.kit, plan.server)?;
            hidden = match self.tokens(plan.server, &open).await? {
                (open, true) if is_exact => whole.saturating_sub(open),
                _ => count::estimate(&plan.conversation).saturating_sub(count::estimate(&open)),
            };
        }
        Ok(Size { whole, hidden: hidden.min(whole), is_exact })
    }

    /// With whether they are counted, not estimated.
    async fn tokens(&self, server: &Server, conversation: &Value) -> Result<(u32, bool), Fault> {
        let counted = match &server.counter {
            Some(counter) => counter.count(&self.client, conversation).await,
            None => Err(Fault::NotFound),
        };
        match counted {
            Ok(tokens) => Ok((tokens, true)),
            Err(Fault::Overflow(overflow)) if let Some(tokens) = overflow.prompt => {
                Ok((tokens, true))
            }
            Err(Fault::Overflow(overflow)) => {
                Ok((count::estimate(conversation).max(overflow.context.unwrap_or(0)), false))
            }
            Err(Fault::NotFound | Fault::Busy(_)) => Ok((count::estimate(conversation), false)),
            Err(fault) => {
                self.doubt.notify_one();
                Err(fault)
            }
        }
    }
}

/// Its words do not change with the time, so that a wait is reported once.
fn of_listing(fault: Fault) -> Problem {
    match fault {
        Fault::Key | Fault::Redirect => Problem { code: Code::BadOption, ..fault.into() },
        Fault::NotFound | Fault::Foreign | Fault::Refused(_) | Fault::Overflow(_) => {
            Problem { code: Code::BadOption, ..Fault::Foreign.into() }
        }
        Fault::Busy(_) => Fault::Loading.into(),
        _ => fault.into(),
    }
}

/// A server that has been replaced is no mistake on the command line.
fn once_running(problem: Problem) -> Problem {
    Problem { code: Code::UpstreamFailed, ..problem }
}

fn figure(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

/// Adds the fields of `more` that are not null.
fn extend(body: &mut Value, more: Value) {
    if let (Value::Object(body), Value::Object(more)) = (body, more) {
        body.extend(more.into_iter().filter(|(_, value)| !value.is_null()));
    }
}
