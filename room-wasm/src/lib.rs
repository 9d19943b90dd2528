//! The room in a browser. One module serves every Worker: the page starts the one that keeps links
//! and rules, that one starts the runner, which keeps the model, and on the CPU the runner starts
//! followers. A lender has a seat in the runner's place.

#![cfg(target_arch = "wasm32")]

mod binary;
mod board;
mod direct;
mod fetch;
mod lending;
mod machine;
mod opfs;
mod picked;
mod picker;
mod port;
mod supplies;
mod team;

use std::cell::Cell;

use futures::channel::mpsc::UnboundedReceiver;
use futures::{StreamExt, stream};
use js_sys::Array;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::link::{BrowserNetwork, LinkEvent};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::{FromWorker, Site, ToWorker};
use pooled_room::runner::{self, Order, Report};
use pooled_room::{Channel, Hosting, loading};
use wasm_bindgen::prelude::*;

use crate::direct::direct_channel;
use crate::machine::Tab;
use crate::port::{Child, Parent, scope};

/// The name that tells the runner's Worker from the room's.
const RUNNER: &str = "runner";

/// `early` holds the messages that came while the module loaded.
#[wasm_bindgen]
pub async fn start(early: Array) {
    if scope().name() == team::FOLLOWER {
        return team::follow();
    }
    let messages = Parent::listen(early);
    match scope().name().as_str() {
        RUNNER => run_model(messages).await,
        lending::SEAT => lending::run_layers(messages).await,
        _ => serve_page(messages).await,
    }
}

async fn serve_page(messages: UnboundedReceiver<Vec<u8>>) {
    on_panic(|problem| Parent::post(&FromWorker::Link(LinkEvent::Ended(problem))));
    let mut messages = messages.map(port::read::<ToWorker>);
    match messages.next().await {
        Some(ToWorker::Host { site, secret, name, open_door, open_lending, direct, saved }) => {
            let runner = Child::start(RUNNER);
            runner.post(&(site, &secret));
            let frames = messages.filter_map(async |message| match message {
                ToWorker::Frame(frame) => Some(frame),
                _ => None,
            });
            let page = Channel { incoming: frames, send: tell_page() };
            let reports = runner.listen(|cause| Report::Crashed(crashed(cause)));
            let send = |order| {
                if matches!(order, Order::Load { .. }) {
                    runner.post_value(&picked::latest());
                }
                runner.post(&order);
            };
            let runner = Channel { incoming: reports, send };
            let hosting = Hosting {
                secret,
                origin: scope().location().origin(),
                name,
                open_door,
                open_lending,
                takes_calls: direct.enabled,
                saved,
            };
            let direct = direct_channel(&direct);
            pooled_room::host(hosting, &BrowserNetwork, page, runner, direct).await;
        }
        Some(ToWorker::Lend(loan)) => lending::keep_links(*loan, messages).await,
        Some(ToWorker::Bench { site, secret, options, sizes }) => {
            on_panic(|problem| Parent::post(&FromWorker::Bench(Err(problem))));
            let progress = runner::throttled(|now| Parent::post(&FromWorker::BenchProgress(now)));
            let report =
                loading::measure(&Tab::new(site, secret), &options, sizes, &progress).await;
            Parent::post(&FromWorker::Bench(report.map(|report| report.sheet(&options))));
        }
        Some(first @ ToWorker::Survey { .. }) => {
            picker::serve(stream::iter([first]).chain(messages)).await;
        }
        _ => unreachable!("a page begins by saying what the Worker is for"),
    }
}

/// A room that has waited for another tab's never opens: that one may since have shut a guest
/// out, or deleted it all. It ends with `already_hosting`, and its page reads the store again.
fn tell_page() -> impl Fn(LinkEvent) {
    let waited = Cell::new(None);
    move |event| {
        let stale = match &event {
            LinkEvent::Interrupted(why) if why.code == Code::AlreadyHosting => {
                waited.set(Some(why.clone()));
                None
            }
            LinkEvent::Opened => waited.take(),
            _ => None,
        };
        let Some(why) = stale else { return Parent::post(&FromWorker::Link(event)) };
        Parent::post(&FromWorker::Link(LinkEvent::Ended(why)));
        scope().close();
    }
}

async fn run_model(mut messages: UnboundedReceiver<Vec<u8>>) {
    on_panic(|problem| Parent::post(&Report::Crashed(problem)));
    let Some((site, secret)) = messages.next().await.map(port::read::<(Site, HostSecret)>) else {
        return;
    };
    let tab = Tab::new(site, Some(secret));
    runner::serve(&tab, messages.map(port::read), |report| Parent::post(&report)).await;
}

/// A panic ends a wasm instance, so its last act is to say so.
fn on_panic(tell: fn(Problem)) {
    std::panic::set_hook(Box::new(move |panic| {
        console_error_panic_hook::hook(panic);
        tell(crashed(panic.to_string()));
    }));
}

fn crashed(cause: String) -> Problem {
    Problem::new(Code::Internal, format!("A Worker has crashed ({cause}): reload this tab."))
}
