//! Where lenders get their weights, and what they keep.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pooled_engine::WeightType;
use pooled_engine::fixtures::{Arch, gguf};
use pooled_tests::models::{letters, scrawl, tiny};
use pooled_tests::{
    Api, Browser, Fault, Home, Lender, MockHub, SHARE_WITH_ALL, Tab, assert_mentions, eventually,
};
use serde_json::Value;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

const CHUNK: usize = 4 << 20;
const RELAYED_CPU: [&str; 8] =
    ["--executor", "cpu", "--threads", "1", "--direct", "0", "--gb", "1"];
const MODEL: [&str; 6] = ["--model", MockHub::MODEL, "--ctx", "2048", "--wire", "f32"];

fn served(hub: &MockHub) -> usize {
    hub.take_served().iter().map(|range| range.len()).sum()
}

/// Each listed model's name and bytes.
async fn cached(home: &Home) -> Vec<(String, u64)> {
    let exit = home.run(&["cache", "--json-log"]).await;
    let events = exit.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.map(|it| (it["model"].as_str().unwrap().into(), it["bytes"].as_u64().unwrap())).collect()
}

/// Lends until the room has given an answer with it.
async fn lend_once(home: Home, invite: &str, api: &Api) -> (Home, String) {
    let mut lender = Lender::at(home, invite, &RELAYED_CPU).await;
    lender.when("running").await;
    api.when_dealt_to(2).await;
    let answer = api.text(&scrawl("Hello", 8)).await;
    assert_eq!(lender.pooled.signal("INT").await, Some(0));
    (lender.home, answer)
}

#[tokio::test]
async fn behind_a_relay_a_lender_takes_its_part_from_the_hub_once() {
    let file = gguf(Arch::Qwen35Moe, WeightType::F32, 1);
    let (size, hub) = (file.len(), MockHub::start([("tiny.gguf", file)]).await);
    let hosts = Home::with_hub(&hub);
    let relay = hosts.start(&["relay", "--web-port", "0"]).await;
    let hosting = ["host", "--relay", relay.url("page")];
    let host = hosts.start(&[&hosting[..], &MODEL, &RELAYED_CPU, &SHARE_WITH_ALL].concat()).await;
    let (invite, bridge) = (host.url("invite"), hosts.serve(host.url("invite")).await);
    let api = bridge.api().when_reachable().await;
    let alone = api.text(&scrawl("Hello", 8)).await;
    // Returns the bytes that the hub has served for it.
    let lend = async |home| {
        served(&hub);
        let (home, answer) = lend_once(home, invite, &api).await;
        assert_eq!(answer, alone);
        (home, served(&hub))
    };

    let (home, fetched) = lend(Home::with_hub(&hub).with("HF_TOKEN", "hf_private")).await;
    assert!((size / 4..size - CHUNK).contains(&fetched), "{fetched} of {size}");
    assert!(!hub.has_seen_a_token());
    let stored = (fetched + 32 * fetched.div_ceil(CHUNK)) as u64;
    assert_eq!(cached(&home).await, [("lent:tiny".into(), stored)]);

    let chunks = fs::read_dir(home.path().join("pooled/lent-1")).unwrap().flatten();
    let whole = chunks.max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    fs::write(whole.path(), "as a kill in mid-write leaves it").unwrap();
    let (home, fetched) = lend(home).await;
    assert_eq!(fetched, CHUNK);

    assert_mentions(home.run(&["cache", "rm", "lent:other"]).await.error(1), &["not in the cache"]);
    assert_mentions(home.run(&["cache", "rm", "lent:tiny"]).await.result(), &["Removed lent:tiny"]);
    assert_eq!(cached(&home).await, []);

    home.run(&["pull", MockHub::MODEL]).await.result();
    let (home, fetched) = lend(home).await;
    assert_eq!((fetched, cached(&home).await.len()), (0, 1), "the whole model serves");

    // All but the header comes through the relay, and the cache is no folder.
    hub.set(Fault::RefusesFrom(CHUNK));
    let home = Home::with_hub(&hub);
    fs::create_dir(home.path().join("pooled")).unwrap();
    home.write("pooled/lent-1", "");
    assert_eq!(lend(home).await.1, CHUNK);
}

/// The same invite by way of a proxy, and a count of the connections that ask it for weights.
/// With `elsewhere`, it redirects those there.
async fn watched(invite: &str, elsewhere: Option<String>) -> (String, Arc<AtomicUsize>) {
    let origin = invite.split('/').nth(2).unwrap().to_owned();
    let (listener, asked) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::default());
    let watched = (invite.replacen(&origin, &listener.local_addr().unwrap().to_string(), 1), asked);
    let asked: Arc<AtomicUsize> = Arc::clone(&watched.1);
    tokio::spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (origin, elsewhere, asked) = (origin.clone(), elsewhere.clone(), asked.clone());
            tokio::spawn(async move {
                let mut line = [0; 12];
                near.peek(&mut line).await?;
                let is_for_weights = &line == b"GET /weights";
                asked.fetch_add(is_for_weights.into(), Ordering::Relaxed);
                if let Some(to) = elsewhere.filter(|_| is_for_weights) {
                    let head =
                        format!("HTTP/1.1 307 \r\nlocation: {to}\r\ncontent-length: 0\r\n\r\n");
                    near.write_all(head.as_bytes()).await?;
                    return tokio::io::copy(&mut near, &mut tokio::io::sink()).await.map(drop);
                }
                copy_bidirectional(&mut near, &mut TcpStream::connect(origin).await?)
                    .await
                    .map(drop)
            });
        }
    });
    watched
}

#[tokio::test]
async fn under_up_the_origin_serves_and_may_not_redirect() {
    let hub = MockHub::start([("tiny.gguf", tiny())]).await;
    let hosts = Home::with_hub(&hub);
    let host = hosts.up("native", &[&MODEL[..], &RELAYED_CPU, &SHARE_WITH_ALL].concat()).await;
    let api = host.api().when_reachable().await;
    served(&hub);

    let (invite, asked) = watched(host.url("invite"), None).await;
    lend_once(Home::with_hub(&hub), &invite, &api).await;
    assert_eq!((asked.load(Ordering::Relaxed), served(&hub)), (1, 0));

    let elsewhere = format!("{}/signed/tiny.gguf", hub.origin);
    let (invite, asked) = watched(host.url("invite"), Some(elsewhere)).await;
    lend_once(Home::offline(), &invite, &api).await;
    assert_eq!((asked.load(Ordering::Relaxed), served(&hub)), (1, 0));
}

async fn until_it_runs(lender: &Tab) {
    let runs = async || lender.read("#lending .loan").await.contains("Running").then_some(());
    eventually("the lender to run", runs).await;
}

#[tokio::test]
async fn a_tab_lends_to_one_that_streams_and_keeps_its_chunks_until_they_are_removed() {
    let hub = MockHub::start([("tiny.gguf", tiny())]).await;
    let (home, hosts) = (Home::with_hub(&hub), Browser::without_webgpu().await);
    let (relay, adas) =
        (home.start(&["relay", "--web-port", "0"]).await, Browser::without_webgpu().await);
    let page = relay.url("host_url");
    let options = "ctx=2048&threads=1&split=memory&open_door=1&open_lending=1";
    let host = hosts.open(&format!("{page}?model={}&{options}", MockHub::MODEL)).await;
    host.limit_storage(100_000).await;
    host.click("#start").await;
    let host = host.when_ready().await;
    assert_mentions(&host.all(".notice").await.concat(), &["pinned, not hash-checked"]);

    let invite = host.read("#invite").await;
    let bridge = home.serve(&invite).await;
    for is_cached in [false, true] {
        hub.take_served();
        let ada = adas.lend(&invite, "name=Ada").await;
        until_it_runs(&ada).await;
        assert_eq!(bridge.api().when_reachable().await.text(&letters("Hello", 2)).await, "aa");
        // The host reads its tensors alone, and a lender whole chunks.
        assert_eq!(hub.take_served().iter().all(|range| range.start > 0), is_cached);
        ada.click("#stop-lending").await;
        host.read("#pool[hidden]").await;
        ada.close().await;
    }

    let picker = adas.open(page).await;
    picker.click("#open").await;
    assert_mentions(&picker.read(".cached li").await, &["lent:tiny"]);
    picker.click(".cached button").await;
    picker.read(".cached[hidden]").await;
}
