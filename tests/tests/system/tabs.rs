//! A room that a tab hosts, in real Chromium.

use std::path::Path;
use std::time::Duration;

use pooled_protocol::limits::{HEARTBEAT, SILENCE};
use pooled_tests::models::{letters, tiny};
use pooled_tests::{Browser, Fault, Home, MockHub, assert_mentions, question};
use serde_json::json;

const FRANCE: &str = "What is the capital of France?";
const RECORD_DRAFTS: &str = "drafts = [];
    new MutationObserver(() => drafts.push(document.querySelector('.answer')?.textContent ?? ''))
        .observe(document.body, { subtree: true, childList: true, characterData: true })";

#[tokio::test]
async fn smollm2_on_webgpu_answers_a_second_browser_and_the_bridge() {
    let home = Home::with_smollm2();
    let pooled = home.up("browser", &["--model", "smollm2-135m", "--executor", "gpu"]).await;
    assert_mentions(pooled.url("host_url"), &["executor=gpu"]);
    let (hosts, guests) = (Browser::with_webgpu().await, Browser::without_webgpu().await);
    let host = hosts.open(pooled.url("host_url")).await.when_ready().await;
    assert_mentions(&host.read("#panel").await, &["GPU: "]);

    let guest = guests.open(&host.read("#invite").await).await;
    guest.fill("#name", "Guest").await;
    guest.click("#join").await;
    assert_eq!(guest.read("#digits").await, host.read(".newcomer .digits").await);
    host.click(".newcomer .allow").await;

    let guest = guest.when_ready().await;
    let _: () = guest.evaluate(RECORD_DRAFTS).await;
    guest.ask(FRANCE).await;
    let answer = host.read(".exchange[data-state=done] .answer").await;
    assert_mentions(&answer, &["The capital of France is Paris"]);
    assert_eq!(guest.read(".exchange[data-state=done] .answer").await, answer);
    let drafts: Vec<String> = guest.evaluate("drafts").await;
    assert!(drafts.iter().any(|draft| draft.contains("The") && *draft != answer), "{drafts:?}");
    for (name, tab) in [("host.png", &host), ("guest.png", &guest)] {
        tab.screenshot(&Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)).await;
    }

    let fetched = "performance.getEntriesByType('resource').map(entry => entry.name).join()";
    let fetched: String = guest.evaluate(fetched).await;
    assert!(fetched.contains("pooled_web") && !fetched.contains("room_wasm"), "{fetched}");

    let api = pooled.api().when_reachable().await;
    assert_eq!(api.text(&question(FRANCE, 7)).await, "The capital of France is Paris.");
}

#[tokio::test]
async fn on_a_public_relay_the_tab_fetches_keeps_and_serves_a_model() {
    let hub = MockHub::start([("tiny.gguf", tiny())]).await;
    let (home, browser) = (Home::with_hub(&hub), Browser::with_webgpu().await);
    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let url = format!("{}?ctx=65536&executor=gpu&model={}", relay.url("host_url"), MockHub::MODEL);
    let host = browser.open(&url).await;
    host.read("#start").await;
    assert_eq!(hub.take_served().len(), 0, "a link alone starts no download");
    host.click("#start").await;

    let bridge = home.serve(&host.read("#invite").await).await;
    host.click(".newcomer .allow").await;
    let host = host.when_ready().await;
    let api = bridge.api().when_reachable().await;
    assert_eq!(api.get("/v1/models").await["data"][0]["max_model_len"], 65536);
    assert_eq!(api.get("/health").await["ctx"], 65536);
    assert_eq!(api.text(&letters("Hello", 3)).await, "aaa");
    assert!(!home.path().join("hf").exists(), "the tab has fetched the model, not the binary");

    hub.set(Fault::Down);
    host.close().await;
    let again = browser.open(&url).await;
    again.click("#open").await;
    again.click("#start").await;
    again.when_ready().await;
}

#[tokio::test]
async fn heartbeats_and_counting_go_on_during_a_long_pass() {
    let hub = MockHub::start([("tiny.gguf", tiny())]).await;
    let (home, browser) = (Home::with_hub(&hub), Browser::without_webgpu().await);
    let pooled = home.up("browser", &["--model", MockHub::MODEL, "--ctx", "65536"]).await;
    let _host = browser.open(pooled.url("host_url")).await.when_ready().await;
    let api = pooled.api().when_reachable().await;
    let mut long = letters("x", 60_000);
    long["stream"] = json!(true);
    let mut stream = api.post(&long).await;

    let frozen = browser.freeze_runner().await;
    let watch = async {
        loop {
            assert_eq!(api.get("/api/status").await["reachable"], true);
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    // Nothing else crosses the link, so without heartbeats it would be given up.
    _ = tokio::time::timeout(Duration::from_millis(SILENCE + HEARTBEAT), watch).await;
    let error = api.refusal(&letters(&"x".repeat(65_536), 1)).await;
    assert_eq!(error["code"], "context_length_exceeded");

    let mut read_past = async |words: &str| {
        let mut text = String::new();
        while !text.contains(words) {
            text = String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap()).into();
        }
    };
    read_past(": keep-alive").await;
    drop(frozen);
    read_past(r#""content":"a""#).await;
}

#[tokio::test]
async fn a_browser_without_webgpu_says_so_and_can_use_its_cpu() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let insisting = home.up("browser", &["--model", &model, "--executor", "gpu"]).await;
    let tab = browser.open(insisting.url("host_url")).await;
    assert_mentions(&tab.read(".problem[data-code=no_gpu]").await, &["WebGPU", "executor=cpu"]);

    let choosing = home.up("browser", &["--model", &model]).await;
    let tab = browser.open(choosing.url("host_url")).await.when_ready().await;
    assert_mentions(&tab.read("#panel .notice").await, &["runs on the CPU", "WebGPU"]);
    assert_eq!(choosing.api().when_reachable().await.text(&letters("Hello", 2)).await, "aa");
}

#[tokio::test]
async fn a_guests_words_stay_text_and_a_cut_invite_is_explained() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let pooled = home.up("native", &["--model", &model, "--open-door", "--ctx", "2048"]).await;
    let invite = pooled.url("invite");
    let cut = browser.open(&invite[..invite.len() - 5]).await;
    assert_mentions(&cut.read(".problem[data-code=invite_invalid]").await, &["cut short", "host"]);

    let markup = "<img id=smuggled src=x>";
    let guest = browser.open(invite).await;
    guest.fill("#name", markup).await;
    guest.click("#join").await;
    let guest = guest.when_ready().await;
    guest.ask(markup).await;
    guest.read(".exchange[data-state=done]").await;
    guest.reload().await;
    assert_mentions(&guest.read(".exchange .question").await, &[markup]);
    assert_eq!(guest.all("#smuggled").await, [""; 0]);
}
