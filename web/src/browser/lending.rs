//! The Worker of a tab that lends, from its start to its goodbye.

use std::rc::Rc;

use futures::StreamExt;
use futures::channel::oneshot;
use leptos::ev;
use leptos::prelude::window_event_listener;
use pooled_protocol::Millis;
use pooled_protocol::link::{BrowserNetwork, Network};
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{FromWorker, Loan, ToWorker};
use wasm_bindgen_futures::spawn_local;

use super::awake::Awake;
use super::worker::Worker;

/// The time that the Worker is given for its goodbye, and the less that a closing tab can wait.
const PARTING: Millis = 1_000;
const PARTING_ON_CLOSE: Millis = 100;

/// The loan ends when this is dropped.
pub type Running = oneshot::Sender<()>;

pub fn start(loan: Loan, mut hear: impl FnMut(Result<FromWorker, Problem>) + 'static) -> Running {
    let (running, dropped) = oneshot::channel();
    let (worker, messages) = Worker::start();
    worker.post(&ToWorker::Lend(Box::new(loan)));
    let worker = Rc::new(worker);
    let closing = worker.clone();
    let listener = window_event_listener(ev::pagehide, move |_| {
        closing.post(&ToWorker::Leave);
        // The Worker dies with its page, which nothing but a running handler keeps alive.
        let end = BrowserNetwork.now() + PARTING_ON_CLOSE;
        while BrowserNetwork.now() < end {}
    });
    spawn_local(async move {
        let (awake, mut messages) = (Awake::new(), messages.take_until(dropped));
        while let Some(message) = messages.next().await {
            hear(message);
        }
        drop(awake);
        listener.remove();
        worker.post(&ToWorker::Leave);
        BrowserNetwork.sleep(PARTING).await;
    });
    running
}
