use pooled_api::Config;
use pooled_protocol::event::{Ending, Event, Usage};
use pooled_protocol::problem::Code;
use serde_json::json;

use crate::apis::Api;
use crate::harness::*;

#[tokio::test(start_paused = true)]
async fn prometheus_reads_queues_times_tokens_and_refusals() {
    let mut site = Site::in_memory(Config::default()).await;
    site.read(json!({"n": 9})).await.unwrap_err();
    site.answered(json!({"stream": true}), &[ACCEPTED, failed(Code::Internal)]).await;
    let (mut client, id) = site.begin(Api::Chat.saying("A secret")).await;
    let usage = Usage {
        prompt: Some(9),
        cached: Some(4),
        generated: Some(5),
        reasoning: None,
        tokens_per_second: Some(20.0),
    };
    for event in [ACCEPTED, Event::Started, text(0, "A secret"), text(0, "!")] {
        wait(1).await;
        site.tell(id, [event]);
    }
    site.tell(id, [finished(0, Ending::EndOfTurn), Event::Done(usage)]);
    client.reply().await;
    let _open =
        [site.begin(json!({})).await, site.enqueue(json!({})).await, site.enqueue(json!({})).await];

    let reply = site.fetch("GET /metrics", &[]).await;
    assert!(reply.header("content-type").unwrap().starts_with("application/openmetrics-text"));
    let samples = [
        "reachable 1",
        "requests_waiting 2",
        "requests_running 1",
        "requests_served_total 1",
        "prompt_tokens_total 9",
        "cached_tokens_total 4",
        "generated_tokens_total 5",
        "wait_seconds_sum 2.0",
        "first_token_seconds_sum 3.0",
        "first_token_seconds_count 1",
        "decode_tokens_per_second_sum 20.0",
        "refusals_total{code=\"invalid_request_error\"} 1",
        "refusals_total{code=\"server_error\"} 1",
    ];
    for sample in samples {
        assert!(reply.body.contains(&format!("\npooled_{sample}\n")), "{sample}: {}", reply.body);
    }
    assert!(reply.body.ends_with("# EOF\n") && !reply.body.contains("secret"));
}

#[tokio::test]
async fn they_need_the_token() {
    let site = Site::new(Config { token: Some("s3cret".into()), ..Config::default() }).await;
    assert_eq!(site.fetch("GET /metrics", &[]).await.status, 401);
    assert_eq!(site.fetch("GET /metrics", &["x-api-key: s3cret"]).await.status, 200);
}
