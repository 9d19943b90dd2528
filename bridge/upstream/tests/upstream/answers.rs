use pooled_protocol::event::{Event, Piece};
use pooled_protocol::request::{Format, Message, Reasoning, Request, Sampling};
use pooled_tests::{Flavour, Reply, assert_mentions, eventually};
use serde_json::json;

use crate::harness::*;

fn thinking(thoughts: &[&str], words: &[&str]) -> Reply {
    let thoughts = thoughts.iter().map(|it| json!({"thought": it}));
    Reply::Deltas(thoughts.chain(words.iter().map(|it| json!({"content": it}))).collect(), "stop")
}

#[tokio::test]
async fn choices_run_in_turn_and_usage_leaves_the_hidden_prefix_out() {
    for flavour in KNOWN {
        let rig = Rig::new(flavour).await;
        let sampling = Sampling { seed: Some(7), ..Sampling::default() };
        let request =
            Request { choices: 2, sampling, hidden_prefix: Some("Hush.".into()), ..hello() };
        let replies = [thinking(&["Hm"], &["世界", " é"]), Reply::saying(&["Hi"], "length")];
        let heard = rig.ask(&request, replies).await;
        assert_eq!(heard.told(), "(Hm)世界 é|Hi|TokenLimit");
        assert!(matches!(heard.0[heard.0.len() - 2], Event::Finished { choice: 1, .. }));
        let usage = heard.usage();
        assert_eq!((usage.prompt, usage.cached, usage.generated), (Some(3), Some(0), Some(4)));
        let seeds: Vec<_> = rig.mock.take_bodies().iter().map(|it| it["seed"].as_u64()).collect();
        assert_eq!(seeds, [Some(7), Some(8)]);
    }
}

#[tokio::test]
async fn a_stop_string_is_met_across_deltas_in_the_text_alone_and_is_named() {
    let request = Request { stops: vec!["ance is".into(), "é!".into()], ..hello() };
    for flavour in KNOWN {
        let rig = Rig::new(flavour).await;
        let words = ["an", "d Fr", "ance", " is", " Paris"];
        let heard = rig.ask(&request, [thinking(&["France is"], &words)]).await;
        assert_eq!(heard.told(), r#"(France is)and Fr|Stop("ance is")"#);
        assert_eq!((heard.usage().prompt, heard.usage().generated), (Some(3), Some(5)));
        assert_eq!(rig.ask(&request, [thinking(&[], &["café"])]).await.told(), "café|");
        assert!(rig.mock.take_bodies()[0]["stop"].is_null());
    }
    let rig = Rig::new(Flavour::Plain).await;
    assert_eq!(rig.body(&request).await["stop"], json!(request.stops));
    assert_mentions(&rig.warnings(&request).await, &["stop string"]);
}

#[tokio::test]
async fn logprobs_come_with_their_text() {
    let delta = |text: &str| {
        let token = json!({"token": text, "logprob": -0.5, "top_logprobs": [{"token": "x", "logprob": null}]});
        json!({"content": text, "logprobs": {"content": [token]}})
    };
    let rig = Rig::new(Flavour::Llama).await;
    for top in [0, 1] {
        let request = Request { logprobs: Some(top), stops: vec!["bc!".into()], ..hello() };
        let reply = Reply::Deltas(["a", "b", "c", "db", "c!"].map(delta).into(), "stop");
        let mut texts = Vec::new();
        for event in rig.ask(&request, [reply]).await.0 {
            let Event::Piece { piece: Piece::Text { text, logprobs }, .. } = event else {
                continue;
            };
            assert!(
                logprobs
                    .iter()
                    .all(|it| it.top.len() == usize::from(top) && it.chosen.logprob == -0.5)
            );
            let tokens = logprobs.into_iter().map(|it| String::from_utf8(it.chosen.bytes).unwrap());
            texts.push(format!("{text}:{}", Vec::from_iter(tokens).join(",")));
        }
        assert_eq!(texts, ["a:a", "bcd:b,c", ":db"]);
    }
    let with_tools = Request { logprobs: Some(1), tools: vec![lamp()], ..hello() };
    assert_mentions(&rig.warnings(&with_tools).await, &["logprobs"]);
}

#[tokio::test]
async fn a_limit_is_told_from_a_full_context_and_can_spare_reasoning() {
    let rig = Rig::new(Flavour::Sglang).await;
    let long = Request::new(vec![Message::User("word ".repeat(4_000))]);
    assert_eq!(rig.ask(&long, [Reply::saying(&["a"], "length")]).await.told(), "a|ContextFull");
    assert_eq!(rig.mock.take_bodies()[0]["max_tokens"], 95);

    let reasoning = Some(Reasoning::default());
    let extra = Request { reasoning, reasoning_is_extra: true, max_tokens: 2, ..hello() };
    let heard = rig.ask(&extra, [thinking(&["1", "2", "3"], &["a", "b", "c"])]).await;
    assert_eq!((&*heard.told(), heard.usage().generated), ("(1)(2)(3)ab|TokenLimit", Some(5)));
    assert_eq!(rig.mock.take_bodies()[0]["max_tokens"], 4_093);

    let heard =
        rig.ask(&Request { max_tokens: 0, ..hello() }, [Reply::saying(&["a"], "length")]).await;
    assert_eq!((&*heard.told(), heard.usage().generated), ("|TokenLimit", Some(0)));
}

#[tokio::test]
async fn an_answer_that_breaks_off_or_ignores_its_format_is_no_finished_one() {
    let rig = Rig::new(Flavour::Vllm).await;
    let error = json!({"error": {"message": "Out of memory", "code": 500}});
    let replies = [
        Reply::saying(&["a"], ""),
        Reply::saying(&["a"], "abort"),
        Reply::Deltas(vec![json!({"content": "a"}), error], "stop"),
    ];
    for reply in replies {
        assert_eq!(rig.ask(&hello(), [reply]).await.told(), "a!upstream_failed");
    }
    let request = Request { format: Format::JsonObject, ..hello() };
    assert_eq!(rig.ask(&request, [Reply::saying(&["{", "}"], "stop")]).await.told(), "{}|");
    assert_eq!(rig.ask(&request, []).await.told(), "Hello there!upstream_failed");
}

#[tokio::test]
async fn dropping_an_answer_closes_its_connection() {
    let (rig, request) = (Rig::new(Flavour::Llama).await, hello());
    let held = async |count| {
        eventually("streams", async || (rig.mock.held() == count).then_some(())).await
    };
    tokio::select! {
        _ = rig.ask(&request, [Reply::Held]) => unreachable!(),
        () = held(1) => {}
    }
    held(0).await;
}
