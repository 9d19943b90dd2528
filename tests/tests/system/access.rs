//! Tokens and TLS, as the commands set them up.

use pooled_tests::Home;
use pooled_tests::models::tiny;
use reqwest::Client;

#[tokio::test]
async fn a_token_file_wins_over_the_variable_and_the_flag() {
    let home = Home::offline().with("POOLED_TOKEN", "variable");
    let file = home.write("token", "\u{feff}file\r\n");
    let client = Client::builder().no_proxy().build().unwrap();
    let cases: [(&[&str], _); 2] = [(&["--token-file", &file], "file"), (&[], "variable")];
    for (flags, valid) in cases {
        let pooled = home.up("browser", &[flags, &["--token", "flag"]].concat()).await;
        for token in ["file", "variable", "flag"] {
            let request = client.get(format!("{}/v1/models", pooled.url("api")));
            let status = request.bearer_auth(token).send().await.unwrap().status();
            assert_eq!(status, if token == valid { 200 } else { 401 }, "{token}");
        }
    }
}

#[tokio::test]
async fn a_relay_with_tls_serves_those_who_trust_its_certificate() {
    let home = Home::offline();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let certificate = home.write("certificate.pem", made.cert.pem());
    let key = home.write("key.pem", made.signing_key.serialize_pem());
    let tls = ["relay", "--web-port", "0", "--tls-cert", &certificate, "--tls-key", &key];
    let relay = home.start(&tls).await;
    assert!(relay.url("page").starts_with("https://"));

    let (model, home) = (home.write("tiny.gguf", tiny()), home.with("SSL_CERT_FILE", &certificate));
    let hosting = ["host", "--relay", relay.url("page"), "--model", &model, "--open-door"];
    let host = home.start(&hosting).await;
    assert_eq!(home.serve(host.url("invite")).await.event("ready").await["model"], "tiny");

    let stranger = Home::offline().run(&["serve", host.url("invite"), "--port", "0"]).await;
    pooled_tests::assert_mentions(stranger.error(1), &["not trusted", "SSL_CERT_FILE"]);
}
