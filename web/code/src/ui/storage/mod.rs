//! Where projects are kept. All work on them waits in one line, so that no save overtakes another
//! and none is left half done when a run stops.

mod database;
mod disk;
mod keeper;
mod tab;

use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt};
use leptos::prelude::*;
use leptos::task::spawn_local;

pub use disk::Disk;
pub use keeper::Keeper;
pub use tab::DRAFT;

use super::App;
use crate::saved::{Head, Unreadable};
use crate::tools::Outcome;

type Job = Box<dyn for<'a> FnOnce(&'a mut Keeper) -> LocalBoxFuture<'a, ()>>;

#[derive(Clone, Copy, Default)]
pub struct Shelf {
    /// The last changed first.
    pub heads: RwSignal<Vec<Result<Head, Unreadable>>>,
    /// Whether the last project has been looked for.
    pub is_ready: RwSignal<bool>,
    /// Whether the open folder needs the owner's leave, as it may after a reload.
    pub is_locked: RwSignal<bool>,
    jobs: RwSignal<Option<UnboundedSender<Job>>, LocalStorage>,
}

pub(super) fn start(app: App) {
    let (jobs, mut line) = unbounded::<Job>();
    app.shelf.jobs.set(Some(jobs));
    spawn_local(async move {
        let mut keeper = Keeper::new(app).await;
        app.report(keeper.resume().await);
        app.shelf.is_ready.set(true);
        while let Some(job) = line.next().await {
            job(&mut keeper).await;
        }
    });
    Effect::new(move || {
        let ports = app.previews.ports();
        if app.project.read_untracked().ports != ports {
            app.project.write().ports = ports;
            app.keep(Keeper::save);
        }
    });
    window_event_listener(leptos::ev::focus, move |_| {
        app.keep(
            async move |keeper| {
                if app.running.get_untracked() { Ok(()) } else { keeper.catch_up().await }
            },
        );
    });
}

impl App {
    /// `work` takes its place in the line at once, and is done even if the future is dropped.
    pub fn with_keeper<T: 'static>(
        self,
        work: impl AsyncFnOnce(&mut Keeper) -> T + 'static,
    ) -> LocalBoxFuture<'static, T> {
        let (done, result) = oneshot::channel();
        let job: Job =
            Box::new(move |keeper| async move { _ = done.send(work(keeper).await) }.boxed_local());
        self.shelf.jobs.read_untracked().as_ref().inspect(|jobs| _ = jobs.unbounded_send(job));
        result.map(|result| result.expect("the keeper lives as long as the page")).boxed_local()
    }

    /// The same for work that nobody waits for. The page shows its failure.
    pub fn keep(self, work: impl AsyncFnOnce(&mut Keeper) -> Outcome<()> + 'static) {
        drop(self.with_keeper(async move |keeper| self.report(work(keeper).await)));
    }

    /// The same for work that leaves the open project, which a run must not have done under it.
    pub fn switch(self, work: impl AsyncFnOnce(&mut Keeper) -> Outcome<()> + 'static) {
        self.keep(async move |keeper| match self.running.get_untracked() {
            true => Err("The agent is at work on this project: stop it first.".into()),
            false => work(keeper).await,
        });
    }

    pub fn report(self, outcome: Outcome<()>) {
        if let Err(trouble) = outcome {
            self.trouble.set(Some(trouble));
        }
    }
}
