//! Errors' codes on the screen of whoever meets them. Those that belong to a flow are tested in it.

use axum::Router;
use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use pooled_engine::WeightType;
use pooled_engine::fixtures::{Arch, Gguf};
use pooled_protocol::VERSION;
use pooled_protocol::invite::{DeviceKey, Invite};
use pooled_protocol::limits::LOBBY_PLACES;
use pooled_tests::models::{padded, tiny};
use pooled_tests::{
    Browser, Fault, Home, Lender, MockHub, SHARE_WITH_ALL, assert_mentions, eventually,
};
use tokio::net::TcpListener;

use super::{SMALL, find, knock, press, shown};

/// Serves the page of `origin`, and a relay of the next version. Returns its own origin.
async fn newer_relay(origin: String) -> String {
    let relay = async |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async |mut socket| {
            _ = socket.send(Message::binary((VERSION + 1).to_le_bytes().to_vec())).await;
            while socket.recv().await.is_some() {}
        })
    };
    let page = async move |uri: Uri| {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let reply = client.get(format!("{origin}{uri}")).send().await.unwrap();
        let kind = reply.headers().get(CONTENT_TYPE).map(|kind| [(CONTENT_TYPE, kind.clone())]);
        (kind, reply.bytes().await.unwrap())
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let own = format!("http://{}", listener.local_addr().unwrap());
    let router = Router::new().route("/relay/{room}", get(relay)).fallback(page);
    tokio::spawn(axum::serve(listener, router).into_future());
    own
}

#[tokio::test]
async fn at_the_door() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let pooled = home.up("native", &["--model", &home.write("tiny.gguf", tiny())]).await;
    let invite: Invite = pooled.url("invite").parse().unwrap();
    let mut anothers = invite.clone();
    anothers.ticket.host_key = DeviceKey::generate().public();
    let newer = Invite { origin: newer_relay(invite.origin.clone()).await, ..invite.clone() };

    let host = browser.open(pooled.url("host_url")).await;
    let mut waiting = Vec::new();
    for _ in 0..LOBBY_PLACES {
        let home = Home::offline();
        waiting.push((home.serve(pooled.url("invite")).await, home));
    }
    let is_full = async || (host.all(".newcomer").await.len() == LOBBY_PLACES).then_some(());
    eventually("a full lobby", is_full).await;

    let versions = [VERSION, VERSION + 1].map(|version| format!("version {version}"));
    let cases: [(_, _, &[&str]); 4] = [
        (format!("{}/room", invite.origin), "forbidden", &["the whole link"]),
        (anothers.to_string(), "host_unverified", &["new link"]),
        (newer.to_string(), "version_mismatch", &[&versions[0], &versions[1]]),
        (invite.to_string(), "lobby_full", &["try again later"]),
    ];
    for (link, code, words) in cases {
        let tab = knock(&browser, &link, "Ada").await;
        assert_mentions(&shown(&tab, code).await, words);
        tab.close().await;
    }
    pooled.signal("KILL").await;
    shown(&host, "relay_unreachable").await;
}

#[tokio::test]
async fn in_a_download() {
    let hub = MockHub::start([("tiny.gguf", padded(tiny()))]).await;
    let (home, browser) = (Home::with_hub(&hub), Browser::without_webgpu().await);
    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let host =
        browser.open(&format!("{}?{SMALL}&model={}", relay.url("host_url"), MockHub::MODEL)).await;
    let cases = [
        (Fault::RefusesFrom(0), "hub_refused", "HF_TOKEN"),
        (Fault::Busy(100), "hub_busy", "429"),
        (Fault::BreaksAfter(0), "hub_unreachable", "check the network"),
        (Fault::IgnoresRanges, "range_ignored", "proxy"),
        (Fault::ChangesLastByte, "hash_mismatch", "tiny.gguf"),
    ];
    for (fault, code, words) in cases {
        hub.set(fault);
        press(&host, "#start").await;
        assert_mentions(&shown(&host, code).await, &[words]);
    }
    host.audit().await;

    hub.set(Fault::None);
    host.limit_storage(1 << 20).await;
    press(&host, "#start").await;
    let notices = find(&host, "#panel section:has(.notice)").await;
    assert_mentions(&notices, &["storage_full", "fetched at each start"]);
}

#[tokio::test]
async fn on_a_device() {
    let (home, browser) = (Home::offline(), Browser::with_webgpu().await);
    let mut poisoned = Gguf::new(Arch::Qwen3, WeightType::Q8_0, 1);
    let norm = poisoned.tensors.iter_mut().find(|it| it.name == "output_norm.weight").unwrap();
    norm.bytes = f32::MAX.to_le_bytes().repeat(norm.bytes.len() / 4);
    let poisoned = home.write("poisoned.gguf", poisoned.to_bytes());
    let pooled =
        home.up("browser", &["--model", &poisoned, "--executor", "cpu", "--threads", "1"]).await;
    let host = browser.open(pooled.url("host_url")).await.when_ready().await;
    host.ask("Hello").await;
    shown(&host, "bad_numbers").await;

    let (origin, _) = pooled.url("host_url").split_once("/room").unwrap();
    let bench = format!("{origin}/bench?model=synthetic:qwen3.8-27b&executor=cpu&threads=1&run=1");
    assert_mentions(&shown(&browser.open(&bench).await, "out_of_memory").await, &["smaller"]);

    let model = home.write("tiny.gguf", tiny());
    let small = ["--model", &model, "--ctx", "2048", "--devices", "2"];
    let pooled =
        home.up("native", &[&small[..], &["--executor", "cpu"], &SHARE_WITH_ALL].concat()).await;
    let host = browser.open(pooled.url("host_url")).await;
    shown(&host, "room_short").await;
    let lender = Lender::join(pooled.url("invite"), "Ada", &[]).await;
    let host = host.when_ready().await;
    lender.send_signal("STOP").await;
    host.ask("Hello").await;
    assert_mentions(&shown(&host, "device_lost").await, &["wake"]);

    let pooled = home.up("browser", &[&small[..4], &["--executor", "gpu"]].concat()).await;
    let host = browser.open(pooled.url("host_url")).await.when_ready().await;
    browser.crash_gpu().await;
    host.ask("Hello").await;
    assert_mentions(&shown(&host, "gpu_lost").await, &["load the model again"]);
}
