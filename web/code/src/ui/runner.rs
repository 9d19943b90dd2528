//! Runs the waiting requests, one after another, on the room's model and the open project.

use std::sync::Arc;

use futures::Stream;
use futures::channel::oneshot;
use gloo_timers::future::TimeoutFuture;
use leptos::prelude::*;
use leptos::task::spawn_local;
use pooled_protocol::Millis;
use pooled_protocol::event::Event;
use pooled_protocol::frame::ToHost;
use pooled_protocol::request::Request;

use super::storage::Keeper;
use super::{App, Link};
use crate::agent::{self, Activity, Desk, Model, Proposal, Verdict};
use crate::preview::Served;
use crate::project::Project;
use crate::tools::Outcome;

/// What the queue shows beside the owner's name.
const CLIENT: &str = "Code mode";
/// A refused step is asked again when the queue has changed, or else after so many looks at it.
const LOOKS: u32 = 20;
const LOOK_MILLIS: u32 = 250;

/// The run that is going on.
#[derive(Clone, Copy, Default)]
pub struct Runner {
    pub activity: RwSignal<Option<Activity>>,
    pub proposal: RwSignal<Option<Proposal>>,
    verdict: StoredValue<Option<oneshot::Sender<Verdict>>>,
    /// The run stops when this is dropped.
    leash: StoredValue<Option<oneshot::Sender<()>>>,
}

impl Runner {
    pub fn stop(self) {
        self.leash.set_value(None);
    }

    pub fn decide(self, verdict: Verdict) {
        self.proposal.set(None);
        self.verdict.write_value().take().map(|asker| asker.send(verdict));
    }
}

pub(super) fn start(app: App) {
    Effect::new(move || {
        if !app.waiting.read().is_empty() && !app.running.get_untracked() {
            spawn_local(work(app));
        }
    });
}

async fn work(app: App) {
    // A project that is being opened comes first, and after this no other can be.
    let claim = app.with_keeper(async move |_| !std::mem::replace(&mut *app.running.write(), true));
    if !claim.await {
        return;
    }
    while !app.waiting.read_untracked().is_empty() {
        let (leash, stop) = oneshot::channel();
        app.runner.leash.set_value(Some(leash));
        // The run meets any fault again, and reports it.
        _ = app.with_keeper(Keeper::catch_up).await;
        let Some(wish) = app.waiting.write().pop_front() else { break };
        agent::run(&app.link, &app, wish.from.map(|(_, name)| name), wish.text.trim(), stop).await;
        app.runner.proposal.set(None);
        app.runner.activity.set(None);
        app.with_keeper(async |keeper| keeper.show_page()).await;
    }
    app.running.set(false);
}

impl Model for Link {
    fn context(&self) -> Option<u32> {
        Link::context(*self)
    }

    fn count(&self, request: Request) -> impl Stream<Item = Event> {
        self.request(|id| ToHost::Count { id, request: request.into() })
    }

    fn ask(&self, request: Request) -> impl Stream<Item = Event> {
        self.request(|id| ToHost::Ask { id, client: CLIENT.into(), request: request.into() })
    }

    async fn wait_for_place(&self, least: Millis) {
        let turns = || {
            self.room
                .read_untracked()
                .as_ref()
                .map(|room| room.turns.iter().map(|it| it.id).collect::<Vec<_>>())
        };
        let refused_at = turns();
        TimeoutFuture::new(least.min(i32::MAX as Millis) as u32).await;
        for _ in 0..LOOKS {
            TimeoutFuture::new(LOOK_MILLIS).await;
            if least > 0 || turns() != refused_at {
                break;
            }
        }
    }

    fn now(&self) -> Millis {
        window().performance().map_or(0, |clock| clock.now() as Millis)
    }
}

impl Desk for App {
    fn project<T>(&self, work: impl FnOnce(&mut Project) -> T) -> T {
        work(&mut self.project.write())
    }

    fn show(&self, activity: Activity) {
        if self.runner.activity.get_untracked() != Some(activity) {
            self.runner.activity.set(Some(activity));
        }
    }

    async fn save(&self) {
        self.report(self.with_keeper(Keeper::save).await);
    }

    async fn refresh(&self) -> Outcome<()> {
        self.with_keeper(Keeper::refresh).await
    }

    async fn approve(&self, proposal: Proposal) -> Verdict {
        let (asker, verdict) = oneshot::channel();
        self.runner.verdict.set_value(Some(asker));
        self.runner.proposal.set(Some(proposal));
        verdict.await.unwrap_or(Verdict::Reject(String::new()))
    }

    async fn put(&self, path: &str, content: Arc<[u8]>) -> Outcome<()> {
        let (app, path) = (*self, path.to_owned());
        let put = async move |keeper: &mut Keeper| {
            // A hand edit may have stood before it in the line.
            app.project.read_untracked().check_known(&path)?;
            keeper.put(&path, Some(content)).await
        };
        self.with_keeper(put).await
    }

    async fn serve(&self, folder: &str, port: u16) -> Outcome<Served> {
        self.previews.serve(&untrack(|| self.files()), folder, port).await
    }

    async fn page_errors(&self) -> Option<Vec<String>> {
        self.previews.errors().await
    }

    async fn logs(&self, since: u64) -> Outcome {
        self.previews.logs(since).await
    }

    async fn run_js(&self, code: &str) -> Outcome {
        self.previews.run_js(&untrack(|| self.files()), code).await
    }
}
