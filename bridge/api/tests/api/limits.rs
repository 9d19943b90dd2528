//! Each limit on a request's size, at its value and one past, on each API.

use pooled_api::Config;
use pooled_protocol::encode;
use pooled_protocol::frame::ToHost;
use pooled_protocol::request::{Message, Request};
use serde_json::{Value, json};

use crate::apis::{APIS, Api};
use crate::harness::*;

const MAX_BODY: usize = 4 << 20;
const TOO_LARGE: &str = "413 request_too_large";

async fn site_of_any_context(api: Api) -> Site {
    let mut site = Site::of(api).await;
    site.change(ready(None)).await;
    site
}

/// Ends with the user.
fn turns(api: Api, count: usize) -> Value {
    let turn = |n: usize| json!({"role": (["user", "assistant"][n % 2]), "content": "x"});
    json!({api.history_key(): (0..count).rev().map(turn).collect::<Value>()})
}

/// `{"title":""}` has 12 characters.
fn schema_of(characters: usize) -> Value {
    json!({"title": "é".repeat(characters - 12)})
}

fn stops(api: Api, stops: Vec<String>) -> Value {
    json!({api.by_vendor("stop", "stop_sequences"): stops})
}

type Make = fn(Api, usize) -> Value;

async fn check_counts(api: Api, cases: &[(usize, Make)]) {
    let mut site = site_of_any_context(api).await;
    for (limit, make) in cases {
        site.read(make(api, *limit)).await.unwrap();
        let reply = site.read(make(api, limit + 1)).await.err().unwrap();
        assert_eq!(reply.summary(), api.by_vendor("400 ", "400 invalid_request_error"));
        assert!(reply.error("message").contains(&limit.to_string()), "{reply:?}");
    }
}

#[tokio::test]
async fn counts() {
    let cases: [(usize, Make); 6] = [
        (1_500_000, |api, n| api.saying("é".repeat(n))),
        (1_000, turns),
        (1_024, |api, n| {
            json!({
                "tools": Value::from_iter((0..n).map(|n| api.tool(&n.to_string(), json!({})))),
            })
        }),
        (128, |api, n| json!({"tools": [api.tool(&"f".repeat(n), json!({}))]})),
        (32_000, |api, n| json!({"tools": [api.tool("f", schema_of(n))]})),
        (32_000, |api, n| api.format(schema_of(n))),
    ];
    for api in APIS {
        check_counts(api, &cases).await;
        let merging = vec![json!({"role": "user", "content": "x"}); 2_000];
        let request = Site::of(api).await.read(json!({api.history_key(): merging})).await;
        assert_eq!(request.unwrap().messages.len(), 1);
    }
}

#[tokio::test]
async fn counts_that_only_some_apis_have() {
    let stopping: [(usize, Make); 2] = [
        (4, |api, n| stops(api, vec!["x".into(); n])),
        (64, |api, n| stops(api, vec!["😀".repeat(n)])),
    ];
    check_counts(Api::Chat, &stopping).await;
    check_counts(Api::Messages, &stopping).await;
    let alternatives: (usize, Make) = (20, |_, n| json!({"top_logprobs": n}));
    check_counts(Api::Chat, &[alternatives, (4, |_, n| json!({"n": n}))]).await;
    let namespaced: Make = |_, n| {
        json!({
            "tools": [{"type": "namespace", "name": "n", "tools": [{"name": "f".repeat(n - 2)}]}],
        })
    };
    let calls: Make = |_, n| json!({"max_tool_calls": n});
    check_counts(Api::Responses, &[alternatives, (128, calls), (128, namespaced)]).await;
}

#[tokio::test]
async fn the_token_limit_has_a_default_and_a_cap() {
    for api in APIS {
        let (mut site, key) =
            (Site::of(api).await, api.pick(["max_tokens", "max_output_tokens", "max_tokens"]));
        for (asked, given) in [(65_535, 65_535), (65_536, 65_536), (65_537, 65_536)] {
            assert_eq!(site.read(json!({key: asked})).await.unwrap().max_tokens, given);
        }
        for (asked, given) in
            [(None, api.by_vendor(Ok(16_384), Err(400))), (Some(0), api.by_vendor(Err(400), Ok(0)))]
        {
            let outcome = site.read(json!({key: asked})).await;
            assert_eq!(
                outcome.map(|request| request.max_tokens).map_err(|reply| reply.status),
                given
            );
        }
    }
}

#[tokio::test]
async fn the_frame() {
    let mut text = "😀".repeat(900_000);
    let request = Box::new(Request::new(vec![Message::User(text.clone())]));
    let bytes = encode(&ToHost::Ask { id: 1, client: "API client".into(), request }).len();
    text += &"x".repeat(3_670_016 - bytes);
    for api in APIS {
        let mut site = site_of_any_context(api).await;
        site.read(api.saying(&*text)).await.unwrap();
        assert_eq!(
            site.read(api.saying(text.clone() + "x")).await.err().unwrap().summary(),
            TOO_LARGE
        );
    }
}

#[tokio::test]
async fn the_body_declared_or_chunked() {
    for api in APIS {
        let mut site = Site::new(Config::default()).await;
        let mut bytes = api.body(json!({})).into_bytes();
        bytes.resize(MAX_BODY, b' ');
        site.read_raw(api.target(), &[], &bytes).await.unwrap();
        bytes.push(b' ');
        let refusal = site.read_raw(api.target(), &[], &bytes).await.unwrap_err();
        assert_eq!(refusal.summary(), TOO_LARGE);
        assert_eq!(refusal.json()["type"], api.by_vendor(Value::Null, json!("error")));

        let head = format!("{} HTTP/1.1\r\nHost: localhost\r\n", api.target());
        let mut claiming = site.connect().await;
        claiming.write(format!("{head}Content-Length: 999999999999\r\n\r\n")).await;
        assert_eq!(claiming.reply().await.status, 413);

        for (size, status) in [(MAX_BODY, 200), (MAX_BODY + 1, 413)] {
            let mut client = site.connect().await;
            client.write(format!("{head}Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n")).await;
            client.write([&bytes[..size], b"\r\n0\r\n\r\n"].concat()).await;
            if status == 200 {
                let (id, _) = site.asked().await;
                site.tell(id, hello());
            }
            assert_eq!(client.reply().await.status, status);
        }
    }
}

#[tokio::test]
async fn text_that_cannot_fit_is_refused_in_the_vendors_words() {
    let most = 8 * CONTEXT as usize;
    let openai = "This model's maximum context length is 2016 tokens. \
                  However, your messages resulted in 2049 tokens.";
    for api in APIS {
        let mut site = Site::of(api).await;
        site.read(api.saying("é".repeat(most))).await.unwrap();
        let reply = site.read(api.saying("é".repeat(most + 1))).await.unwrap_err();
        assert_eq!(
            reply.summary(),
            api.by_vendor("400 context_length_exceeded", "400 invalid_request_error")
        );
        assert_eq!(
            reply.error("message"),
            api.by_vendor(openai, "prompt is too long: 2049 tokens > 2016 maximum")
        );
    }
}
