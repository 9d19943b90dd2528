//! A room whose model is another server's: several requests at once, and late refusals.

use pooled_api::Config;
use pooled_protocol::event::{Count, Ending, Event, Usage};
use pooled_protocol::problem::Code;
use serde_json::json;
use tokio::time::Instant;

use crate::apis::{APIS, Api};
use crate::client::data;
use crate::harness::*;

async fn site(api: Api, parallel: u32) -> Site {
    let mut site = Site::in_memory(Config { max_queue: 1, ..Config::default() }).await;
    site.change(upstream(parallel)).await;
    site.speaking(api)
}

fn late(code: Code) -> [Event; 3] {
    [ACCEPTED, Event::Started, failed(code)]
}

#[tokio::test(start_paused = true)]
async fn as_many_are_in_the_room_as_it_can_run() {
    let mut site = site(Api::Chat, 3).await;
    let mut running = Vec::new();
    for _ in 0..3 {
        running.push(site.begin(json!({})).await);
    }
    let (_waiting, next) = site.enqueue(json!({})).await;
    assert_eq!(site.read(json!({})).await.unwrap_err().status, 429);
    site.tell(next, [counted(9)]);
    site.tell(running[1].1, hello());
    assert_eq!(running[1].0.reply().await.status, 200);
    assert_eq!(site.asked().await.0, next);
}

#[tokio::test(start_paused = true)]
async fn a_busy_upstream_holds_all_until_its_reset_and_no_stream_shows_the_resend() {
    for (api, seconds) in APIS.into_iter().flat_map(|api| [(api, 3), (api, 25)]) {
        let mut site = site(api, 2).await;
        let kinds = |stream: &str| {
            let kinds = data(stream).into_iter().map(|event| event["type"].to_string());
            Vec::from_iter(
                kinds.filter(|kind| !kind.contains("ping") && !kind.contains("progress")),
            )
        };
        let undisturbed = kinds(&site.answered(json!({"stream": true}), &hello()).await.body);
        let ((mut client, id), start) = (site.begin(json!({"stream": true})).await, Instant::now());
        site.tell(id, late(Code::UpstreamBusy { wait: 1_000 * seconds }));
        wait(1).await;
        let (_other, other) = site.enqueue(json!({})).await;
        site.tell(other, [failed(Code::UpstreamBusy { wait: 1 })]);
        assert_eq!([site.asked().await.0, site.asked().await.0], [id, other]);
        assert_eq!(start.elapsed().as_secs(), seconds);
        site.tell(id, hello());
        let stream = client.reply().await.body;
        assert!(api.ends_well(&stream) && stream.contains("Hello"), "{stream}");
        assert_eq!(kinds(&stream), undisturbed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_refusal_or_a_distant_reset_is_a_429() {
    for (api, stream) in APIS.into_iter().flat_map(|api| [(api, false), (api, true)]) {
        let mut site = site(api, 1).await;
        let name = api.by_vendor("rate_limit_exceeded", "rate_limit_error");
        let distant = late(Code::UpstreamBusy { wait: 3_600_000 });
        let reply = site.answered(json!({"stream": stream}), &distant).await;
        assert_eq!(reply.summary(), format!("429 {name} retry 3600"));

        let (mut client, id) = site.begin(json!({"stream": stream})).await;
        site.tell(id, late(Code::UpstreamBusy { wait: 2_000 }));
        assert_eq!(site.asked().await.0, id);
        site.tell(id, late(Code::UpstreamBusy { wait: 6_500 }));
        assert_eq!(client.reply().await.summary(), format!("429 {name} retry 7"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_has_begun_is_never_sent_again() {
    let events = [ACCEPTED, text(0, "Hel"), failed(Code::UpstreamBusy { wait: 1 })];
    assert_eq!(site(Api::Chat, 1).await.answered(json!({}), &events).await.status, 429);
}

#[tokio::test(start_paused = true)]
async fn a_failure_before_the_first_token_is_an_http_status() {
    for api in APIS {
        let mut site = site(api, 1).await;
        let overflow = Code::ContextFull { tokens: 3_000, limit: 2_016 };
        for (code, status) in [(overflow, 400), (Code::UpstreamFailed, 502)] {
            assert_eq!(site.answered(json!({"stream": true}), &late(code)).await.status, status);
        }
        let ((mut client, id), start) = (site.begin(json!({"stream": true})).await, Instant::now());
        site.tell(id, [ACCEPTED, Event::Started]);
        assert_eq!((client.head().await.status, start.elapsed().as_secs()), (200, 10));
    }
}

#[tokio::test(start_paused = true)]
async fn what_it_does_not_know_is_left_out() {
    for api in APIS {
        let mut site = site(api, 1).await;
        let usage = Usage { prompt: Some(9), generated: Some(1), ..Usage::default() };
        let events =
            [Event::Accepted(Count::default()), finished(0, Ending::EndOfTurn), Event::Done(usage)];
        let usage = site.answered(json!({}), &events).await.json()["usage"].to_string();
        assert!(usage.contains("tokens\":9") && !usage.contains("cache"), "{usage}");
        let fields = json!({"stream": true, "stream_options": {"include_usage": true}});
        let told = site.answered(fields, &events).await.body + &usage;
        assert!(!told.contains("tokens_details") && !told.contains("cache_read"), "{told}");
        site.change(ready(None)).await;
        let model = site.get("/v1/models/any").await;
        assert!(model.get("context_length").is_none() && model.get("max_model_len").is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn repeated_progress_keeps_an_answer_alive_and_shows_in_none() {
    for api in APIS {
        let mut site = site(api, 1).await;
        let (mut client, id) = site.begin(json!({"stream": true})).await;
        site.tell(id, [ACCEPTED, Event::Started, text(0, "Hel")]);
        let room = async {
            for _ in 0..20 {
                wait(30).await;
                site.tell(id, [Event::Prefill { done: 9, total: 9 }]);
            }
            site.tell(id, [text(0, "lo"), finished(0, Ending::EndOfTurn), DONE]);
        };
        let stream = tokio::join!(client.reply(), room).0.body;
        let deltas = data(&stream).into_iter().filter_map(|event| {
            let path = api.pick(["/choices/0/delta/content", "/delta", "/delta/text"]);
            Some(event.pointer(path)?.as_str()?.to_owned())
        });
        assert!(api.ends_well(&stream) && String::from_iter(deltas) == "Hello", "{stream}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_request_goes_without_a_count_that_the_host_has_no_place_for() {
    let mut site = site(Api::Chat, 1).await;
    let (_running, first) = site.begin(json!({})).await;
    let (_waiting, second) = site.enqueue(json!({})).await;
    site.tell(second, [failed(Code::MemberLimit)]);
    site.tell(first, hello());
    assert_eq!(site.asked().await.0, second);
}
