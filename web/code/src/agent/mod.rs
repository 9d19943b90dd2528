//! A run: the model takes steps until it calls no tool. It knows the room and the browser only as
//! [`Model`] and [`Desk`].

mod calls;
mod prompt;
mod referee;
mod step;

use std::pin::pin;
use std::sync::Arc;

use futures::Stream;
use futures::future::{Either, select};
use pooled_protocol::Millis;
use pooled_protocol::event::Event;
use pooled_protocol::request::Request;

use crate::diff::Diff;
use crate::preview::Served;
use crate::project::Project;
use crate::timeline::{Reason, Summary, Tally};
use crate::tools::{self, Outcome};
use referee::Referee;

/// The room's model. Dropping a request's events withdraws it.
pub trait Model {
    /// In tokens, where the room knows it.
    fn context(&self) -> Option<u32>;
    fn count(&self, request: Request) -> impl Stream<Item = Event>;
    fn ask(&self, request: Request) -> impl Stream<Item = Event>;
    /// Returns when a refused request is worth asking again, and not before `least`.
    async fn wait_for_place(&self, least: Millis);
    fn now(&self) -> Millis;
}

/// The project, its previews and its owner. Any of these futures may be dropped half way.
pub trait Desk {
    fn project<T>(&self, work: impl FnOnce(&mut Project) -> T) -> T;
    fn show(&self, activity: Activity);
    /// Stores the project as it stands.
    async fn save(&self);
    /// Takes in what other programs have done to a folder.
    async fn refresh(&self) -> Outcome<()>;
    async fn approve(&self, proposal: Proposal) -> Verdict;
    async fn put(&self, path: &str, content: Arc<[u8]>) -> Outcome<()>;
    async fn serve(&self, folder: &str, port: u16) -> Outcome<Served>;
    /// Those of the newest revision; `None` while nothing is served.
    async fn page_errors(&self) -> Option<Vec<String>>;
    async fn logs(&self, since: u64) -> Outcome;
    async fn run_js(&self, code: &str) -> Outcome;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Preparing,
    QueueFull,
    Queued { ahead: u32 },
    Reading { done: u32, total: u32 },
    Writing,
    Working,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Proposal {
    pub path: String,
    pub is_new: bool,
    pub diff: Diff,
    /// Then it asks even after "Allow for this task".
    pub runs_commands: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Approve,
    AllowForTask,
    Reject(String),
}

/// Why a run is over, with what to tell the owner.
struct End(Reason, String);

struct Run<'a, M, D> {
    model: &'a M,
    desk: &'a D,
    tally: Tally,
    referee: Referee,
    /// In tokens as this run measures them, once the room has refused a prompt.
    found_context: Option<u32>,
    is_allowed: bool,
}

/// Works on `request`, from the member named `from` or else the owner, until it ends or `stop` does.
pub async fn run(
    model: &impl Model,
    desk: &impl Desk,
    from: Option<String>,
    request: &str,
    stop: impl Future,
) -> Summary {
    let start = model.now();
    let (tally, referee) = Default::default();
    let mut run = Run { model, desk, tally, referee, found_context: None, is_allowed: false };
    desk.show(Activity::Preparing);
    let refreshed = desk.refresh().await;
    desk.project(|project| project.begin(from, request, tools::inventory(project.files())));
    let End(reason, detail) = match refreshed {
        Ok(()) => match select(pin!(stop), pin!(run.steps())).await {
            Either::Left(_) => End(Reason::Stopped, String::new()),
            Either::Right((end, _)) => end,
        },
        Err(cause) => End(Reason::Error, cause),
    };
    let summary =
        Summary { reason, detail, tally: Tally { millis: model.now() - start, ..run.tally } };
    desk.project(|project| project.conclude(summary.clone()));
    desk.save().await;
    summary
}

impl<M: Model, D: Desk> Run<'_, M, D> {
    async fn steps(&mut self) -> End {
        loop {
            if let Err(end) = self.step().await {
                return end;
            }
        }
    }

    async fn step(&mut self) -> Result<(), End> {
        self.desk.save().await;
        let reply = self.reply().await?;
        self.desk.show(Activity::Working);
        self.desk.project(|project| project.history.add_step(reply.text.clone()));
        if !reply.calls.is_empty() {
            self.desk.refresh().await.map_err(|cause| End(Reason::Error, cause))?;
        }
        for call in &reply.calls {
            self.perform(call).await;
        }
        let look = self.look_at_page().await;
        let warnings = self.referee.judge(&reply, self.tally.steps)?;
        self.desk.project(|project| {
            project.timeline.abandon_calls();
            look.iter().chain(&warnings).for_each(|remark| project.history.remark(remark));
            project.tell_news();
        });
        Ok(())
    }
}
