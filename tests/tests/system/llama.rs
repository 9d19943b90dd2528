//! A real `llama-server` as the upstream. `./dev upstream` runs these.

use std::env;
use std::path::Path;

use pooled_tests::{Browser, Home, LlamaServer, Pooled, assert_mentions};
use tokio::process::Command;

async fn room(home: &Home, server: &LlamaServer) -> Pooled {
    let pooled = home.up("auto", &["--upstream", &server.api.origin, "--open-door"]).await;
    pooled.api().when_reachable().await;
    pooled
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn the_request_cases_pass() {
    let clients =
        env::var("POOLED_TEST_CLIENTS").expect("`./dev upstream` names the cases' folder");
    let [script, cases] = ["check_cases.py", "cases.jsonl"].map(|it| Path::new(&clients).join(it));
    let (home, server) = (Home::offline(), LlamaServer::start(&[]).await);
    let pooled = room(&home, &server).await;
    let status = Command::new(script).arg(pooled.url("api")).arg(cases).status().await;
    assert!(status.expect("the folder holds check_cases.py").success());
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn the_sdks_get_text_valid_calls_and_valid_values() {
    let (home, server) = (Home::offline(), LlamaServer::start(&[]).await);
    crate::sdks::run(room(&home, &server).await, include_str!("sdks/smollm2.mjs")).await;
}

#[tokio::test]
#[ignore = "needs llama-server"]
async fn a_member_chats_in_a_browser() {
    let (home, server) = (Home::offline(), LlamaServer::start(&["--temp", "0"]).await);
    let (pooled, browser) = (room(&home, &server).await, Browser::without_webgpu().await);
    let guest = browser.open(pooled.url("invite")).await;
    guest.fill("#name", "Guest").await;
    guest.click("#join").await;
    let guest = guest.when_ready().await;
    guest.ask("What is the capital of France?").await;
    assert_mentions(&guest.read(".exchange[data-state=done] .answer").await, &["Paris"]);
}
