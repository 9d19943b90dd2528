use pooled_api::Config;
use pooled_protocol::event::{Count, Event};
use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::problem::Code;
use pooled_protocol::request::Request;
use serde_json::{Value, json};

use crate::apis::Api;
use crate::client::Client;
use crate::harness::*;

const ROUTES: [(Api, &str); 2] = [
    (Api::Messages, "POST /v1/messages/count_tokens?beta=true"),
    (Api::Responses, "POST /v1/responses/input_tokens"),
];

async fn count(site: &mut Site, target: &str, body: &Value) -> (Client, RequestId, Request) {
    let mut client = site.connect().await;
    client.send(target, &[], body.to_string().as_bytes()).await;
    let ToHost::Count { id, request } = site.frame().await else { panic!("no Count") };
    (client, id, *request)
}

#[tokio::test]
async fn the_room_counts_the_request_that_it_would_be_asked() {
    for (api, target) in ROUTES {
        let mut site = Site::of(api).await;
        let mut body = api.saying("Hi");
        body["tools"] = json!([api.tool("f", json!({}))]);
        body["thinking"] = json!({"type": "adaptive"});
        body["reasoning"] = json!({"effort": "low"});
        let (mut client, id, request) = count(&mut site, target, &body).await;
        site.tell(id, [Event::Warning("Of no concern.".into()), counted(9)]);
        let openai = json!({"object": "response.input_tokens", "input_tokens": 9});
        assert_eq!(client.reply().await.json(), api.by_vendor(openai, json!({"input_tokens": 9})));
        assert_eq!(request, site.read(body).await.unwrap());
    }
}

#[tokio::test]
async fn counts_take_no_place_and_may_exceed_the_context() {
    for (api, target) in ROUTES {
        let mut site = Site::new(Config { max_queue: 1, ..Config::default() }).await;
        let (_running, running) = site.begin(json!({})).await;
        let (mut counts, long) = (Vec::new(), api.saying("x".repeat(9 * CONTEXT as usize)));
        for _ in 0..25 {
            counts.push(count(&mut site, target, &long).await);
        }
        let (_waiting, waiting) = site.enqueue(json!({})).await;
        assert_eq!(site.fetch("GET /health", &[]).await.json()["queue"], 2);
        site.tell(waiting, [counted(9)]);
        site.tell(running, hello());
        assert_eq!(site.asked().await.0, waiting);
        for (tokens, (mut client, id, _)) in (CONTEXT..).zip(counts.into_iter().rev()) {
            site.tell(id, [counted(tokens)]);
            assert_eq!(client.reply().await.json()["input_tokens"], tokens);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_count_that_fails_says_why() {
    let mut site = Site::in_memory(Config::default()).await;
    let (api, target) = ROUTES[0];
    let cases = [
        (Some(failed(Code::BadRequest)), "400 invalid_request_error"),
        (Some(Event::Counted(Count::default())), "404 not_found_error"),
        (None, "504 timeout_error"),
    ];
    for (event, summary) in cases {
        let (mut client, id, _) = count(&mut site, target, &api.saying("Hi")).await;
        site.tell(id, event);
        assert_eq!(client.reply().await.summary(), summary);
    }
    assert!(matches!(site.frame().await, ToHost::Cancel { .. }));
}
