use pooled_api::Config;
use pooled_protocol::event::{Ending, Event, Logprob, Piece, TokenLogprobs};
use pooled_protocol::problem::Code;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::apis::Api::Responses;
use crate::client::{kinds, typed};
use crate::harness::*;
use crate::script::*;

fn id(item: &Value, key: &str, prefix: &str) -> String {
    Some(item[key].as_str().unwrap()).filter(|id| id.starts_with(prefix)).unwrap().into()
}

fn output_text(text: &str) -> Value {
    json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []})
}

fn reasoning_text(text: &str) -> Value {
    json!({"type": "reasoning_text", "text": text})
}

/// The items of [`every_kind`], with the ids of `output`.
fn every_item(output: &Value) -> [Value; 3] {
    [
        json!({
            "type": "reasoning", "id": id(&output[0], "id", "rs_"), "summary": [],
            "content": [reasoning_text("Hm?")],
        }),
        json!({
            "type": "message", "id": id(&output[1], "id", "msg_"), "role": "assistant",
            "status": "completed", "content": [output_text("é\n\n😀")],
        }),
        json!({
            "type": "function_call", "id": id(&output[2], "id", "fc_"), "name": "f",
            "status": "completed",
            "call_id": id(&output[2], "call_id", "call_"), "arguments": "{\"a\": 1}",
        }),
    ]
}

fn with(object: &Value, changes: Value) -> Value {
    let fields = [object.clone(), changes].map(|value| value.as_object().unwrap().clone());
    fields.into_iter().flatten().collect()
}

/// A stream's events, which must be numbered from 0.
fn numbered(stream: &str) -> Vec<Value> {
    let mut events = typed(stream);
    for (number, event) in events.iter_mut().enumerate() {
        assert_eq!(event.as_object_mut().unwrap().remove("sequence_number").unwrap(), number);
    }
    events
}

async fn streamed(site: &mut Site, fields: Value, events: &[Event]) -> Vec<Value> {
    numbered(&site.answered(with(&fields, json!({"stream": true})), events).await.body)
}

#[tokio::test]
async fn a_whole_reply() {
    let mut site = Site::of(Responses).await;
    let settings = json!({
        "instructions": "Be brief.", "tools": [{"type": "function", "name": "f"}], "top_p": 0.9,
    });
    let reply = site.answered(settings.clone(), &answer(every_kind(), Ending::Calls)).await.json();
    let expected = json!({
        "id": id(&reply, "id", "resp_"), "object": "response",
        "created_at": reply["created_at"].as_u64().unwrap(),
        "status": "completed", "model": "pooled/tiny", "output": every_item(&reply["output"]),
        "error": null, "incomplete_details": null,
        "usage": {
            "input_tokens": 9, "output_tokens": 5, "total_tokens": 14,
            "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 2},
        },
        "tool_choice": "auto", "parallel_tool_calls": true, "temperature": null, "metadata": {},
        "max_output_tokens": null, "max_tool_calls": null, "previous_response_id": null,
        "reasoning": null,
        "text": {"format": {"type": "text"}}, "top_logprobs": 0, "store": true,
    });
    assert_eq!(reply, with(&expected, settings));
}

#[tokio::test]
async fn a_stream() {
    let mut site = Site::of(Responses).await;
    let events = streamed(&mut site, json!({}), &answer(every_kind(), Ending::Calls)).await;
    let last = &events.last().unwrap()["response"];
    let items = every_item(&last["output"]);
    assert_eq!((&last["output"], &last["usage"]["total_tokens"]), (&json!(items), &json!(14)));
    let first = with(last, json!({"status": "in_progress", "output": [], "usage": null}));

    let event =
        |kind: &str, fields: Value| with(&fields, json!({"type": format!("response.{kind}")}));
    let outer = |kind, at: usize, changes| {
        event(kind, json!({"output_index": at, "item": with(&items[at], changes)}))
    };
    let inner = |kind, at: usize, fields| {
        with(&event(kind, fields), json!({"output_index": at, "item_id": items[at]["id"]}))
    };
    let part = |kind, at, fields| with(&inner(kind, at, fields), json!({"content_index": 0}));
    let expected = [
        event("created", json!({"response": first})),
        event("in_progress", json!({"response": first})),
        outer("output_item.added", 0, json!({"content": []})),
        part("content_part.added", 0, json!({"part": reasoning_text("")})),
        part("reasoning_text.delta", 0, json!({"delta": "Hm"})),
        part("reasoning_text.delta", 0, json!({"delta": "?"})),
        part("reasoning_text.done", 0, json!({"text": "Hm?"})),
        part("content_part.done", 0, json!({"part": reasoning_text("Hm?")})),
        outer("output_item.done", 0, json!({})),
        outer("output_item.added", 1, json!({"content": [], "status": "in_progress"})),
        part("content_part.added", 1, json!({"part": output_text("")})),
        part("output_text.delta", 1, json!({"delta": "é\n\n", "logprobs": []})),
        part("output_text.delta", 1, json!({"delta": "😀", "logprobs": []})),
        part("output_text.done", 1, json!({"text": "é\n\n😀", "logprobs": []})),
        part("content_part.done", 1, json!({"part": output_text("é\n\n😀")})),
        outer("output_item.done", 1, json!({})),
        outer("output_item.added", 2, json!({"arguments": "", "status": "in_progress"})),
        inner("function_call_arguments.delta", 2, json!({"delta": "{\"a\": "})),
        inner("function_call_arguments.delta", 2, json!({"delta": "1}"})),
        inner("function_call_arguments.done", 2, json!({"name": "f", "arguments": "{\"a\": 1}"})),
        outer("output_item.done", 2, json!({})),
        event("completed", json!({"response": last})),
    ];
    assert_eq!(events, expected);
}

#[tokio::test]
async fn custom_and_namespaced_calls_read_back_as_they_were_written() {
    let mut site = Site::of(Responses).await;
    let members = json!([{"type": "custom", "name": "patch"}, {"type": "function", "name": "b.c"}]);
    let tools = json!([{"type": "namespace", "name": "n.s", "tools": members}, {"name": "x.y"}]);
    let calls = [("n.s.patch", "*** \"raw\"\n"), ("n.s.b.c", "{}"), ("x.y", "{}")];
    let pieces = calls.map(|(name, input)| [call(0, name), arguments(0, input), CALL_END]).concat();
    let events = streamed(&mut site, json!({"tools": tools}), &answer(pieces, Ending::Calls)).await;
    let output = events.last().unwrap()["response"]["output"].as_array().unwrap();
    let custom = json!({
        "type": "custom_tool_call", "id": id(&output[0], "id", "ctc_"),
        "call_id": output[0]["call_id"],
        "namespace": "n.s", "name": "patch", "input": calls[0].1, "status": "completed",
    });
    assert_eq!(output[0], custom);
    let names =
        Value::from_iter(output[1..].iter().map(|item| json!([item["namespace"], item["name"]])));
    assert_eq!(names, json!([["n.s", "b.c"], [null, "x.y"]]));
    assert_eq!(
        kinds(&events[3..5]),
        ["response.custom_tool_call_input.delta", "response.custom_tool_call_input.done"]
    );
    assert!(events[3]["delta"] == calls[0].1 && events[4]["input"] == calls[0].1);

    let history = [&output[..], &[json!("So?")]].concat();
    let replayed = site.read(json!({"input": history})).await.unwrap();
    let ids = [0, 1, 2].map(|at| output[at]["call_id"].as_str().unwrap());
    let input = json!({"input": calls[0].1}).to_string();
    let past = [[ids[0], "n.s.patch", &input], [ids[1], "n.s.b.c", "{}"], [ids[2], "x.y", "{}"]];
    assert_eq!(replayed.messages[0], assistant(None, "", &past));
}

#[tokio::test]
async fn blank_text_makes_no_item_and_leading_space_is_kept() {
    let mut site = Site::of(Responses).await;
    let pieces = [
        text(0, " "),
        text(0, "\n"),
        call(0, "f"),
        CALL_END,
        text(0, "\n"),
        text(0, " "),
        text(0, "So"),
    ];
    let events = streamed(&mut site, json!({}), &answer(pieces, Ending::Calls)).await;
    let done = events.iter().filter(|event| event["type"] == "response.output_item.done");
    let (indexes, items): (Vec<_>, Vec<_>) =
        done.map(|event| (&event["output_index"], &event["item"])).unzip();
    assert_eq!(
        (json!(indexes), &json!(items)),
        (json!([0, 1]), &events.last().unwrap()["response"]["output"])
    );
    assert_eq!(
        Vec::from_iter(events.iter().filter_map(|event| event["delta"].as_str())),
        ["\n So"]
    );
}

#[tokio::test]
async fn what_is_included_on_request() {
    let mut site = Site::of(Responses).await;
    let chosen = Logprob { bytes: b"a".into(), logprob: -0.5 };
    let token =
        Piece::Text { text: "a".into(), logprobs: vec![TokenLogprobs { chosen, top: Vec::new() }] };
    let pieces = [thought("Hm?"), piece(0, token.clone()), piece(0, token)];
    let fields =
        json!({"include": ["reasoning.encrypted_content", "message.output_text.logprobs"]});
    let events = streamed(&mut site, fields, &answer(pieces, Ending::EndOfTurn)).await;
    let entry = json!({"token": "a", "logprob": -0.5, "bytes": [97], "top_logprobs": []});
    let both = json!([entry, entry]);
    let logprobs =
        Value::from_iter(events.iter().filter_map(|event| event.get("logprobs").cloned()));
    assert_eq!(logprobs, json!([[entry], [entry], both]));
    let output = &events.last().unwrap()["response"]["output"];
    assert!(
        output[0]["encrypted_content"] == SIGNATURE && output[1]["content"][0]["logprobs"] == both
    );
}

#[tokio::test]
async fn a_limit_leaves_the_response_and_its_last_item_incomplete() {
    let mut site = Site::of(Responses).await;
    let cut_call = vec![text(0, "So"), call(0, "f"), arguments(0, "{\"a")];
    let cases = [
        (cut_call, Ending::TokenLimit, json!(["completed", "incomplete"])),
        (vec![text(0, "So")], Ending::ContextFull, json!(["incomplete"])),
    ];
    for (pieces, ending, statuses) in cases {
        let events = streamed(&mut site, json!({}), &answer(pieces.clone(), ending.clone())).await;
        let (tail, whole) =
            (&events[events.len() - 2..], site.answered(json!({}), &answer(pieces, ending)).await);
        assert_eq!(kinds(tail), ["response.output_item.done", "response.incomplete"]);
        for response in [&tail[1]["response"], &whole.json()] {
            assert_eq!(response["status"], "incomplete");
            assert_eq!(response["incomplete_details"], json!({"reason": "max_output_tokens"}));
            let items = response["output"].as_array().unwrap();
            assert_eq!(Value::from_iter(items.iter().map(|item| item["status"].clone())), statuses);
        }
    }
}

#[tokio::test]
async fn a_failure_closes_the_open_item_and_fails_the_response() {
    let mut site = Site::of(Responses).await;
    let cases = [
        (Code::BadRequest, "invalid_prompt"),
        (Code::QueueFull, "rate_limit_exceeded"),
        (Code::GpuLost, "server_error"),
        (Code::Stopped, "service_unavailable"),
    ];
    for (code, name) in cases {
        let events =
            streamed(&mut site, json!({}), &[ACCEPTED, text(0, "Hel"), failed(code)]).await;
        assert_eq!(kinds(&events[7..]), ["response.output_item.done", "response.failed"]);
        let response = &events[8]["response"];
        assert_eq!(response["error"], json!({"code": name, "message": "The room's words."}));
        assert!(response["status"] == "failed" && response["output"][0]["status"] == "incomplete");
    }
}

#[tokio::test(start_paused = true)]
async fn the_keep_alive_is_an_event_with_the_output_so_far() {
    let mut site = Site::in_memory(Config::default()).await.speaking(Responses);
    let (mut client, id) = site.begin(json!({"stream": true})).await;
    let script = answer(every_kind(), Ending::Calls);
    site.tell(id, script[..6].to_vec());
    let start = Instant::now();
    let mut stream = client.head().await.body;
    while start.elapsed().is_zero() {
        stream += &client.chunk().await;
    }
    assert_eq!(start.elapsed().as_secs(), 10);
    let alive = numbered(&stream).pop().unwrap();

    site.tell(id, script[6..].to_vec());
    let last = numbered(&(stream + &client.rest().await)).pop().unwrap();
    let [reasoning, message, _] = every_item(&last["response"]["output"]);
    let so_far =
        with(&message, json!({"status": "in_progress", "content": [output_text("é\n\n")]}));
    assert_eq!(alive["type"], "response.in_progress");
    assert_eq!(alive["response"]["output"], json!([reasoning, so_far]));
}
