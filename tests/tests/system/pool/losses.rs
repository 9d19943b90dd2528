//! An answer outlives a lender and the relay, with no token lost or repeated.

use pooled_tests::models::{scrawl, tiny};
use pooled_tests::{Api, Home, SHARE_WITH_ALL, Stream};
use serde_json::Value;

use super::{ON_CPU, Ring, alone, lenders};

/// Enough that a signal sent after the first few lands in the middle.
const TOKENS: u32 = 1_000;

struct Case {
    home: Home,
    model: String,
    request: Value,
}

impl Case {
    fn new() -> Self {
        let home = Home::offline();
        Self { model: home.write("tiny.gguf", tiny()), home, request: scrawl("Hello", TOKENS) }
    }

    fn args(&self) -> [&str; 6] {
        ["--model", &self.model, "--ctx", "2048", "--wire", "f32"]
    }

    async fn begin(&self, api: &Api) -> Stream {
        api.stream(&self.request).await.past(5).await
    }

    async fn assert_completes(&self, answer: Stream, api: &Api) {
        assert_eq!(api.get("/health").await["queue"], 1, "the answer is still under way");
        let answer = answer.finish().await;
        assert_eq!(answer.len(), TOKENS as usize);
        assert_eq!(answer, alone(&self.home, &self.args()).await.1.text(&self.request).await);
    }
}

#[tokio::test]
async fn a_killed_lender() {
    let case = Case::new();
    let mut ring = Ring::of(3, &case.home, &case.args()).await;
    let answer = case.begin(&ring.api).await;
    ring.lenders[0].send_signal("KILL").await;
    case.assert_completes(answer, &ring.api).await;
    assert_eq!(ring.host.event("lender_lost").await["name"], "Ann");
}

#[tokio::test]
async fn a_stopped_lender_which_then_returns() {
    let case = Case::new();
    let mut ring = Ring::of(3, &case.home, &case.args()).await;
    let answer = case.begin(&ring.api).await;
    ring.lenders[1].send_signal("STOP").await;
    case.assert_completes(answer, &ring.api).await;
    for event in ["lender_stalled", "lender_lost"] {
        assert_eq!(ring.host.event(event).await["name"], "Bob");
    }

    let question = scrawl("Again", 20);
    let without = ring.api.text(&question).await;
    ring.lenders[1].send_signal("CONT").await;
    ring.api.when_dealt_to(3).await;
    assert_eq!(ring.api.text(&question).await, without);
}

#[tokio::test]
async fn a_restarted_relay_that_carries_the_ring() {
    let case = Case::new();
    let relay = case.home.start(&["relay", "--web-port", "0"]).await;
    let page = relay.url("page").to_owned();
    let hosting = ["host", "--relay", &page, "--devices", "3", "--direct", "0"];
    let hosting = [&hosting[..], &case.args(), &ON_CPU, &SHARE_WITH_ALL].concat();
    let mut host = case.home.start(&hosting).await;
    let mut lenders = lenders(host.url("invite"), 2, &["--direct", "0"]).await;
    let bridge = case.home.serve(host.url("invite")).await;
    let api = bridge.api();
    api.when_dealt_to(3).await;
    assert_eq!(host.event("link").await["link"], "relayed");

    let answer = case.begin(&api).await;
    relay.signal("KILL").await;
    assert_eq!(lenders[0].event("problem").await["code"], "relay_unreachable");
    let port = page.rsplit(':').next().unwrap();
    let (_relay, ()) = tokio::join!(
        async { case.home.start(&["relay", "--web-port", port]).await },
        case.assert_completes(answer, &api)
    );
    lenders[0].event("resumed").await;
}
