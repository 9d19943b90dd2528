//! Who sees what of the chat and of API requests, and what the model still remembers.

use pooled_tests::models::tiny;
use pooled_tests::{Browser, Home, assert_mentions, question};
use serde_json::json;

use super::{WATCH, configure, copy};
use crate::hosting::{converse, find, knock, shown, texts, until};

#[tokio::test]
async fn the_page_says_who_sees_a_chat_what_is_forgotten_and_what_agents_ask() {
    let ramble = "0123456789".repeat(20);
    let script = json!({"Hello": "Hi.", "Ramble": ramble});
    let (home, browser) = (Home::scripted(Some(script)), Browser::without_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let pooled = home.up("native", &["--model", &model, "--ctx", "2048", "--open-door"]).await;
    let host = browser.open(pooled.url("host_url")).await.when_ready().await;
    let ada = knock(&browser, pooled.url("invite"), "Ada").await.when_ready().await;
    until(&ada, ".toolbar > :first-child", &["Everyone in the room sees this chat."]).await;

    // The tiny model has about a token for each byte.
    configure(&host, &[("#answer-length", "150 tokens")]).await;
    for nth in 1..=3 {
        converse(&ada, &format!("{} Hello", nth.to_string().repeat(800)), nth).await;
    }
    let marked = ada.read(".exchange:has(.memory:not([hidden]))").await;
    let left_out =
        if marked.contains("222") { "1 earlier exchange left" } else { "2 earlier exchanges left" };
    assert_mentions(&marked, &["memory begins here", left_out]);
    assert_mentions(&ada.read("#context").await, &["of 2,048 tokens", left_out]);
    converse(&ada, "Ramble", 4).await;
    assert_mentions(&ada.read(".ending").await, &["Cut off"]);
    ada.click("[data-act=continue]:not([hidden])").await;
    until(&ada, ":last-child[data-state=done] .answer", &[&format!("{ramble}\n")]).await;

    configure(&host, &[("select#audience", "The asker and the host")]).await;
    until(&ada, ".toolbar > :first-child", &["Only you and the host see your chat."]).await;
    converse(&host, "Hello, in private", 5).await;
    converse(&ada, "Hello from Ada", 5).await;
    until(&host, ".asker .tag:not([hidden])", &["asker and host"; 2]).await;
    ada.click("#new-chat:not([hidden])").await;
    ada.audit().await;
    ada.click("dialog .confirm").await;
    until(&host, ".exchange:nth-child(n+5) .question", &["Hello, in private"]).await;
    until(&ada, ".exchange:nth-child(n+5)", &[]).await;

    configure(&host, &[("select#audience", "The host only")]).await;
    texts(&ada, ".toolbar > :first-child", |words| words[0].starts_with("Only the host sees"))
        .await;
    ada.ask("Hello, unseen").await;
    until(&host, ":nth-child(6)[data-state=done] .question", &["Hello, unseen"]).await;
    until(&ada, ".turn, .exchange:nth-child(n+5)", &[]).await;
    assert_eq!(ada.evaluate::<String>("sessionStorage['pooled.draft.1']").await, "");

    let api = pooled.api().when_reachable().await;
    assert_eq!(api.text(&question("Hello, <b>API</b>", 9)).await, "Hi.");
    host.click("#open-agents").await;
    assert_eq!(host.read("#api-origin").await, pooled.url("api"));
    assert_mentions(
        &host.read("#agents").await,
        &["Claude Code does not fit", "The host sees every prompt", "activations"],
    );
    host.click("#for-codex").await;
    texts(&host, "#recipe", |text| text[0].contains("model_context_window = 2048")).await;
    until(
        &host,
        ".api-request[data-state=done] :is(.asked, .answered)",
        &["Hello, <b>API</b>", "Hi."],
    )
    .await;
    until(&host, ".bridge .figures", &["1 request"]).await;
    host.click("#for-curl").await;
    texts(&host, "#recipe code", |text| text[0].starts_with("curl")).await;
    let curl = tokio::process::Command::new("sh")
        .args(["-c", &host.read("#recipe code").await])
        .output()
        .await;
    assert_mentions(&String::from_utf8(curl.unwrap().stdout).unwrap(), &[r#""content":"Hi.""#]);

    let _: () = ada.evaluate(WATCH).await;
    ada.click("#open-agents").await;
    let command = format!("POOLED_INVITE='{}' pooled serve", pooled.url("invite"));
    assert_eq!(copy(&ada, "#serve .copy-code").await, command);
    assert_mentions(&find(&ada, ".api-request[data-state=done]").await, &["tokens"]);
    assert_eq!(ada.all(".asked, .answered").await, [""; 0]);
    ada.audit().await;
    host.click("dialog[open] .dismiss").await;
    host.click("#rotate").await;
    host.click("dialog .confirm").await;
    until(&ada, "#serve", &[]).await;
    assert_mentions(&ada.read("#agents").await, &["new invite"]);
    ada.click("dialog[open] .dismiss").await;

    ada.ask(&"x".repeat(2048)).await;
    shown(&ada, "context_full").await;
    assert_eq!(ada.all("#question").await, ["x".repeat(2048)]);
    host.click("#end-room").await;
    host.click("dialog .confirm").await;
    shown(&ada, "room_over").await;
    assert_eq!(ada.all(".alerts .busy").await, [""; 0], "no host is awaited");
}
