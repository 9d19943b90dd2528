use pooled_api::Config;
use pooled_protocol::event::Event;
use pooled_protocol::frame::ToHost;
use pooled_protocol::problem::Code;
use serde_json::json;
use tokio::time::Instant;

use crate::apis::APIS;
use crate::harness::*;

#[tokio::test]
async fn eight_wait_in_order_and_the_ninth_is_refused() {
    for api in APIS {
        let mut site = Site::new(Config::default()).await.speaking(api);
        let (mut running, mut id) = site.begin(json!({})).await;
        let mut waiting = Vec::new();
        for _ in 0..8 {
            waiting.push(site.enqueue(json!({})).await);
        }
        let ninth = site.read(json!({})).await.unwrap_err();
        assert_eq!(
            ninth.summary(),
            api.by_vendor("429 rate_limit_exceeded retry 5", "529 overloaded_error retry 5")
        );

        waiting.iter().rev().for_each(|&(_, id)| site.tell(id, [counted(9)]));
        for next in waiting {
            site.tell(id, hello());
            assert_eq!(running.reply().await.status, 200);
            (running, id) = next;
            assert_eq!(site.asked().await.0, id);
        }
    }
}

#[tokio::test]
async fn with_no_queue_it_serves_only_when_idle() {
    let mut site = Site::new(Config { max_queue: 0, ..Config::default() }).await;
    site.answered(json!({}), &hello()).await;
    let _running = site.begin(json!({})).await;
    assert_eq!(site.read(json!({})).await.unwrap_err().status, 429);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_stream_gets_a_real_400_however_late_the_count() {
    for api in APIS {
        let mut site = Site::in_memory(Config::default()).await.speaking(api);
        let _running = site.begin(json!({})).await;
        for (count, status) in [(counted(CONTEXT - 32), 200), (failed(Code::BadRequest), 400)] {
            let (mut client, id) = site.enqueue(json!({"stream": true})).await;
            site.tell(id, [count]);
            assert_eq!(client.head().await.status, status);
        }
        let (mut client, id) = site.enqueue(json!({"stream": true})).await;
        wait(25).await;
        site.tell(id, [counted(CONTEXT - 31)]);
        let reply = client.reply().await;
        assert_eq!(
            reply.summary(),
            api.by_vendor("400 context_length_exceeded", "400 invalid_request_error")
        );
        let words = api.by_vendor(
            "is 2016 tokens. However, your messages resulted in 2017",
            "2017 tokens > 2016",
        );
        assert!(reply.body.contains(words), "{reply:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_is_not_asked_while_it_is_being_counted() {
    let mut site = Site::in_memory(Config::default()).await;
    let (_first, first) = site.begin(json!({})).await;
    let (_second, second) = site.enqueue(json!({})).await;
    site.tell(first, hello());
    wait(1).await;
    assert!(site.frames.try_recv().is_err());
    site.tell(second, [counted(9)]);
    assert_eq!(site.asked().await.0, second);
}

#[tokio::test]
async fn closing_the_connection_cancels() {
    for api in APIS {
        for stream in [false, true] {
            let mut site = Site::new(Config::default()).await.speaking(api);
            let (mut running, first) = site.begin(json!({"stream": stream})).await;
            site.tell(first, [ACCEPTED, text(0, "Hel")]);
            if stream {
                running.head().await;
            }
            let (leaving, second) = site.enqueue(json!({"stream": stream})).await;
            let (_staying, third) = site.enqueue(json!({})).await;
            site.tell(third, [counted(9)]);
            drop(leaving);
            assert_eq!(site.frame().await, ToHost::Cancel { id: second });
            drop(running);
            assert_eq!(site.frame().await, ToHost::Cancel { id: first });
            site.tell(first, [text(0, "too late")]);
            assert_eq!(site.asked().await.0, third);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_never_silent_for_over_10_s() {
    let mut site = Site::in_memory(Config::default()).await;
    let (_first, first) = site.begin(json!({})).await;
    let (second, second_id) = site.enqueue(json!({})).await;
    let (mut client, id) = site.enqueue(json!({"stream": true})).await;
    [second_id, id].into_iter().for_each(|id| site.tell(id, [counted(9)]));
    let start = Instant::now();
    assert_eq!((client.head().await.status, start.elapsed().as_secs()), (200, 10));
    let opening = client.chunk().await;
    assert!(opening.contains("assistant") && opening.ends_with(": queued, 2 ahead\n\n"));

    drop(second);
    assert_eq!(client.chunk().await, ": queued, 1 ahead\n\n");
    site.tell(first, hello());
    assert_eq!(site.asked().await.0, id);
    site.tell(id, [ACCEPTED, Event::Started]);
    wait(6).await;
    site.tell(id, [Event::Prefill { done: 1, total: 9 }]);
    assert_eq!((&*client.chunk().await, start.elapsed().as_secs()), (": keep-alive\n\n", 30));
    site.tell(id, [text(0, "Now")]);
    assert!(client.chunk().await.contains("Now") && start.elapsed().as_secs() == 30);
}

#[tokio::test(start_paused = true)]
async fn a_silent_room_is_a_504_after_5_minutes_or_30_in_its_queue() {
    for api in APIS {
        let mut site = Site::in_memory(Config::default()).await.speaking(api);
        let queued = Event::Queued { ahead: 1 };
        let cases =
            [(vec![], 5), (vec![ACCEPTED, queued], 30), (vec![ACCEPTED, Event::Started], 5)];
        for (events, minutes) in cases {
            let start = Instant::now();
            assert_eq!(
                site.answered(json!({}), &events).await.summary(),
                api.by_vendor("504 timeout", "504 timeout_error")
            );
            assert_eq!(start.elapsed().as_secs(), minutes * 60);
            assert!(matches!(site.frame().await, ToHost::Cancel { .. }));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn progress_keeps_a_request_and_those_behind_it_for_hours() {
    for api in APIS {
        let mut site = Site::in_memory(Config::default()).await.speaking(api);
        let (_slow, slow) = site.begin(json!({})).await;
        let (mut patient, id) = site.enqueue(json!({"stream": true})).await;
        let reply = tokio::spawn(async move { patient.reply().await });
        site.tell(id, [counted(9)]);
        site.tell(slow, [ACCEPTED, Event::Queued { ahead: 1 }]);
        wait(30 * 60 - 1).await;
        site.tell(slow, [Event::Started]);
        for done in 0..24 {
            wait(299).await;
            site.tell(slow, [Event::Prefill { done, total: 24 }]);
        }
        site.tell(slow, [failed(Code::Stopped)]);
        assert_eq!(site.asked().await.0, id);
        site.tell(id, hello());
        assert!(api.ends_well(&reply.await.unwrap().body));
    }
}
