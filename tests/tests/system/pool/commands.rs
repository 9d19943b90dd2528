//! What `pooled join` and the host's terminal say and obey.

use pooled_protocol::invite::HostSecret;
use pooled_tests::models::{letters, tiny};
use pooled_tests::{Home, Lender, Screen, assert_mentions};
use serde_json::json;

#[tokio::test]
async fn a_model_over_the_hosts_limit_waits_for_what_is_missing() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    let args = ["--model", &model, "--ctx", "65536", "--gb", "0.1", "--executor", "cpu"];
    let mut host =
        home.up("native", &[&args[..], &["--open-door", "--open-lending"]].concat()).await;
    let (api, short) = (host.api(), host.event("short").await);
    assert_mentions(short["message"].as_str().unwrap(), &["GB more", "lend", "lower `ctx`"]);

    let gb = format!("{:.6}", (short["missing"].as_f64().unwrap() / 1e3).ceil() / 1e6);
    let mut ann = Lender::join(host.url("invite"), "Ann", &["--gb", &gb]).await;
    assert_mentions(ann.event("warning").await["message"].as_str().unwrap(), &["activations"]);
    assert_mentions(host.event("warning").await["message"].as_str().unwrap(), &["activations"]);
    let (pool, deal) = (api.when_dealt_to(2).await, host.event("deal").await);
    let seat = &pool["devices"][1];
    assert_eq!((&seat["name"], &seat["pledge"]), (&json!("Ann"), &ann.first["pledge"]));
    assert_eq!((&seat["layers"][1], &seat["memory"]), (&json!(3), &short["missing"]));
    assert_eq!(deal["devices"][1]["layers"], seat["layers"]);
    assert_eq!(ann.when("running").await["layers"], seat["layers"]);
    assert_eq!(api.text(&letters("Hello", 3)).await, "aaa");
    assert!(ann.when("running").await["tok_s"].as_f64().unwrap() > 0.0);

    assert_eq!(ann.pooled.signal("INT").await, Some(0));
    assert_eq!(host.event("lender_left").await["name"], "Ann");
    assert_eq!(host.event("short").await["missing"], short["missing"]);
    let refusal = api.post(&letters("Hello", 3)).await;
    assert_eq!(refusal.status(), 503);
    assert_mentions(&refusal.text().await.unwrap(), &["GB more"]);
}

#[tokio::test]
async fn keys_deny_and_allow_a_lender_and_deal_again() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    let host = format!("host --web-port 0 --executor cpu --ctx 2048 --open-door --model {model}");
    let mut screen = Screen::of(&home, &host);
    let invite = screen.line_with("/join#").await;
    let join = ["--name", "Ann", "--executor", "cpu"];

    let mut ann = Lender::at(Home::offline(), &invite, &join).await;
    ann.when("asking").await;
    screen.line_with("Let Ann (#1) lend?").await;
    screen.enter("n").await;
    assert_eq!(ann.event("error").await["code"], "denied");
    assert_eq!(ann.ended().await, Some(1));

    // Its home makes it the same device, which the room remembers.
    let mut ann = Lender::at(ann.home, &invite, &join).await;
    ann.when("out").await;
    screen.line_with("Ann (#2) is out").await;
    screen.enter("allow 7").await;
    screen.line_with("no lender #7").await;
    screen.enter(" Allow  #2").await;
    ann.when("spare").await;

    screen.enter("deal fairly").await;
    screen.line_with("`deal memory`").await;
    screen.enter("deal memory").await;
    let running = ann.when("running").await;
    screen.line_with(&format!("Ann (#{}): layer", running["device"])).await;
    screen.enter(&format!("deny {}", running["device"])).await;
    assert_eq!(ann.ended().await, Some(1));
    screen.line_with("Host: layers 1–3").await;
}

#[tokio::test]
async fn with_no_terminal_a_lender_waits_unless_lending_is_open() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    let mut host =
        home.up("native", &["--model", &model, "--open-door", "--split", "memory"]).await;
    let home = Home::offline().with("POOLED_INVITE", host.url("invite"));
    let lender = home.start_until("pledged", &["join", "--executor", "cpu"]).await;
    assert_eq!(host.event("lender_asking").await["pledge"], lender.first["pledge"]);
    assert_eq!(host.api().when_dealt_to(1).await["devices"][1]["state"], "asking");
}

#[tokio::test]
async fn a_tab_that_hosts_gets_the_flags_as_url_options() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    let too_small = ["--model", &model, "--ctx", "65536", "--gb", "0.1"];
    let pool = ["--open-lending", "--devices", "3", "--split", "memory", "--wire", "f32"];
    let links = ["--direct", "0", "--stun", "127.0.0.1:3478"];
    let pooled = home.up("browser", &[&too_small[..], &pool, &links].concat()).await;
    assert_mentions(
        pooled.url("host_url"),
        &[
            "open_lending=1",
            "devices=3",
            "split=memory",
            "wire=f32",
            "direct=0",
            "stun=127.0.0.1%3A3478",
        ],
    );
}

#[tokio::test]
async fn joining_wrongly_says_why() {
    let home = Home::offline();
    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let invite = HostSecret::generate().invite(relay.url("page")).to_string();
    let cases: [(&[&str], &str); 4] = [
        (&[&invite[..invite.len() - 5]], "cut short"),
        (&[&invite, "--gb", "lots"], "gigabytes"),
        (&[&invite, "--direct", "maybe"], "--direct"),
        (&[&invite, "--stun", "no port"], "HOST:PORT"),
    ];
    for (args, cause) in cases {
        assert_mentions(home.run(&[&["join"], args].concat()).await.error(2), &[cause]);
    }
    let unhosted = home.run(&["join", &invite, "--executor", "cpu"]).await;
    assert_mentions(unhosted.error(1), &["room", "host"]);
}
