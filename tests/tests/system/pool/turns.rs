//! What happens between and during turns on one device happens on a ring too.

use pooled_engine::WeightType;
use pooled_engine::fixtures::{Arch, gguf};
use pooled_tests::models::{scrawl, tiny};
use pooled_tests::{Api, Home, Lender};
use serde_json::{Value, json};

use super::{Ring, alone};

/// Left to run, it outlasts a test's patience.
fn endless() -> Value {
    let mut request = scrawl("Go on.", 60_000);
    request["n"] = json!(4);
    request
}

/// An answer with its logprobs, which any fault in a cache would move, and the tokens found cached.
async fn ask(api: &Api, prompt: &str) -> (Value, u64) {
    let mut request = scrawl(prompt, 12);
    request["logprobs"] = json!(true);
    let mut answer = api.answer(&request).await;
    let cached = answer["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap();
    (answer["choices"].take(), cached)
}

async fn take_turns(api: &Api) -> Vec<(Value, u64)> {
    let mut answers = Vec::new();
    for word in ["one ", "two ", "one ", "two "] {
        answers.push(ask(api, &word.repeat(80)).await);
    }
    answers
}

#[tokio::test]
async fn every_device_keeps_its_part_of_a_cached_prompt() {
    for arch in [Arch::Qwen3, Arch::Qwen35] {
        let home = Home::offline();
        let model = home.write("tiny.gguf", gguf(arch, WeightType::Q8_0, 1));
        let args = ["--model", &model, "--ctx", "2048", "--wire", "f32"];
        let split = take_turns(&Ring::of(3, &home, &args).await.api).await;
        assert!(split[2..].iter().all(|&(_, cached)| cached > 200), "{split:?}");
        assert_eq!(split, take_turns(&alone(&home, &args).await.1).await);
    }
}

#[tokio::test]
async fn a_cancelled_turn_leaves_the_ring_fit_for_the_next() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    let args = ["--model", &model, "--ctx", "65536", "--wire", "f32"];
    let next = "xxxxxxxx and then?";
    let right = ask(&alone(&home, &args).await.1, next).await.0;

    let ring = Ring::of(3, &home, &args).await;
    drop(ring.api.stream(&scrawl(&"x".repeat(65_000), 1)).await);
    assert_eq!(ask(&ring.api, next).await.0, right, "after a prompt that was being read");
    drop(ring.api.stream(&endless()).await.past(5).await);
    assert_eq!(ask(&ring.api, next).await.0, right, "after an answer");
}

#[tokio::test]
async fn a_late_joiner_is_used_from_the_next_turn() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    let args = ["--model", &model, "--ctx", "65536", "--wire", "f32"];
    let mut ring = Ring::of(2, &home, &args).await;
    let (question, first_deal) = (scrawl("Hello", 20), ring.host.event("deal").await);
    let before = ring.api.text(&question).await;

    let running = ring.api.stream(&endless()).await.past(5).await;
    let mut late = Lender::join(ring.host.url("invite"), "Late", &[]).await;
    late.when("spare").await;
    let running = running.past(500).await;
    let pool = ring.api.when_dealt_to(2).await;
    assert_eq!(pool["devices"][1]["layers"], first_deal["devices"][1]["layers"]);
    assert_eq!(pool["devices"][2]["state"], "spare");

    drop(running);
    late.when("running").await;
    assert_eq!(ring.api.text(&question).await, before);
}
