//! What the whole-system tests and benchmarks drive: the real binary, a real browser, a mock hub.

mod api;
mod browser;
mod delay;
mod hub;
mod llama;
pub mod models;
#[cfg(target_os = "linux")]
pub mod namespace;
mod pool;
mod process;
mod relays;
mod screen;
mod stream;
mod stun;
mod upstream;

use std::time::Duration;

pub use api::{Api, question};
pub use browser::{Browser, Tab};
pub use delay::delayed;
pub use hub::{Fault, MockHub};
pub use llama::LlamaServer;
pub use pool::{Lender, SHARE_WITH_ALL};
pub use process::{Exit, Home, Pooled};
pub use relays::{RelayedRoom, Relays};
pub use screen::Screen;
pub use stream::Stream;
pub use stun::MockStun;
pub use upstream::{Flavour, MockUpstream, Reply, Setup};

/// Only a hang takes this long, even on a software GPU among other tests.
const PATIENCE: Duration = Duration::from_secs(240);

/// Asks `probe` until it has an answer. `what` names that in the panic.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            match probe().await {
                Some(answer) => return answer,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    patiently(what, asking).await
}

pub async fn patiently<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, work)
        .await
        .unwrap_or_else(|_| panic!("still waiting for {what}"))
}

/// Fails unless `text` holds each of `parts`.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}
