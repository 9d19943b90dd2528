//! A lender's own device, and a host that goes away.

use pooled_tests::models::tiny;
use pooled_tests::{Browser, Home, assert_mentions, eventually};

use super::{WATCH, copy};
use crate::hosting::{find, knock, shown, texts, until};

/// A device that refuses the first wake lock and has little charge, and a clock that can be set.
const FRAIL: &str = "wakeLocks = 0;
    navigator.wakeLock.request = async () => { if (!wakeLocks++) throw Error(); return { release() {} } };
    battery = Object.assign(new EventTarget(), { level: 0.1, charging: false });
    navigator.getBattery = async () => battery;
    channels = [];
    const makeChannel = RTCPeerConnection.prototype.createDataChannel;
    RTCPeerConnection.prototype.createDataChannel = function (...terms) {
        return channels[channels.push(makeChannel.apply(this, terms)) - 1];
    };
    skipped = 0;
    const now = performance.now.bind(performance);
    performance.now = () => now() + skipped;
    undefined";

#[tokio::test]
async fn a_lender_is_warned_sees_its_device_and_waits_for_a_host_that_has_gone() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let pooling = ["--open-door", "--open-lending", "--split", "memory", "--threads", "1"];
    let pooled =
        home.up("browser", &[&["--model", &model, "--ctx", "2048"], &pooling[..]].concat()).await;
    let host = browser.open(pooled.url("host_url")).await.when_ready().await;
    let ada =
        knock(&browser, pooled.url("invite"), "Ada&threads=1&direct=0").await.when_ready().await;
    ada.click("#open-device").await;
    until(&ada, "#stored .hint, #pledge", &["Nothing", "None."]).await;
    ada.click("#theme-dark").await;
    ada.reload().await;
    let ada = ada.when_ready().await;
    assert_eq!(
        ada.evaluate::<String>("getComputedStyle(document.body).backgroundColor").await,
        "rgb(19, 23, 22)"
    );

    let _: () = ada.evaluate(WATCH).await;
    let _: () = ada.evaluate(FRAIL).await;
    ada.fill("#gb", "0.5").await;
    ada.click("#lend").await;
    let warnings = texts(&ada, ".alerts .notice", |warnings| warnings.len() == 2).await;
    assert_mentions(&warnings.concat(), &["keep the screen on", "battery is low"]);
    host.bring_to_front().await;
    let is_open = "document.hidden && channels[0]?.readyState == 'open'";
    eventually("the loopback channel", async || ada.evaluate::<bool>(is_open).await.then_some(()))
        .await;
    ada.bring_to_front().await;
    let _: bool = ada
        .evaluate("battery.charging = true, battery.dispatchEvent(new Event('chargingchange'))")
        .await;
    until(&ada, ".alerts .notice", &[]).await;

    until(&ada, ".device .legend .figures", &["Running"; 2]).await;
    ada.click("#open-device").await;
    assert_mentions(&ada.read("#stored .stored").await, &["lent:", "B"]);
    assert_eq!(ada.read("#pledge").await, "500 MB");
    ada.click("#theme-system").await;
    ada.audit().await;
    ada.click("#save-picture").await;
    assert!(ada.evaluate::<String>("saved['pooled-room.png']").await.starts_with("data:image/png"));
    assert_mentions(
        &ada.evaluate::<String>("document.querySelector('canvas').ariaLabel").await,
        &["2 devices"],
    );
    let diagnostics = copy(&ada, ".diagnostics").await;
    assert_eq!(diagnostics.matches("Device: running").count(), 2, "{diagnostics}");
    let secret = pooled.url("invite").split_once('#').unwrap().1;
    assert!(!diagnostics.contains("Ada") && !diagnostics.contains(secret), "{diagnostics}");
    ada.click("#stop-lending").await;
    ada.click("#stored .stored button").await;
    until(&ada, "#stored .hint", &["None."]).await;
    ada.click("dialog[open] .dismiss").await;

    ada.fill("#question", "Still there?").await;
    host.close().await;
    assert_mentions(&find(&ada, "#host-away").await, &["The host is reconnecting"]);
    until(&ada, "#model-state", &["Host reconnecting"]).await;
    let _: u32 = ada.evaluate("skipped = 60000").await;
    assert_mentions(&shown(&ada, "room_over").await, &["rejoin"]);
    ada.audit().await;
    let _host = browser.open(pooled.url("host_url")).await;
    find(&ada, "#model-state[data-state=ready]").await;
    assert_eq!(ada.all(".problem, #question").await, ["Still there?"]);
}
