use pooled_api::Config;
use pooled_protocol::event::{Ending, Event};
use pooled_protocol::problem::Code;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::apis::Api::Messages;
use crate::client::{kinds, typed};
use crate::harness::*;
use crate::script::*;

fn usage(input: u32, cached: u32, output: u32, thinking: u32) -> Value {
    json!({
        "input_tokens": input, "cache_read_input_tokens": cached, "cache_creation_input_tokens": 0,
        "output_tokens": output, "output_tokens_details": {"thinking_tokens": thinking},
    })
}

fn tool_use(id: &Value, input: Value) -> Value {
    assert!(id.as_str().unwrap().starts_with("toolu_"));
    json!({"type": "tool_use", "id": id, "name": "f", "input": input, "caller": {"type": "direct"}})
}

#[tokio::test]
async fn a_whole_reply_which_reads_back_as_it_was_written() {
    let mut site = Site::of(Messages).await;
    let reply = site.answered(json!({}), &answer(every_kind(), Ending::Calls)).await.json();
    assert!(reply["id"].as_str().unwrap().starts_with("msg_"));
    let call_id = &reply["content"][2]["id"];
    let content = json!([
        {"type": "thinking", "thinking": "Hm?", "signature": SIGNATURE},
        {"type": "text", "text": "é\n\n😀"},
        tool_use(call_id, json!({"a": 1})),
    ]);
    let expected = json!({
        "id": reply["id"], "type": "message", "role": "assistant", "model": "pooled/tiny",
        "content": content, "stop_reason": "tool_use", "stop_sequence": null,
        "usage": usage(5, 4, 5, 2),
    });
    assert_eq!(reply, expected);

    let replayed =
        site.read(json!({"messages": [reply, {"role": "user", "content": "So?"}]})).await;
    let call = [call_id.as_str().unwrap(), "f", "{\"a\":1}"];
    assert_eq!(replayed.unwrap().messages[0], assistant(Some("Hm?"), "é\n\n😀", &[call]));
}

#[tokio::test]
async fn a_stream() {
    let mut site = Site::of(Messages).await;
    let events = typed(
        &site.answered(json!({"stream": true}), &answer(every_kind(), Ending::Calls)).await.body,
    );
    let message = json!({
        "id": events[0]["message"]["id"], "type": "message", "role": "assistant",
        "model": "pooled/tiny",
        "content": [], "stop_reason": null, "stop_sequence": null, "usage": usage(9, 0, 0, 0),
    });
    let start = |index, block| {
        json!({
            "type": "content_block_start", "index": index, "content_block": block,
        })
    };
    let delta = |index, kind, key: &str, text| {
        json!({
            "type": "content_block_delta", "index": index, "delta": {"type": kind, key: text},
        })
    };
    let stop = |index| json!({"type": "content_block_stop", "index": index});
    let ending = json!({"stop_reason": "tool_use", "stop_sequence": null});
    let expected = [
        json!({"type": "message_start", "message": message}),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        delta(0, "thinking_delta", "thinking", "Hm"),
        delta(0, "thinking_delta", "thinking", "?"),
        delta(0, "signature_delta", "signature", SIGNATURE),
        stop(0),
        start(1, json!({"type": "text", "text": ""})),
        delta(1, "text_delta", "text", "é\n\n"),
        delta(1, "text_delta", "text", "😀"),
        stop(1),
        start(2, tool_use(&events[10]["content_block"]["id"], json!({}))),
        delta(2, "input_json_delta", "partial_json", "{\"a\": "),
        delta(2, "input_json_delta", "partial_json", "1}"),
        stop(2),
        json!({"type": "message_delta", "delta": ending, "usage": usage(5, 4, 5, 2)}),
        json!({"type": "message_stop"}),
    ];
    assert_eq!(events, expected);
}

#[tokio::test]
async fn omitted_thinking_leaves_only_its_signature() {
    let mut site = Site::of(Messages).await;
    let events = answer(every_kind(), Ending::Calls);
    let fields =
        |stream| json!({"stream": stream, "thinking": {"type": "adaptive", "display": "omitted"}});
    let whole = site.answered(fields(false), &events).await.json();
    assert_eq!(
        whole["content"][0],
        json!({"type": "thinking", "thinking": "", "signature": SIGNATURE})
    );
    let stream = typed(&site.answered(fields(true), &events).await.body);
    assert_eq!(stream[2]["delta"], json!({"type": "signature_delta", "signature": SIGNATURE}));
}

#[tokio::test]
async fn every_ending_has_its_reason() {
    let mut site = Site::of(Messages).await;
    let cases = [
        (Ending::EndOfTurn, "end_turn", None),
        (Ending::Stop("END".into()), "stop_sequence", Some("END")),
        (Ending::TokenLimit, "max_tokens", None),
        (Ending::ContextFull, "model_context_window_exceeded", None),
    ];
    for (ending, reason, sequence) in cases {
        let events = answer([], ending);
        let whole = site.answered(json!({}), &events).await.json();
        let stream = typed(&site.answered(json!({"stream": true}), &events).await.body);
        assert_eq!(whole["content"], json!([]));
        for stop in [&whole, &stream[1]["delta"]] {
            assert_eq!(
                (&stop["stop_reason"], &stop["stop_sequence"]),
                (&json!(reason), &json!(sequence))
            );
        }
    }
}

#[tokio::test]
async fn a_cut_call_is_left_out_of_a_whole_reply_and_closed_in_a_stream() {
    let mut site = Site::of(Messages).await;
    let exact = r#"{"n": 123456789012345678901234567890.10}"#;
    let pieces = [call(0, "f"), arguments(0, exact), CALL_END, call(0, "g"), arguments(0, "{\"a")];
    let events = answer(pieces, Ending::TokenLimit);
    let whole = site.answered(json!({}), &events).await;
    assert!(whole.body.contains(exact) && whole.json()["content"][1].is_null(), "{whole:?}");
    let stream = typed(&site.answered(json!({"stream": true}), &events).await.body);
    let block = ["content_block_start", "content_block_delta", "content_block_stop"];
    assert_eq!(kinds(&stream[1..7]), [block, block].concat());

    let broken = answer([call(0, "f"), arguments(0, "{"), CALL_END], Ending::Calls);
    assert_eq!(site.answered(json!({}), &broken).await.summary(), "500 api_error");
}

#[tokio::test]
async fn a_refusal_is_a_status_and_a_later_failure_an_error_event() {
    let mut site = Site::of(Messages).await;
    let cases = [
        (Code::ContextFull { tokens: 9, limit: 8 }, "400 invalid_request_error"),
        (Code::QueueFull, "529 overloaded_error retry 5"),
        (Code::GpuLost, "500 api_error"),
        (Code::NotReady, "529 overloaded_error retry 5"),
        (Code::Stopped, "529 overloaded_error"),
    ];
    for (code, summary) in cases {
        let refused = site.answered(json!({"stream": true}), &[failed(code)]).await;
        assert_eq!(refused.summary(), summary);
        let stream =
            site.answered(json!({"stream": true}), &[ACCEPTED, text(0, "Hel"), failed(code)]).await;
        let id = stream.header("request-id");
        let error = json!({"type": "error", "error": refused.json()["error"], "request_id": id});
        assert_eq!(typed(&stream.body)[3..], [error]);
    }
}

#[tokio::test(start_paused = true)]
async fn silence_is_filled_with_pings_after_the_start() {
    let mut site = Site::in_memory(Config::default()).await.speaking(Messages);
    let (_first, first) = site.begin(json!({})).await;
    let (mut client, id) =
        site.enqueue(json!({"stream": true, "thinking": {"display": "omitted"}})).await;
    site.tell(id, [counted(7)]);
    let start = Instant::now();
    client.head().await;
    let opening = typed(&client.chunk().await);
    assert_eq!((kinds(&opening), start.elapsed().as_secs()), (vec!["message_start", "ping"], 10));
    assert_eq!(opening[0]["message"]["usage"]["input_tokens"], 7);

    site.tell(first, hello());
    site.asked().await;
    site.tell(id, [ACCEPTED, Event::Started, thought("Hm")]);
    client.chunk().await;
    wait(9).await;
    site.tell(id, [thought("unseen")]);
    assert_eq!(
        (typed(&client.chunk().await), start.elapsed().as_secs()),
        (vec![json!({"type": "ping"})], 20)
    );
}
