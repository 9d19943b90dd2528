//! The picker, and the downloads that it starts, in real Chromium.

use pooled_protocol::catalogue::CATALOGUE;
use pooled_tests::models::{padded, tiny};
use pooled_tests::{Browser, Fault, Home, MockHub, Tab, assert_mentions, eventually};

const MIB: usize = 1 << 20;
const STORED_BYTES: &str = "navigator.storage.estimate().then(estimate => estimate.usage)";

async fn until_it_says(tab: &Tab, selector: &str, words: &str) {
    eventually(words, async || tab.read(selector).await.contains(words).then_some(())).await;
}

/// For a download that stalls after two ranges.
async fn cancel_once_stalled(host: &Tab) {
    until_it_says(host, ".stage h2", "Reconnecting").await;
    host.click("#cancel-model").await;
}

#[tokio::test]
async fn a_tabs_download_is_judged_cancelled_resumed_and_removed() {
    let hub = MockHub::start([("tiny.gguf", padded(tiny()))]).await;
    let (home, browser) = (Home::with_hub(&hub), Browser::without_webgpu().await);
    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let url = format!("{}?gb=3&model={}", relay.url("host_url"), MockHub::MODEL);
    let host = browser.open(&url).await;
    let needs = async |id| host.read(&format!("[data-model='{id}'] .needs")).await;
    assert_mentions(&needs("qwen3-1.7b").await, &["at 8,192 tokens", "fits"]);
    assert_mentions(&needs("qwen3.6-35b-moe").await, &["at 32,768 tokens", "GB missing"]);
    assert_eq!(host.all(".needs").await.len(), CATALOGUE.len());
    assert_eq!(hub.take_served().len(), 0);

    host.click("#check").await;
    host.read(".checked .needs").await;
    assert!(hub.take_served().iter().all(|range| range.end <= 8 * MIB));
    host.fill("#ctx", "5000").await;
    until_it_says(&host, ".checked", "at 5,120 tokens").await;
    assert_mentions(&host.read(".checked .needs").await, &["at least · fits"]);
    assert_eq!(hub.take_served().len(), 0, "the header is read once");

    hub.set(Fault::StallsFrom(32 * MIB));
    host.click("#start").await;
    cancel_once_stalled(&host).await;
    assert_mentions(&host.read(".cached li").await, &["tiny.gguf", "34 MB of 42 MB"]);

    hub.take_served();
    hub.set(Fault::None);
    host.click("#start").await;
    let host = host.when_ready().await;
    assert!(hub.take_served().iter().all(|range| range.end <= 8 * MIB || range.start >= 32 * MIB));

    host.click("#change-model").await;
    until_it_says(&host, ".checked", "42 MB, cached").await;
    host.click(".cached button").await;
    host.read(".cached[hidden]").await;
    assert!(host.evaluate::<usize>(STORED_BYTES).await < MIB);
}

#[tokio::test]
async fn under_up_the_page_cancels_the_binarys_download_and_keeps_no_copy() {
    let hub = MockHub::start([("tiny.gguf", padded(tiny()))]).await;
    hub.set(Fault::StallsFrom(32 * MIB));
    let (home, browser) = (Home::with_hub(&hub), Browser::without_webgpu().await);
    let mut pooled = home.up("browser", &["--model", MockHub::MODEL]).await;
    let host = browser.open(pooled.url("host_url")).await;
    cancel_once_stalled(&host).await;
    pooled.event("cancelled").await;
    host.click("#check").await;
    until_it_says(&host, ".checked", "34 MB of 42 MB cached").await;

    hub.set(Fault::None);
    host.click("#start").await;
    assert!(host.when_ready().await.evaluate::<usize>(STORED_BYTES).await < MIB);
}
