use pooled_api::Config;
use pooled_protocol::event::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::problem::Code;
use serde_json::{Value, json};

use crate::client::data;
use crate::harness::*;
use crate::script::*;

/// Two choices: one that reasons and speaks, and one with a whole call and a cut one.
fn two_choices() -> Vec<Event> {
    vec![
        ACCEPTED,
        Event::Started,
        Event::Prefill { done: 9, total: 9 },
        piece(0, Piece::Reasoning("Hm".into())),
        text(0, "é\n\n"),
        text(0, "😀"),
        finished(0, Ending::Stop("x".into())),
        call(1, "f"),
        arguments(1, "{"),
        arguments(1, "}"),
        piece(1, Piece::CallEnd),
        call(1, "g"),
        finished(1, Ending::ContextFull),
        DONE,
    ]
}

fn usage() -> Value {
    json!({
        "prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14,
        "prompt_tokens_details": {"cached_tokens": 4},
        "completion_tokens_details": {"reasoning_tokens": 2},
    })
}

#[tokio::test]
async fn a_whole_reply() {
    let mut site = Site::new(Config::default()).await;
    let reply = site.answered(json!({"n": 2, "model": "gpt"}), &two_choices()).await.json();
    let id = reply["id"].as_str().unwrap();
    let call_id = reply["choices"][1]["message"]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(id.starts_with("chatcmpl-") && call_id.starts_with("call_"));
    let call =
        json!({"id": call_id, "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let first = json!({
        "role": "assistant", "content": "é\n\n😀", "refusal": null, "reasoning_content": "Hm",
    });
    let second =
        json!({"role": "assistant", "content": null, "refusal": null, "tool_calls": [call]});
    let expected = json!({
        "id": id, "object": "chat.completion", "created": reply["created"].as_u64().unwrap(),
        "model": "pooled/tiny", "usage": usage(),
        "choices": [
            {"index": 0, "message": first, "logprobs": null, "finish_reason": "stop"},
            {"index": 1, "message": second, "logprobs": null, "finish_reason": "length"},
        ],
    });
    assert_eq!(reply, expected);
}

#[tokio::test]
async fn a_stream() {
    let mut site = Site::new(Config::default()).await;
    let fields = json!({"n": 2, "stream": true, "stream_options": {"include_usage": true}});
    let reply = site.answered(fields, &two_choices()).await;
    let headers = ["content-type", "cache-control", "x-accel-buffering"].map(|h| reply.header(h));
    assert_eq!(headers, ["text/event-stream", "no-cache", "no"].map(Some));

    let chunks = data(&reply.body);
    let chunk = |choices: Value| {
        let (id, created) = (&chunks[0]["id"], &chunks[0]["created"]);
        json!({
            "id": id, "object": "chat.completion.chunk", "created": created, "model": "pooled/tiny",
            "choices": choices,
        })
    };
    let change = |index, delta: Value, finish: Option<&str>| {
        chunk(json!([{"index": index, "delta": delta, "logprobs": null, "finish_reason": finish}]))
    };
    let ids = [6, 9].map(|at| &chunks[at]["choices"][0]["delta"]["tool_calls"][0]["id"]);
    assert_ne!(ids[0], ids[1]);
    let start = |at: usize, name| {
        let function = json!({"name": name, "arguments": ""});
        json!({
            "tool_calls": [{"index": at, "id": ids[at], "type": "function", "function": function}],
        })
    };
    let more = |text| json!({"tool_calls": [{"index": 0, "function": {"arguments": text}}]});
    let mut last = chunk(json!([]));
    last["usage"] = usage();
    let expected = [
        change(0, json!({"role": "assistant", "content": ""}), None),
        change(0, json!({"reasoning_content": "Hm"}), None),
        change(0, json!({"content": "é\n\n"}), None),
        change(0, json!({"content": "😀"}), None),
        change(0, json!({}), Some("stop")),
        change(1, json!({"role": "assistant", "content": ""}), None),
        change(1, start(0, "f"), None),
        change(1, more("{"), None),
        change(1, more("}"), None),
        change(1, start(1, "g"), None),
        change(1, json!({}), Some("length")),
        last,
        json!("[DONE]"),
    ];
    assert_eq!(chunks, expected);
    assert!(!site.answered(json!({"stream": true}), &hello()).await.body.contains("usage"));
}

#[tokio::test]
async fn calls_finish_as_tool_calls_unless_the_tool_was_named() {
    let mut site = Site::new(Config::default()).await;
    let tool = json!({"type": "function", "function": {"name": "f"}});
    let events =
        [ACCEPTED, call(0, "f"), piece(0, Piece::CallEnd), finished(0, Ending::Calls), DONE];
    for (choice, reason) in [(json!("required"), "tool_calls"), (tool.clone(), "stop")] {
        let reply = site.answered(json!({"tools": [tool], "tool_choice": choice}), &events).await;
        assert_eq!(reply.json()["choices"][0]["finish_reason"], reason);
    }
}

#[tokio::test]
async fn logprobs_carry_bytes_and_finite_numbers() {
    let mut site = Site::new(Config::default()).await;
    let chosen = Logprob { bytes: b"a".into(), logprob: -0.5 };
    let top = vec![Logprob { bytes: vec![0xc3], logprob: f32::NEG_INFINITY }];
    let token = Piece::Text { text: "a".into(), logprobs: vec![TokenLogprobs { chosen, top }] };
    let events = [ACCEPTED, piece(0, token), finished(0, Ending::TokenLimit), DONE];
    let top = json!([{"token": "\u{fffd}", "logprob": -9999.0, "bytes": [0xc3]}]);
    let content = json!([{"token": "a", "logprob": -0.5, "bytes": [97], "top_logprobs": top}]);
    let whole = site.answered(json!({"top_logprobs": 1}), &events).await.json();
    let stream = site.answered(json!({"logprobs": true, "stream": true}), &events).await;
    for reply in [&whole, &data(&stream.body)[1]] {
        assert_eq!(reply["choices"][0]["logprobs"], json!({"content": content, "refusal": null}));
    }
}

#[tokio::test]
async fn unknown_usage_is_left_out() {
    let mut site = Site::new(Config::default()).await;
    let events = [ACCEPTED, finished(0, Ending::EndOfTurn), Event::Done(Usage::default())];
    let reply = site.answered(json!({}), &events).await.json();
    assert_eq!(
        (reply.get("usage"), &reply["choices"][0]["message"]["content"]),
        (None, &json!(""))
    );
}

#[tokio::test]
async fn a_refusal_is_a_status_and_a_later_failure_ends_the_stream() {
    let mut site = Site::new(Config::default()).await;
    let cases = [
        (Code::BadRequest, "400 "),
        (Code::ContextFull { tokens: 9, limit: 8 }, "400 context_length_exceeded"),
        (Code::QueueFull, "429 rate_limit_exceeded retry 5"),
        (Code::MemberLimit, "429 rate_limit_exceeded retry 5"),
        (Code::GpuLost, "500 server_error"),
        (Code::NotReady, "503 service_unavailable retry 5"),
        (Code::Stopped, "503 service_unavailable"),
    ];
    for (code, summary) in cases {
        let refused = site.answered(json!({"stream": true}), &[failed(code)]).await;
        assert_eq!(refused.summary(), summary);
        let midway = [ACCEPTED, text(0, "Hel"), failed(code)];
        assert_eq!(site.answered(json!({}), &midway).await.summary(), summary);
        let stream = site.answered(json!({"stream": true}), &midway).await;
        assert_eq!((stream.status, &data(&stream.body)[2..]), (200, &[refused.json()][..]));
    }
}

#[tokio::test]
async fn events_out_of_order_fail_the_request() {
    let mut site = Site::new(Config::default()).await;
    let cases = [
        vec![text(0, "unaccepted")],
        vec![ACCEPTED, text(1, "no such choice")],
        vec![ACCEPTED, arguments(0, "of no call")],
        vec![ACCEPTED, finished(0, Ending::EndOfTurn), text(0, "late")],
    ];
    for events in cases {
        assert_eq!(site.answered(json!({}), &events).await.summary(), "500 server_error");
        assert!(matches!(site.frame().await, ToHost::Cancel { .. }));
    }
    for events in [&[ACCEPTED, DONE][..], &[counted(9)]] {
        assert_eq!(site.answered(json!({}), events).await.summary(), "500 server_error");
    }
}
