//! Each limit, at its value and one past.

use pooled_api::Config;
use pooled_protocol::encode;
use pooled_protocol::frame::ToHost;
use pooled_protocol::request::{Message, Request};
use serde_json::{Value, json};

use crate::harness::*;

const MAX_BODY: usize = 4 << 20;

async fn site_of_any_context() -> Site {
    let mut site = Site::new(Config::default()).await;
    site.change(ready(None)).await;
    site
}

fn tools(tools: impl Iterator<Item = Value>) -> Value {
    json!({"tools": tools.map(|function| json!({"function": function})).collect::<Value>()})
}

/// Ends with the user.
fn turns(count: usize) -> Value {
    let turn = |n: usize| json!({"role": (["user", "assistant"][n % 2]), "content": "x"});
    json!({"messages": (0..count).rev().map(turn).collect::<Value>()})
}

/// `{"title":""}` has 12 characters.
fn schema_of(characters: usize) -> Value {
    let parameters = json!({"title": "é".repeat(characters - 12)});
    tools([json!({"name": "f", "parameters": parameters})].into_iter())
}

#[tokio::test]
async fn counts() {
    type Make = fn(usize) -> Value;
    let cases: [(usize, Make); 7] = [
        (1_500_000, |n| saying("é".repeat(n))),
        (1_000, turns),
        (4, |n| json!({"stop": vec!["x"; n]})),
        (64, |n| json!({"stop": "😀".repeat(n)})),
        (1_024, |n| tools((0..n).map(|n| json!({"name": n.to_string()})))),
        (128, |n| tools([json!({"name": "f".repeat(n)})].into_iter())),
        (32_000, schema_of),
    ];
    let mut site = site_of_any_context().await;
    for (limit, make) in cases {
        site.read(make(limit)).await.unwrap();
        let reply = site.read(make(limit + 1)).await.err().unwrap();
        assert!(reply.status == 400 && reply.body.contains(&limit.to_string()), "{reply:?}");
    }
    let merging = vec![json!({"role": "user", "content": "x"}); 2_000];
    assert_eq!(site.read(json!({"messages": merging})).await.unwrap().messages.len(), 1);
}

#[tokio::test]
async fn the_frame() {
    let mut site = site_of_any_context().await;
    let mut text = "😀".repeat(900_000);
    let request = Box::new(Request::new(vec![Message::User(text.clone())]));
    let bytes = encode(&ToHost::Ask { id: 1, client: "API client".into(), request }).len();
    text += &"x".repeat(3_670_016 - bytes);
    site.read(saying(&*text)).await.unwrap();
    assert_eq!(
        site.read(saying(text + "x")).await.err().unwrap().summary(),
        "413 request_too_large"
    );
}

#[tokio::test]
async fn the_body_declared_or_chunked() {
    let mut site = Site::new(Config::default()).await;
    let mut bytes = body(json!({})).into_bytes();
    bytes.resize(MAX_BODY, b' ');
    site.read_raw(CHAT, &[], &bytes).await.unwrap();
    bytes.push(b' ');
    assert_eq!(
        site.read_raw(CHAT, &[], &bytes).await.unwrap_err().summary(),
        "413 request_too_large"
    );

    let head = format!("{CHAT} HTTP/1.1\r\nHost: localhost\r\n");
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

#[tokio::test]
async fn text_that_cannot_fit_is_refused_in_the_vendors_words() {
    let mut site = Site::new(Config::default()).await;
    let most = 8 * CONTEXT as usize;
    site.read(saying("é".repeat(most))).await.unwrap();
    let too_long = body(saying("é".repeat(most + 1)));

    let openai = site.read_raw(CHAT, &[], too_long.as_bytes()).await.unwrap_err();
    assert_eq!(openai.summary(), "400 context_length_exceeded");
    let words = "This model's maximum context length is 2016 tokens. \
                 However, your messages resulted in 2049 tokens.";
    assert_eq!(openai.error("message"), words);
    let anthropic = site.read_raw(CHAT, &["x-api-key: k"], too_long.as_bytes()).await.unwrap_err();
    assert_eq!(anthropic.error("message"), "prompt is too long: 2049 tokens > 2016 maximum");
}
