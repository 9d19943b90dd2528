//! A room that the binary hosts, asked through its bridge.

use pooled_protocol::limits::MIN_ANSWER_TOKENS;
use pooled_tests::models::{letters, tiny};
use pooled_tests::{Api, Home, Pooled, assert_mentions, eventually, question};
use serde_json::json;

async fn tiny_room(home: &Home, ctx: &str) -> (Pooled, Api) {
    let model = home.write("tiny.gguf", tiny());
    let pooled = home.up("native", &["--model", &model, "--executor", "cpu", "--ctx", ctx]).await;
    let api = pooled.api().when_reachable().await;
    (pooled, api)
}

#[tokio::test]
async fn smollm2_answers() {
    let home = Home::with_smollm2();
    let pooled = home.up("native", &["--model", "smollm2-135m"]).await;
    let api = pooled.api().when_reachable().await;
    let france = question("What is the capital of France?", 7);
    assert_eq!(api.text(&france).await, "The capital of France is Paris.");
}

#[tokio::test]
async fn a_prompt_must_leave_32_tokens_free() {
    let home = Home::offline();
    let (_pooled, api) = tiny_room(&home, "2048").await;
    let around = api.answer(&letters("x", 1)).await["usage"]["prompt_tokens"].as_u64().unwrap() - 1;
    let longest = "x".repeat(2048 - MIN_ANSWER_TOKENS as usize - around as usize);

    let answer = api.answer(&letters(&longest, 1000)).await;
    assert_eq!(answer["usage"]["prompt_tokens"], 2016);
    assert_eq!(answer["usage"]["completion_tokens"], 32);
    assert_eq!(answer["choices"][0]["finish_reason"], "length");

    for stream in [false, true] {
        let mut too_long = letters(&format!("{longest}x"), 1);
        too_long["stream"] = json!(stream);
        let error = api.refusal(&too_long).await;
        assert_eq!(error["code"], "context_length_exceeded");
        assert_mentions(error["message"].as_str().unwrap(), &["2017"]);
    }
}

#[tokio::test]
async fn the_next_question_reuses_the_prompt_before() {
    let home = Home::offline();
    let (_pooled, api) = tiny_room(&home, "2048").await;
    let shared = "x".repeat(500);
    let mut cached = Vec::new();
    for prompt in [format!("{shared}1"), format!("{shared}2")] {
        let answer = api.answer(&letters(&prompt, 1)).await;
        cached.extend(answer["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64());
    }
    // `<|im_start|>`, `user` and a line break come first.
    assert_eq!(cached, [0, 503]);
}

#[tokio::test]
async fn a_closed_connection_stops_its_generation() {
    let home = Home::offline();
    let (_pooled, api) = tiny_room(&home, "262144").await;
    // Left to run, this outlasts the patience of the next request, which would wait for it.
    let mut endless = letters("x", 65_536);
    endless["n"] = json!(4);
    for stream in [false, true] {
        endless["stream"] = json!(stream);
        let is_busy = async || (api.get("/health").await["queue"] == 1).then_some(());
        let overflow = async {
            eventually("the request to run", is_busy).await;
            api.refusal(&letters(&"x".repeat(262_144), 1)).await
        };
        tokio::select! {
            _ = async { api.post(&endless).await.bytes().await } => panic!("the answer has ended"),
            error = overflow => assert_eq!(error["code"], "context_length_exceeded"),
        }
        assert_eq!(api.text(&letters("y", 3)).await, "aaa");
    }
}

#[tokio::test]
async fn host_relay_and_bridge_run_apart_and_part_in_order() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let hosting = ["host", "--relay", relay.url("page"), "--model", &model, "--ctx", "5000"];
    let host = home.start(&[&hosting[..], &["--open-door"]].concat()).await;
    let mut bridge = home.serve(host.url("invite")).await;
    let api = bridge.api().when_reachable().await;
    let listed = &api.get("/v1/models").await["data"][0];
    assert_eq!((&listed["id"], &listed["max_model_len"]), (&json!("pooled/tiny"), &json!(5120)));
    assert_eq!(api.text(&letters("Hello", 2)).await, "aa");

    assert_eq!(host.signal("INT").await, Some(0));
    assert_eq!(bridge.event("problem").await["code"], "room_over");
    assert_eq!(api.post(&letters("Hello", 2)).await.status(), 503);
    assert_eq!(bridge.signal("INT").await, Some(0));
}

#[tokio::test]
async fn a_strange_bridge_waits_in_the_lobby_and_is_told_nothing() {
    let home = Home::offline();
    let (mut room, _) = tiny_room(&home, "2048").await;
    let mut bridge = home.serve(room.url("invite")).await;
    assert_eq!(bridge.event("lobby").await["digits"], room.event("lobby").await["digits"]);
    assert_eq!(bridge.api().get("/v1/models").await["data"], json!([]));
    assert_eq!(bridge.api().post(&letters("Hello", 1)).await.status(), 503);
}
