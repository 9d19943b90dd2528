use pooled_api::Config;
use pooled_protocol::frame::ToHost;
use serde_json::json;
use tokio::time::Instant;

use crate::apis::{APIS, Api};
use crate::harness::*;

#[tokio::test]
async fn the_65th_busy_connection_gets_a_503() {
    let mut site = Site::new(Config { max_queue: 64, ..Config::default() }).await;
    let mut busy = vec![site.begin(json!({})).await];
    for _ in 1..64 {
        busy.push(site.enqueue(json!({})).await);
    }
    for api in APIS {
        site = site.speaking(api);
        let mut extra = site.post(json!({})).await;
        let summary =
            api.by_vendor("503 service_unavailable retry 5", "503 overloaded_error retry 5");
        assert_eq!(extra.reply().await.summary(), summary);
        assert!(extra.is_closed().await);
    }

    busy.pop();
    assert!(matches!(site.frame().await, ToHost::Cancel { .. }));
    assert_eq!(site.fetch("GET /health", &[]).await.json()["queue"], 63);
}

#[tokio::test(start_paused = true)]
async fn the_longest_idle_connection_gives_way() {
    let site = Site::in_memory(Config::default()).await;
    let mut idle = Vec::new();
    for _ in 0..64 {
        idle.push(site.connect().await);
        wait(1).await;
    }
    idle[0].send("GET /health", &[], b"").await;
    idle[0].reply().await;
    let start = Instant::now();
    assert_eq!(site.fetch("GET /health", &[]).await.status, 200);
    assert!(idle[1].is_closed().await && start.elapsed().is_zero());
    idle[0].send("GET /health", &[], b"").await;
    assert_eq!(idle[0].reply().await.status, 200);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_request_is_closed_60_s_after_its_last_byte() {
    let site = Site::in_memory(Config::default()).await;
    for more in ["Host: loc", "Host: localhost\r\nContent-Length: 9\r\n\r\n{"] {
        let mut client = site.connect().await;
        client.write(format!("{} HTTP/1.1\r\n", Api::Chat.target())).await;
        wait(59).await;
        client.write(more).await;
        let start = Instant::now();
        assert_eq!((client.is_closed().await, start.elapsed().as_secs()), (true, 60));
    }
}

#[tokio::test(start_paused = true)]
async fn an_idle_connection_is_closed_after_90_s() {
    let mut site = Site::in_memory(Config::default()).await;
    for stream in [false, true] {
        let (mut client, id) = site.begin(json!({"stream": stream})).await;
        wait(200).await;
        site.tell(id, hello());
        assert_eq!(client.reply().await.status, 200);
        let start = Instant::now();
        assert_eq!((client.is_closed().await, start.elapsed().as_secs()), (true, 90));
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stops_reading_loses_its_turn_after_60_s() {
    let mut site = Site::in_memory(Config::default()).await;
    let (_deaf, id) = site.begin(json!({"stream": true})).await;
    site.tell(id, [ACCEPTED, text(0, &"x".repeat(100_000))]);
    let start = Instant::now();
    assert_eq!((site.frame().await, start.elapsed().as_secs()), (ToHost::Cancel { id }, 60));
}
