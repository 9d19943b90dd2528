//! Tabs that lend to a tab, in real Chromium.

use pooled_tests::models::{letters, tiny};
use pooled_tests::{Browser, Home, Tab, assert_mentions, eventually, question};

const WARNING: &str = "much of the text can be recovered";
const FETCHED: &str = "performance.getEntries().map(it => [it.name, it.encodedBodySize ?? 0])";
const LOCKS: &str = "navigator.locks.query().then(locks => locks.held.length)";

async fn join(browser: &Browser, invite: &str, options: &str) -> Tab {
    browser.open(&invite.replace('#', &format!("?threads=1&{options}#"))).await
}

async fn until_devices(tab: &Tab, states: &[&str]) {
    let are_so = async || (tab.all(".device .legend .figures").await == states).then_some(());
    eventually(&format!("devices that are {states:?}"), are_so).await;
}

async fn retype(tab: &Tab, selector: &str, text: &str) {
    tab.read(selector).await;
    let _: () = tab.evaluate(&format!("document.querySelector('{selector}').select()")).await;
    tab.fill(selector, text).await;
}

#[tokio::test]
async fn smollm2_over_three_small_browsers_answers_as_one_does_and_outlives_a_closed_tab() {
    let (home, hosts) = (Home::with_smollm2(), Browser::without_webgpu().await);
    let (adas, bos) = (Browser::without_webgpu().await, Browser::without_webgpu().await);
    let model = ["--model", "smollm2-135m", "--ctx", "2048", "--threads", "1"];
    let story = question("Tell a story about a lighthouse.", 40);
    let alone = home.up("browser", &model).await;
    let host = hosts.open(alone.url("host_url")).await;
    let expected = alone.api().when_reachable().await.text(&story).await;
    host.close().await;

    let pooling = ["--gb", "0.1", "--wire", "f32", "--split", "memory", "--open-door"];
    let pooled = home.up("browser", &[&model[..], &pooling].concat()).await;
    let host = hosts.open(pooled.url("host_url")).await;
    let missing_alone = host.read("#missing").await;
    let ada = join(&adas, pooled.url("invite"), "name=Ada&gb=0.1").await;
    assert_mentions(&host.read(".offer").await, &["Ada offers to lend 100 MB (CPU)", WARNING]);
    assert_eq!(host.read("#missing").await, missing_alone, "an offer alone counts for nothing");
    host.click(".offer .allow").await;
    let has_changed = async || (host.read("#missing").await != missing_alone).then_some(());
    eventually("less to be missing", has_changed).await;

    let bo = join(&bos, pooled.url("invite"), "name=Bo").await;
    assert_mentions(&bo.read("#lending").await, &[WARNING]);
    let fetched: Vec<(String, u64)> = bo.evaluate(FETCHED).await;
    assert!(fetched.iter().all(|(name, _)| !name.contains("worker")), "{fetched:?}");
    assert!(
        (100_000..400_000).contains(&fetched.iter().map(|file| file.1).sum::<u64>()),
        "{fetched:?}"
    );
    // The model takes 0.2 GB, so the host and Bo can hold it together and neither alone.
    bo.fill("#gb", "0.15").await;
    bo.click("#lend").await;
    host.click(".offer .allow").await;
    until_devices(&bo, &["Running"; 3]).await;
    let api = pooled.api().when_reachable().await;
    assert_eq!(api.text(&story).await, expected);
    assert_mentions(&bo.read("#pool").await, &["Layers 1–", "–30 · CPU", "of 150 MB"]);
    let times = bo.read("#times:not([hidden])").await;
    assert_mentions(&times, &["Host", "Ada", "Bo", "Output head", "Network", "slowest"]);

    let answer = api.stream(&story).await.past(1).await;
    ada.close().await;
    assert_eq!(answer.finish().await, expected);
    assert_eq!(host.all(".device b").await, ["Host", "Bo"], "Ada has said goodbye");
}

#[tokio::test]
async fn the_host_denies_allows_and_deals_by_hand_and_the_lender_changes_and_stops() {
    let (home, browser) = (Home::offline(), Browser::with_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let pooled = home.up("browser", &["--model", &model, "--ctx", "2048", "--open-door"]).await;
    let host = browser.open(pooled.url("host_url")).await.when_ready().await;
    let ada = join(&browser, pooled.url("invite"), "name=Ada&gb=900&executor=gpu").await;
    assert_mentions(&host.read(".offer").await, &["64.0 GB (GPU: "]);
    assert_mentions(&ada.read("#lending .notice").await, &["at most 64 GB"]);
    assert_eq!(ada.evaluate::<u32>(LOCKS).await, 2, "the host's and the lender's");
    host.click(".offer .deny").await;
    ada.read(".device[data-state=out] .problem[data-code=denied]").await;
    host.click(".device .verdict").await;
    until_devices(&host, &["Running", "Spare"]).await;

    retype(&ada, "#gb", "0.5").await;
    ada.click("#lend").await;
    let is_changed =
        async || (host.all(".device .memory").await[1..] == ["500 MB pledged"]).then_some(());
    eventually("the new pledge", is_changed).await;
    until_devices(&host, &["Running", "Spare"]).await;

    host.click("#deal-hand").await;
    let layers: u32 = host.read(".by-hand :first-child input").await.parse().unwrap();
    retype(&host, ".by-hand label:nth-child(2) input", "1").await;
    assert_eq!(host.read(".by-hand .hint").await, "1 layer too many.");
    retype(&host, ".by-hand :first-child input", &(layers - 1).to_string()).await;
    host.click("#deal").await;
    until_devices(&ada, &["Running"; 2]).await;
    assert_eq!(ada.read("#lending .loan").await, format!("Running layer {layers}"));
    let api = pooled.api().when_reachable().await;
    assert_eq!(api.text(&letters("Hello", 2)).await, "aa");

    host.click("#deal-memory").await;
    host.read("#deal-memory[aria-pressed=true]").await;
    ada.click("#stop-lending").await;
    host.read("#pool[hidden]").await;
    assert_eq!(api.text(&letters("Hello", 2)).await, "aa");
    assert!(!ada.evaluate::<String>("location.search").await.contains("gb="));
    eventually("the lock's end", async || (ada.evaluate::<u32>(LOCKS).await == 1).then_some(()))
        .await;
}

#[tokio::test]
async fn a_tab_that_cannot_lend_says_why_and_still_chats() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let pooled = home.up("native", &["--model", &model, "--open-door", "--ctx", "2048"]).await;
    let ada = join(&browser, pooled.url("invite"), "name=Ada&executor=gpu").await;
    ada.fill("#gb", "lots").await;
    ada.click("#lend").await;
    ada.read("#lending .problem[data-code=bad_option]").await;
    let _: () = ada.evaluate("document.querySelector('#gb').select()").await;
    let _: bool = ada.evaluate("document.execCommand('delete')").await;
    ada.click("#lend").await;
    assert_mentions(&ada.read(".alerts .problem[data-code=no_gpu]").await, &["executor=cpu"]);
    ada.click(".alerts .problem .dismiss").await;
    ada.ask("Hello").await;
    ada.read(".exchange").await;
}
