//! Joining, losing and leaving the room.

use futures::StreamExt;
use pooled_api::Config;
use pooled_protocol::frame::{ToHost, ToMember};
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::ModelState;
use serde_json::json;

use crate::client::data;
use crate::harness::*;

const RETRY: &str = "503 service_unavailable retry 5";

async fn is_reachable(site: &Site) -> bool {
    site.fetch("GET /api/status", &[]).await.json()["reachable"].as_bool().unwrap()
}

#[tokio::test]
async fn each_step_before_the_model_is_a_503_that_says_why() {
    let mut site = Site::start(Config::default(), None).await;
    let steps = [
        (LinkEvent::Interrupted(problem(Code::NoRoom)), "The room's words."),
        (LinkEvent::Opened, "joining"),
        (LinkEvent::Frame(ToMember::Lobby { digits: 4_217 }), "004217"),
        (admitted(), "not ready"),
        (room_with(ModelState::Failed(Problem::new(Code::NoGpu, "No\x1b GPU."))), "No GPU."),
    ];
    for (event, why) in steps {
        site.change(event).await;
        let reply = site.read(json!({})).await.unwrap_err();
        assert!(reply.summary() == RETRY && reply.error("message").contains(why), "{reply:?}");
        assert_eq!(site.fetch("GET /v1/models", &[]).await.json()["data"], json!([]));
        assert_eq!(site.fetch("GET /v1/models/tiny", &[]).await.status, 404);
        assert!(!is_reachable(&site).await);
    }
    site.change(ready(None)).await;
    assert!(is_reachable(&site).await);
}

#[tokio::test]
async fn an_interruption_is_only_a_pause() {
    let mut site = Site::new(Config::default()).await;
    site.change(LinkEvent::Interrupted(problem(Code::RelayUnreachable))).await;
    assert!(!is_reachable(&site).await);
    let (mut client, id) = site.begin(json!({})).await;
    site.change(LinkEvent::Resumed).await;
    site.tell(id, hello());
    assert_eq!(client.reply().await.status, 200);
    assert!(is_reachable(&site).await);
}

#[tokio::test]
async fn a_lost_link_fails_open_requests_and_a_new_one_serves() {
    let mut site = Site::new(Config::default()).await;
    let open = [site.begin(json!({})).await, site.enqueue(json!({"stream": true})).await];
    site.change(LinkEvent::Lost(problem(Code::RoomOver))).await;
    for (mut client, _) in open {
        assert_eq!(client.reply().await.summary(), RETRY);
    }
    assert_eq!(site.read(json!({})).await.unwrap_err().summary(), RETRY);
    assert_eq!(site.joined().await.answered(json!({}), &hello()).await.status, 200);
}

#[tokio::test]
async fn a_dismissed_bridge_stays_up_and_says_why() {
    let mut site = Site::new(Config::default()).await;
    let (mut client, _) = site.begin(json!({})).await;
    site.change(LinkEvent::Frame(ToMember::Dismissed(problem(Code::Denied)))).await;
    site.events.close_channel();
    for reply in [client.reply().await, site.read(json!({})).await.unwrap_err()] {
        assert_eq!(reply.summary(), "503 service_unavailable");
    }
    assert_eq!(site.fetch("GET /health", &[]).await.json()["closed"], "The room's words.");
}

#[tokio::test]
async fn shutting_down_fails_requests_cancels_them_and_lets_go_of_the_link() {
    let mut site = Site::new(Config::default()).await;
    let (mut streaming, first) = site.begin(json!({"stream": true})).await;
    site.tell(first, [ACCEPTED]);
    streaming.head().await;
    let (mut waiting, second) = site.enqueue(json!({})).await;
    site.running = None;
    site.server.await.unwrap().unwrap();
    assert_eq!(
        data(&streaming.rest().await).pop().unwrap()["error"]["code"],
        "service_unavailable"
    );
    assert_eq!(waiting.reply().await.summary(), RETRY);
    let frames: Vec<_> = site.frames.collect().await;
    assert_eq!(frames, [second, first].map(|id| ToHost::Cancel { id }));
}

#[tokio::test]
async fn a_room_with_api_clients_off_is_not_reachable() {
    let mut site = Site::new(Config::default()).await;
    let LinkEvent::Frame(ToMember::Room(mut room)) = ready(Some(CONTEXT)) else { panic!() };
    for is_on in [false, true] {
        room.settings.api_clients = is_on;
        site.change(LinkEvent::Frame(ToMember::Room(room.clone()))).await;
        assert_eq!(is_reachable(&site).await, is_on);
    }
}
