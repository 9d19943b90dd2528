//! From the landing page to an answer, and models from the host's own disk.

use std::fs;

use pooled_engine::WeightType;
use pooled_engine::fixtures::{self, Arch, Gguf};
use pooled_protocol::decode;
use pooled_protocol::tab::ToWorker;
use pooled_tests::models::{letters, unsupported};
use pooled_tests::{Browser, Home, MockHub, assert_mentions, eventually};

use super::{SMALL, find, knock, press, shown, texts, until};

/// Counts clicks across pages, keeps what Workers are sent, and has a screen that can be touched.
const WITNESS: &str = "addEventListener('click', () => sessionStorage.clicks = +(sessionStorage.clicks ?? 0) + 1, true);
    Object.defineProperty(navigator, 'maxTouchPoints', {value: 5});
    const post = Worker.prototype.postMessage;
    window.posted = [];
    Worker.prototype.postMessage = function (message, ...more) {
        if (message instanceof Uint8Array) posted.push([...message]);
        post.call(this, message, ...more);
    }";

#[tokio::test]
async fn three_clicks_lead_from_the_landing_page_to_an_answer() {
    let hub = MockHub::start(fixtures::safetensors(Arch::Llama, 1)).await;
    let (home, browser) = (Home::with_hub(&hub), Browser::without_webgpu().await);
    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let host = browser.open(relay.url("page")).await;
    host.prepare(WITNESS).await;
    host.reload().await;
    host.read("#open-a-room").await;
    let _: () = host.evaluate("document.querySelector('#open-a-room').click()").await;
    press(&host, "#open").await;
    host.read(&format!("[data-model='{}'] :checked", MockHub::STANDS_IN_FOR)).await;
    host.click("#start").await;
    let host = host.when_ready().await;
    let is_focused = "document.activeElement == question";
    eventually("the focus", async || host.evaluate::<bool>(is_focused).await.then_some(())).await;
    let typing = "document.execCommand('insertText', false, 'Hello'), \
        question.dispatchEvent(new KeyboardEvent('keydown', {key: 'Enter', bubbles: true}))";
    let _: bool = host.evaluate(typing).await;
    host.read(".exchange .answer:not(:empty)").await;
    assert_eq!(host.evaluate::<String>("sessionStorage.clicks").await, "3");

    // By these two the Worker spares an iPad, and a GPU in use, the trial of its memory.
    host.click("#change-model").await;
    host.read(".needs").await;
    let told = |bytes: &Vec<u8>| match decode(bytes).unwrap() {
        ToWorker::Survey { has_touch, has_model, .. } => Some((has_touch, has_model)),
        _ => None,
    };
    let posted: Vec<Vec<u8>> = host.evaluate("posted").await;
    let mut surveys = Vec::from_iter(posted.iter().filter_map(told));
    surveys.dedup();
    assert_eq!(surveys, [(true, false), (true, true)]);
}

#[tokio::test]
async fn the_landing_page_leads_to_the_largest_fit_and_short_memory_to_its_remedies() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let host = browser.open(relay.url("page")).await;
    host.read("#open-a-room").await;
    host.audit().await;
    let _: () = host.evaluate("document.querySelector('#open-a-room').click()").await;
    until(&host, "h1", &["Open a room"]).await;
    assert_mentions(&shown(&host, "no_gpu").await, &["on the CPU"]);
    host.fill("#name", "Ada").await;
    let _: () =
        host.evaluate("(it => { it.click(); it.click() })(document.querySelector('#open'))").await;
    until(&host, ".member > :first-child", &["Ada"]).await;

    let chosen = async |id: &str| host.read(&format!("[data-model='{id}']:has(:checked)")).await;
    assert_mentions(&chosen("smollm2-360m").await, &["fits"]);
    assert_mentions(
        &host.read("#advice:not(:empty)").await,
        &["largest model that fits", "1.0 GB"],
    );
    assert_mentions(&host.read("[data-model='qwen3-1.7b']").await, &["may not fit"]);
    assert_eq!(browser.workers().await, 3, "one room's, its runner and the picker's");

    let bo = knock(&browser, &host.read("#invite").await, "Bo&gb=3").await;
    host.click(".newcomer .allow").await;
    host.click(".offer .allow").await;
    let lent = |texts: &[String]| texts.concat().contains("fits with the lenders");
    texts(&host, "[data-model='qwen3-0.6b'] .needs", lent).await;
    bo.click("#stop-lending").await;
    chosen("smollm2-360m").await;
    host.fill("#gb", "3").await;
    assert_mentions(&chosen("qwen3-1.7b").await, &["at 8,192 tokens", "fits"]);

    host.fill("#ctx", "16384").await;
    chosen("smollm2-360m").await;
    host.click("[value='qwen3-1.7b']").await;
    host.read("#start:disabled").await;
    assert_mentions(&host.read("#advice").await, &["short: you allow 3.0 GB"]);
    host.resize(360, 700).await;
    host.audit().await;
    host.click("#less-context").await;
    host.read("#start:enabled").await;
    assert_eq!(host.read("#ctx").await, "8192");

    let _: bool =
        host.evaluate("gb.select(), document.execCommand('insertText', false, '2')").await;
    host.click("#more-memory").await;
    host.read("#start:enabled").await;
    assert_mentions(&chosen("qwen3-1.7b").await, &["fits"]);
}

#[tokio::test]
async fn picked_files_are_judged_run_shared_with_a_lender_and_asked_for_after_a_reload() {
    const STEM: &str = "<img id=smuggled src=x>";
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let parts = Gguf::new(Arch::Llama, WeightType::Q8_0, 1).split(STEM, &[12]);
    let parts: Vec<_> = parts.iter().map(|(name, bytes)| home.write(name, bytes)).collect();
    fs::create_dir(home.path().join("folder")).unwrap();
    for (name, bytes) in fixtures::safetensors(Arch::Qwen3, 1) {
        home.write(&format!("folder/{name}"), bytes);
    }
    let pooled = home.up("browser", &["--open-door", "--open-lending"]).await;
    let url = pooled.url("host_url").replacen('?', &format!("?{SMALL}&split=memory&"), 1);
    let host = browser.open(&url).await;
    host.click("#local").await;
    host.read("#start:disabled").await;
    host.pick("#files", &[&home.write("odd.gguf", unsupported())]).await;
    assert_mentions(&shown(&host, "model_unsupported").await, &["IQ4_NL"]);
    host.pick("#files", &[&parts[0]]).await;
    assert_mentions(&shown(&host, "model_missing").await, &["00002-of-00002.gguf"]);

    host.pick("#files", &[&parts[1], &parts[0]]).await;
    assert_mentions(&find(&host, ".local .needs").await, &["fits"]);
    assert!(!find(&host, ".local .checked").await.contains("cached"));
    host.audit().await;
    host.click("#start").await;
    let ada = browser.lend(pooled.url("invite"), "name=Ada").await;
    let api = pooled.api();
    api.when_dealt_to(2).await;
    let has_layers = async || ada.read("#lending .loan").await.contains("Running").then_some(());
    eventually("the lender to run", has_layers).await;
    assert_eq!(api.text(&letters("Hello", 2)).await, "aa");
    assert_eq!((ada.read(".model").await, ada.all("#smuggled").await.len()), (STEM.into(), 0));
    ada.close().await;

    host.read("#saved[data-state=saved]").await;
    host.reload().await;
    assert_mentions(&host.read("#awaited").await, &[STEM]);
    assert_eq!(host.all("#smuggled").await.len(), 0);
    host.pick("#files", &[&parts[0], &parts[1]]).await;
    let host = host.when_ready().await;

    host.click("#change-model").await;
    host.pick("#folder", &[home.path().join("folder").to_str().unwrap()]).await;
    until(&host, "#picked", &["folder"]).await;
    host.click("#start").await;
    until(&host, "#model-state[data-state=ready]", &["folder on CPU"]).await;
    assert_eq!(api.when_reachable().await.text(&letters("Hello", 2)).await, "aa");
}
