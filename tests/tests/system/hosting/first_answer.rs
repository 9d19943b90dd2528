//! From the landing page to an answer, and models from the host's own disk.

use std::fs;

use pooled_engine::WeightType;
use pooled_engine::fixtures::{self, Arch, Gguf};
use pooled_tests::models::{letters, unsupported};
use pooled_tests::{Browser, Home, assert_mentions, eventually};

use super::{SMALL, find, shown, until};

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
    host.click("#open").await;
    until(&host, ".member > :first-child", &["Ada"]).await;

    let chosen = async |id: &str| host.read(&format!("[data-model='{id}']:has(:checked)")).await;
    assert_mentions(&chosen("smollm2-360m").await, &["fits"]);
    assert_mentions(
        &host.read("#advice:not(:empty)").await,
        &["largest model that fits", "1.0 GB"],
    );
    assert_mentions(&host.read("[data-model='qwen3-1.7b']").await, &["may not fit"]);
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
