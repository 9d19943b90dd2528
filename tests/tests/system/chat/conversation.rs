//! Asking, and all that can be done with an answer, for a guest on plain http.

use pooled_tests::models::tiny_reasoner;
use pooled_tests::{Browser, Home, Tab, assert_mentions};
use serde_json::json;

use super::{WATCH, copy, escape};
use crate::hosting::{converse, knock, shown, texts, until};

const LAST: &str = ".exchange:last-child";
const CODE: &str = "Like so:\n\n```python\nif a < 1:\n    print(\"b\")\n```";
const MARKUP: &str = "<img id=smuggled src=/smuggled>";
const FETCHES: &str = "performance.getEntriesByType('resource').length";

async fn act(tab: &Tab, action: &str) {
    tab.click(&format!("{LAST} [data-act={action}]:not([hidden])")).await;
}

/// Waits until an answer of more than `bytes` streams.
async fn streaming_past(tab: &Tab, bytes: usize) {
    let is_past = |found: &[String]| found.iter().any(|answer| answer.len() > bytes);
    texts(tab, "[data-state=streaming] .answer", is_past).await;
}

async fn is_draft(tab: &Tab, text: &str) {
    let is_so = async || (tab.all("#question").await == [text]).then_some(());
    pooled_tests::eventually(&format!("the draft {text:?}"), is_so).await;
}

#[tokio::test]
async fn a_guest_on_plain_http_asks_copies_edits_stops_continues_and_exports() {
    let hostile = format!(
        "<think>\n{MARKUP}\n</think>\n\n{MARKUP}\n\n![a](/smuggled) ![b](https://a.example/b.png) \
         [c](javascript:x())\n\n```\"><img/id=smuggled>\n{MARKUP}\n```"
    );
    let script = json!({
        "Code?": format!("<think>\nEasy.\n</think>\n\n{CODE}"),
        "Edited?": "<think>\nHm.\n</think>\n\nAnew.",
        "smuggled>?": hostile,
        // No test waits for its end.
        "Endless?": "and on. ".repeat(7_000),
    });
    let (home, browser) = (Home::scripted(Some(script)), Browser::without_webgpu().await);
    tiny_reasoner().into_iter().for_each(|(name, bytes)| _ = home.write(&name, bytes));
    let model = home.path().to_str().unwrap();
    let pooled =
        home.up("native", &["--model", model, "--ctx", "65536", "--open-door", "--lan"]).await;
    let host = browser.open(pooled.url("host_url")).await.when_ready().await;
    host.click("#settings").await;
    host.click("#thinking").await;
    host.choose("#answer-length", "No cap").await;
    host.click("#save-settings").await;
    let ada =
        knock(&browser, pooled.url("invite"), "%3Cimg%20id=smuggled%3E").await.when_ready().await;
    assert!(!ada.evaluate::<bool>("isSecureContext").await);
    ada.resize(360, 700).await;
    let _: () = ada.evaluate(WATCH).await;

    converse(&ada, "Code?", 1).await;
    assert_eq!(ada.read("details:not([open]) .markdown").await.trim(), "Easy.");
    assert_eq!(ada.all(".answer :is(.hl-key, .hl-number, .hl-string)").await, ["if", "1", "\"b\""]);
    assert_mentions(&ada.read(".usage").await, &["tokens", "tok/s"]);
    assert_mentions(&ada.read("#context").await, &["of 65,536 tokens"]);
    assert_eq!(copy(&ada, ".answer .copy-code").await, "if a < 1:\n    print(\"b\")");
    assert_eq!(copy(&ada, "[data-act=copy]").await, CODE);
    assert!(ada.evaluate::<bool>("document.documentElement.scrollWidth <= 360").await);
    ada.audit().await;
    host.read(".exchange[data-state=done] [data-act=edit][hidden]").await;

    act(&ada, "regenerate").await;
    texts(&ada, ".usage", |usage| usage.len() == 1 && usage[0].contains("reused")).await;
    ada.fill("#question", "typed").await;
    act(&ada, "edit").await;
    is_draft(&ada, "Code?").await;
    escape(&ada).await;
    is_draft(&ada, "typed").await;
    act(&ada, "edit").await;
    is_draft(&ada, "Code?").await;
    ada.ask(" Edited?").await;
    until(&ada, "[data-state=done] .answer", &["Anew.\n"]).await;
    is_draft(&ada, "typed").await;

    let fetches: usize = ada.evaluate(FETCHES).await;
    converse(&ada, &format!(" {MARKUP}?"), 2).await;
    until(&host, "[data-state=done] bdi", &["<img id=smuggled>"; 2]).await;
    for tab in [&ada, &host] {
        assert_eq!(tab.read(LAST).await.matches(MARKUP).count(), 4);
        assert_eq!(tab.all("#smuggled, main img").await, [""; 0]);
        assert_eq!(tab.all(".answer a").await, ["b"]);
    }
    assert_eq!(ada.evaluate::<usize>(FETCHES).await, fetches);

    host.click("#settings").await;
    host.click("#thinking").await;
    host.click("#save-settings").await;
    host.click("#settings").await;
    host.read("#thinking[aria-checked=false]").await;
    host.click("dialog[open] .dismiss").await;
    ada.ask("Endless?").await;
    streaming_past(&ada, 0).await;
    for question in ["One", "Two", "Three"] {
        ada.ask(question).await;
    }
    shown(&ada, "member_limit").await;
    until(&host, ".turn .place", &["Answering", "1st in line", "2nd in line"]).await;
    ada.click(".turn:last-child .stop").await;
    is_draft(&ada, "Two\n\nThree").await;
    ada.audit().await;
    ada.click(".turn.waiting .stop").await;
    is_draft(&ada, "One\n\nTwo\n\nThree").await;
    escape(&ada).await;
    assert_mentions(&ada.read(&format!("{LAST} .ending:not([hidden])")).await, &["stopped"]);
    let begun = ada.read(".answer").await.trim_end().to_owned();
    act(&ada, "continue").await;
    streaming_past(&ada, begun.len() + 8).await;
    host.click(".turn .stop").await;
    assert_mentions(
        &ada.read(&format!("{LAST} .ending:not([hidden])")).await,
        &["The host stopped"],
    );
    assert!(ada.read(".answer").await.starts_with(&begun));

    ada.click("#export").await;
    let file: String = ada.evaluate("saved['pooled-chat.md']").await;
    assert_mentions(
        &file,
        &["> Code? Edited?", "\nAnew.\n", &begun, "*The host stopped this answer.*"],
    );

    host.ask("Endless?").await;
    streaming_past(&ada, 0).await;
    ada.click("#send").await;
    ada.read(".turn.waiting").await;
    ada.reload().await;
    is_draft(&ada, "One\n\nTwo\n\nThree").await;
    ada.read("#new-chat[hidden]").await;
    host.click("#new-chat").await;
    assert_mentions(&host.read("dialog[open]").await, &["deleted, for every member"]);
    assert_eq!(host.all(".exchange").await.len(), 4);
    host.click("dialog .confirm").await;
    until(&ada, ".exchange", &[]).await;
}
