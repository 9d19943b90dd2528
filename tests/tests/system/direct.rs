//! Direct links between the processes and tabs of one machine.

use std::collections::BTreeSet;
use std::time::Duration;

use pooled_room::mesh::PULSE;
use pooled_tests::models::{scrawl, tiny};
use pooled_tests::{Api, Browser, Home, Lender, MockStun, Pooled, SHARE_WITH_ALL, Tab, eventually};
use serde_json::{Value, json};

/// A page's `RTCPeerConnection`s, and the channels whose messages it handles itself.
const RECORD_CALLS: &str = "calls = []; channels = [];
    RTCPeerConnection = class extends RTCPeerConnection {
        constructor(configuration) { super(configuration); calls.push(this) }
        createDataChannel(...all) { return channels[channels.length] = super.createDataChannel(...all) }
    }; null";
const FORWARDS: &str = "channels.map(channel => channel.onmessage != null)";
const REFUSE_TRANSFERS: &str = "post = MessagePort.prototype.postMessage;
    MessagePort.prototype.postMessage = function (message, transfer) {
        if (transfer?.[0] instanceof RTCDataChannel) throw new DOMException('', 'DataCloneError');
        post.call(this, message, transfer)
    }; null";

#[tokio::test]
async fn processes_link_directly_and_ask_the_stun_server_that_they_are_given() {
    let (stun, room) = (MockStun::start().await, Room::open("native", &["--devices", "3"]).await);
    let _first = Lender::join(room.invite(), "First", &[]).await;
    let _second = Lender::join(room.invite(), "Second", &["--stun", &stun.address]).await;
    room.when_linked(&["direct"; 3]).await;
    room.assert_answers().await;
    assert_ne!(stun.take_requests(), 0);
}

#[tokio::test]
async fn a_process_with_direct_0_keeps_to_the_relay_among_others_that_do_not() {
    let (stun, room) = (MockStun::start().await, Room::open("native", &["--devices", "3"]).await);
    let hiding = ["--direct", "0", "--stun", &stun.address];
    let mut hidden = Lender::join(room.invite(), "Hidden", &hiding).await;
    hidden.when("spare").await;
    let _open = Lender::join(room.invite(), "Open", &[]).await;
    room.when_linked(&["relayed", "relayed", "direct"]).await;
    room.assert_answers().await;
    assert_eq!(stun.take_requests(), 0);
}

#[tokio::test]
async fn a_tab_calls_a_process_and_a_tab_and_its_worker_gets_the_channels() {
    let stun = MockStun::start().await;
    let room = Room::open("browser", &["--devices", "3", "--stun", &stun.address]).await;
    let (hosts, lenders) = tokio::join!(Browser::without_webgpu(), Browser::without_webgpu());
    let host = recording(hosts.open(room.pooled.url("host_url")).await).await;
    let mut process = Lender::join(room.invite(), "Process", &[]).await;
    process.when("spare").await;
    let lender = recording(lenders.open(&room.invite().replace('#', "?name=Tab#")).await).await;
    lender.click("#lend").await;
    // From a tab to a process, from there to a tab, and from tab to tab.
    room.when_linked(&["direct"; 3]).await;
    room.assert_answers().await;
    for tab in [&host, &lender] {
        assert_eq!(tab.evaluate::<Vec<bool>>(FORWARDS).await, [false; 2]);
    }
    assert_ne!(stun.take_requests(), 0);
    let servers = "calls.flatMap(call => call.getConfiguration().iceServers)";
    assert_eq!(lender.evaluate::<Value>(servers).await, json!([]));
}

#[tokio::test]
async fn a_page_that_cannot_transfer_a_channel_forwards_its_messages() {
    let (room, browser) = tokio::join!(Room::open("browser", &[]), Browser::without_webgpu());
    let host = recording(browser.open(room.pooled.url("host_url")).await).await;
    let _: () = host.evaluate(REFUSE_TRANSFERS).await;
    let lender = Lender::join(room.invite(), "Lender", &[]).await;
    room.when_linked(&["direct"; 2]).await;
    room.assert_answers().await;
    assert_eq!(host.evaluate::<Vec<bool>>(FORWARDS).await, [true]);

    lender.pooled.signal("INT").await;
    let is_closed = async || host.evaluate::<bool>("calls[0].signalingState == 'closed'").await;
    eventually("the page to hang up", async || is_closed().await.then_some(())).await;
}

#[tokio::test]
async fn a_tab_with_direct_0_makes_no_call() {
    let opening = Room::open("browser", &["--direct", "0"]);
    let (room, browser) = tokio::join!(opening, Browser::without_webgpu());
    let host = recording(browser.open(room.pooled.url("host_url")).await).await;
    let _lender = Lender::join(room.invite(), "Lender", &[]).await;
    room.when_linked(&["relayed"; 2]).await;
    room.assert_answers().await;
    // A call is made at the first heartbeat.
    tokio::time::sleep(Duration::from_millis(2 * PULSE)).await;
    assert_eq!(host.evaluate::<u32>("calls.length").await, 0);
}

/// Returns once the tab is in its room.
pub async fn recording(tab: Tab) -> Tab {
    tab.read("#question").await;
    let _: () = tab.evaluate(RECORD_CALLS).await;
    tab
}

/// It shares the tiny model with at least one lender.
pub struct Room {
    pub pooled: Pooled,
    pub api: Api,
    home: Home,
    /// The bridge's, where the host has none.
    _bridge: Option<Pooled>,
}

impl Room {
    pub async fn open(run_in: &str, args: &[&str]) -> Self {
        let home = Home::offline();
        let pooled = home.up(run_in, &sharing(&home.write("tiny.gguf", tiny()), args)).await;
        Self { api: pooled.api(), pooled, home, _bridge: None }
    }

    pub async fn at_relay(relay: &str, args: &[&str]) -> Self {
        let (home, host) = (Home::offline(), ["host", "--relay", relay]);
        let model = home.write("tiny.gguf", tiny());
        let pooled = home.start(&[&host, &sharing(&model, args)[..]].concat()).await;
        let bridge = home.serve(pooled.url("invite")).await;
        Self { api: bridge.api(), pooled, home, _bridge: Some(bridge) }
    }

    pub fn invite(&self) -> &str {
        self.pooled.url("invite")
    }

    /// `links` are from each device of the ring to the next. Returns the status's `pool`.
    pub async fn when_linked(&self, links: &[&str]) -> Value {
        let probe = async || {
            let pool = self.api.when_dealt_to(links.len()).await;
            let devices = pool["devices"].as_array()?;
            devices.iter().zip(links).all(|(device, link)| device["link"] == *link).then_some(pool)
        };
        eventually(&format!("links that are {links:?}"), probe).await
    }

    pub async fn assert_answers(&self) {
        assert_eq!(self.api.text(&request(12)).await, self.alone(12).await);
    }

    /// The answer of one device.
    pub async fn alone(&self, tokens: u32) -> String {
        let model = self.home.path().join("tiny.gguf").display().to_string();
        let single = Home::offline();
        let single = single.up("native", &["--model", &model, "--executor", "cpu"]).await;
        let text = single.api().when_reachable().await.text(&request(tokens)).await;
        assert!(BTreeSet::from_iter(text.chars()).len() > 2, "{text:?} would hide a fault");
        text
    }
}

pub fn request(tokens: u32) -> Value {
    scrawl("Which way does a lap go?", tokens)
}

fn sharing<'a>(model: &'a str, args: &[&'a str]) -> Vec<&'a str> {
    let exact = ["--executor", "cpu", "--threads", "1", "--wire", "f32", "--speculate", "off"];
    let devices: &[_] = if args.contains(&"--devices") { &[] } else { &["--devices", "2"] };
    [&["--model", model], &exact[..], &SHARE_WITH_ALL, devices, args].concat()
}
