use std::cell::RefCell;
use std::time::{Duration, Instant, SystemTime};

use pooled_protocol::event::Event;
use pooled_protocol::problem::Code;
use pooled_protocol::request::{Message, Request};
use pooled_tests::{Flavour, MockUpstream, Reply, assert_mentions, eventually};
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn an_overflow_is_refitted_once_by_the_figures_that_it_gives() {
    let sglang = "Requested token count exceeds the model's maximum context length. This model's \
        maximum context length is 300 tokens on this server. You requested a total of 350 tokens: \
        250 tokens from the input messages and 100 tokens for the completion.";
    let openai = "This model's maximum context length is 300 tokens. However, you requested 350 \
        tokens (250 in the messages, 100 in the completion).";
    let vllm = "This model's maximum context length is 300 tokens. However, your prompt contains \
        at least 201 input tokens.";
    let flat = || Reply::Error(400, Vec::new(), json!({"object": "error", "message": sglang}));
    let cases: [(&dyn Fn() -> Reply, Value, u32); 3] = [
        (&flat, json!(50), 269),
        (&|| Reply::refusal(400, openai), json!(50), 269),
        (&|| Reply::refusal(400, vllm), Value::Null, 269),
    ];
    let rig = Rig::new(Flavour::Plain).await;
    for (overflow, refit, tokens) in cases {
        let heard = rig.ask(&hello(), [overflow(), Reply::saying(&["a"], "length")]).await;
        assert_eq!(heard.told(), "a|ContextFull");
        assert_eq!(rig.mock.take_bodies()[1]["max_tokens"], refit);
        let heard = rig.ask(&hello(), [overflow(), overflow()]).await;
        assert_eq!(heard.problem().code, Code::ContextFull { tokens, limit: 268 });
        assert_eq!(rig.mock.take_bodies().len(), 2);
    }
}

#[tokio::test]
async fn a_prompt_that_cannot_fit_is_not_sent_again() {
    let llama = json!({"error": {"code": 400, "type": "exceed_context_size_error", "n_prompt_tokens": 500, "n_ctx": 300}});
    let replies = [
        Reply::Error(400, Vec::new(), llama),
        Reply::refusal(400, "Input length (500) exceeds model's maximum context length (300)."),
        Reply::refusal(
            400,
            "Input length (500 tokens) exceeds the maximum allowed length (300 tokens).",
        ),
        Reply::refusal(
            400,
            "This model's maximum context length is 300 tokens. However, your prompt contains 500 input tokens.",
        ),
    ];
    let rig = Rig::new(Flavour::Llama).await;
    let request = Request { hidden_prefix: Some("Hush.".into()), ..hello() };
    for reply in replies {
        let heard = rig.ask(&request, [reply]).await;
        assert_eq!(heard.problem().code, Code::ContextFull { tokens: 498, limit: 266 });
        assert_eq!(rig.mock.take_bodies().len(), 1);
    }
    let long = Request::new(vec![Message::User("word ".repeat(4_070))]);
    assert_eq!(
        rig.ask(&long, []).await.problem().code,
        Code::ContextFull { tokens: 4_071, limit: 4_064 }
    );
    assert_eq!(rig.mock.take_bodies().len(), 0);
}

#[tokio::test]
async fn a_rate_limit_holds_all_sending_until_its_reset() {
    let later = SystemTime::now() + Duration::from_secs(1_000);
    let unix = later.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs().to_string();
    let cases = [
        ("retry-after", "600", 600..=600),
        ("retry-after", &httpdate::fmt_http_date(later), 700..=1_000),
        ("retry-after", "999999", 3_600..=3_600),
        ("retry-after-ms", "600000", 600..=600),
        ("x-ratelimit-reset", &unix, 700..=1_000),
        ("x-ratelimit-reset-tokens", "6m0s", 360..=360),
    ];
    for (header, value, seconds) in cases {
        let rig = Rig::new(Flavour::Vllm).await;
        let code = rig.ask(&hello(), [Reply::busy(header, value)]).await.problem().code;
        assert!(
            matches!(code, Code::UpstreamBusy { wait } if seconds.contains(&(wait / 1_000))),
            "{value}: {code:?}"
        );
        let another = Request::new(vec![Message::User("And now?".into())]);
        assert_mentions(&rig.warnings(&another).await, &["estimate"]);
        assert_eq!(rig.ask(&another, []).await.told(), "!upstream_busy");
        assert!(rig.upstream.look().await.is_ok());
        assert_eq!(rig.mock.take_bodies().len(), 1);
    }
}

#[tokio::test]
async fn a_patient_turn_waits_and_so_does_a_second_choice() {
    let (rig, busy) = (Rig::new(Flavour::Sglang).await, || Reply::busy("retry-after", "0.2"));
    rig.mock.will([busy(), busy()]);
    let start = Instant::now();
    assert_eq!(rig.ask_as(OWNER, &hello(), true).await.told(), "Hello there|");
    assert!(start.elapsed() >= Duration::from_millis(400));
    let two = Request { choices: 2, ..hello() };
    assert_eq!(
        rig.ask(&two, [Reply::saying(&["a"], "stop"), busy()]).await.told(),
        "a|Hello there|"
    );
}

#[tokio::test]
async fn no_word_of_an_error_is_passed_on_and_no_redirect_is_followed() {
    let (rig, other) = (Rig::new(Flavour::Vllm).await, MockUpstream::start(Flavour::Vllm).await);
    let telling = format!("Bad logit_bias at {} for: my secret prompt", rig.mock.origin);
    let moved = vec![("location", format!("{}/v1/chat/completions", other.origin))];
    let cases = [
        (Reply::refusal(400, &telling), Code::BadRequest, "`logit_bias`"),
        (Reply::refusal(401, &telling), Code::UpstreamFailed, "key"),
        (Reply::refusal(500, &telling), Code::UpstreamFailed, "500"),
        (Reply::Deltas(vec![json!({"error": telling})], ""), Code::UpstreamFailed, "500"),
        (Reply::Error(307, moved, Value::Null), Code::UpstreamFailed, "redirect"),
    ];
    for (reply, code, cause) in cases {
        let heard = rig.ask(&hello(), [reply]).await;
        let message = &heard.problem().message;
        assert_eq!(heard.problem().code, code);
        assert!(
            message.contains(cause) && !message.contains("secret") && !message.contains("127."),
            "{message}"
        );
    }
    assert_eq!(other.take_bodies().len(), 0);
}

#[tokio::test]
async fn a_turn_with_nothing_to_say_repeats_its_progress() {
    let limited = || Reply::busy("retry-after", "1000");
    let cases = [
        (hello(), vec![Reply::Held], 3),
        (Request { stops: vec!["Hello!".into()], ..hello() }, vec![Reply::Held], 0),
        (Request { choices: 2, ..hello() }, vec![Reply::saying(&["a"], "stop"), limited()], 3),
    ];
    for (request, replies, done) in cases {
        let (rig, heard) = (Rig::new(Flavour::Vllm).await, RefCell::new(Vec::new()));
        let asked = replies.len();
        rig.mock.will(replies);
        let listen = async {
            let has_spoken = || heard.borrow().iter().any(|it| matches!(it, Event::Piece { .. }));
            let is_quiet = || rig.mock.setup().bodies.len() == asked && (done == 0 || has_spoken());
            eventually("the silence", async || is_quiet().then_some(())).await;
            heard.take();
            tokio::time::pause();
            tokio::time::sleep(Duration::from_secs(400)).await;
            tokio::time::resume();
        };
        let emit = |event| heard.borrow_mut().push(event);
        tokio::select! {
            () = rig.upstream.generate(OWNER, &request, false, emit) => panic!("{heard:?}"),
            () = listen => {}
        }
        let heard = heard.take();
        assert!((13..=14).contains(&heard.len()), "{heard:?}");
        assert!(heard.iter().all(|it| *it == Event::Prefill { done, total: 3 }), "{heard:?}");
    }
}

#[tokio::test]
async fn a_count_of_any_other_shape_is_a_failure_of_that_request() {
    for flavour in KNOWN {
        let rig = Rig::new(flavour).await;
        for nonsense in [json!([]), json!("ok"), json!(7), json!({"prompt": [], "count": "3"})] {
            rig.mock.setup().nonsense = Some(nonsense);
            assert_eq!(rig.upstream.count(&hello()).await.unwrap_err().code, Code::UpstreamFailed);
        }
    }
}

#[tokio::test]
async fn a_schema_is_shielded_however_deep_it_is() {
    let deepest = (0..126).fold(json!({"<think>": "<think>"}), |inner, _| json!({"items": inner}));
    let request = Request { tools: vec![tool("deep", deepest)], ..hello() };
    let rig = Rig::without_tools(Flavour::Llama).await;
    let body = rig.body(&request).await.to_string();
    assert_eq!(body.matches("<\u{2060}think>").count(), 2);
}

#[tokio::test]
async fn a_content_filter_ends_the_answer() {
    let rig = Rig::new(Flavour::Plain).await;
    assert_eq!(rig.ask(&hello(), [Reply::saying(&["a"], "content_filter")]).await.told(), "a|");
}
