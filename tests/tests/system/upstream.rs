//! Rooms whose model is another server's.

use pooled_tests::{
    Browser, Flavour, Home, MockUpstream, Reply, assert_mentions, eventually, question,
};
use serde_json::json;

const UP: [&str; 6] = ["up", "--no-open", "--port", "0", "--web-port", "0"];

async fn when_held(server: &MockUpstream, streams: usize) {
    eventually("held streams", async || (server.held() == streams).then_some(())).await;
}

#[tokio::test]
async fn answers_run_side_by_side_stop_with_their_clients_and_wait_out_a_rate_limit() {
    let server = MockUpstream::start(Flavour::Vllm).await;
    server.setup().key = Some("sk-upstream");
    let home = Home::offline().with("POOLED_UPSTREAM_KEY", "sk-upstream");
    let address = format!("{}/v1", server.origin);
    let mut pooled = home.up("auto", &["--upstream", &address, "--parallel", "3"]).await;
    let (api, hi) = (pooled.api().when_reachable().await, question("Hi", 9));
    let model = api.get("/v1/models").await["data"][0].take();
    assert_eq!((&model["id"], &model["max_model_len"]), (&json!("pooled/mock"), &json!(4096)));
    let overflow = api.refusal(&question(&"a ".repeat(5_000), 1)).await;
    assert_mentions(overflow["message"].as_str().unwrap(), &["4064", "5001"]);

    server.will([Reply::Held, Reply::Held, Reply::Held]);
    let mut streams = Vec::new();
    for _ in 0..3 {
        streams.push(api.stream(&hi).await.past(1).await);
    }
    let fourth = async {
        let text = api.text(&hi).await;
        assert_eq!((&*text, server.take_bodies().len()), ("Hello there", 4));
    };
    let make_room = async {
        eventually("a queue", async || (api.get("/health").await["queue"] == 4).then_some(()))
            .await;
        assert_eq!(server.setup().bodies.len(), 3);
        streams.pop();
        when_held(&server, 2).await;
    };
    tokio::join!(fourth, make_room);
    server.release(2);
    for stream in streams {
        assert_eq!(stream.finish().await, "Hello there");
    }

    server.will([Reply::busy("retry-after", "0.3")]);
    assert_eq!(api.text(&hi).await, "Hello there");
    assert_eq!(server.take_bodies().len(), 2);
    assert!(!json!(pooled.drain()).to_string().contains("sk-upstream"));
}

#[tokio::test]
async fn a_member_chats_once_the_server_is_there_and_again_when_it_returns() {
    let server = MockUpstream::start(Flavour::Plain).await;
    server.setup().is_down = true;
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let mut host =
        home.start(&["host", "--web-port", "0", "--open-door", "--upstream", &server.origin]).await;
    assert_eq!(host.event("problem").await["code"], "upstream_failed");
    server.setup().is_down = false;
    assert_eq!(host.event("loaded").await["ctx"], json!(null));

    let guest = browser.open(host.url("invite")).await;
    guest.fill("#name", "Guest").await;
    guest.click("#join").await;
    let guest = guest.when_ready().await;
    server.will([Reply::busy("retry-after", "0.2")]);
    guest.ask("Hi").await;
    assert_mentions(&guest.read(".exchange[data-state=done] .answer").await, &["Hello there"]);

    let bridge = home.serve(host.url("invite")).await;
    let api = bridge.api().when_reachable().await;
    assert!(api.get("/v1/models").await["data"][0].get("max_model_len").is_none());
    server.setup().is_down = true;
    assert!(api.post(&question("Hi", 9)).await.status().is_server_error());
    host.event("problem").await;
    server.setup().is_down = false;
    host.event("loaded").await;
    let answers = async || api.post(&question("Hi", 9)).await.status().is_success().then_some(());
    eventually("an answer", answers).await;
}

#[tokio::test]
async fn flags_that_cannot_work_are_refused_with_the_cause() {
    let (server, home) = (MockUpstream::start(Flavour::Sglang).await, Home::offline());
    server.setup().key = Some("right");
    server.setup().models = vec!["small", "large"];
    let (key, gone) = (home.write("key", "right\r\n"), home.path().join("gone"));
    let cases: [(&[&str], &[&str]); 8] = [
        (&["--model", "smollm2-135m"], &["--upstream", "--model"]),
        (&["--ctx", "4096"], &["--upstream", "--ctx"]),
        (&["--open-lending"], &["--upstream", "--open-lending"]),
        (&["--run-in", "browser"], &["--upstream", "--run-in"]),
        (&["--parallel", "0"], &["--parallel", "1..=64"]),
        (&[], &["POOLED_UPSTREAM_KEY"]),
        (&["--upstream-key-file", gone.to_str().unwrap()], &["gone", "cannot be read"]),
        (&["--upstream-key-file", &key], &["--upstream-model", "small, large"]),
    ];
    for (more, words) in cases {
        let exit = home.run(&[&UP[..], &["--upstream", &server.origin], more].concat()).await;
        assert_mentions(exit.error(2), words);
    }
    assert_mentions(home.run(&["host", "--parallel", "2"]).await.error(2), &["--upstream"]);
    let exit = home.run(&["host", "--parallel", "2", "--model", "smollm2-135m"]).await;
    assert_mentions(exit.error(2), &["--parallel", "--model"]);
}
