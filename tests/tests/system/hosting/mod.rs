//! What only the host's page has, in real Chromium.

mod controls;
mod errors;
mod first_answer;
mod saved_rooms;

use pooled_tests::{Browser, MockHub, Pooled, Tab, eventually};
use serde_json::json;

/// The cheapest way to run a tiny model in a tab.
const SMALL: &str = "ctx=2048&threads=1";

/// A new room on a public relay, with the mock hub's model.
async fn host_on(relay: &Pooled, browser: &Browser) -> Tab {
    let url = format!("{}?{SMALL}&model={}", relay.url("host_url"), MockHub::MODEL);
    let host = browser.open(&url).await;
    host.click("#start").await;
    host.when_ready().await
}

pub async fn knock(browser: &Browser, invite: &str, name: &str) -> Tab {
    browser.open(&invite.replace('#', &format!("?name={name}#"))).await
}

/// Unlike [`Tab::read`], this and the next three wait through problems and through a reload.
pub async fn texts(
    tab: &Tab,
    selector: &str,
    are_wanted: impl Fn(&[String]) -> bool,
) -> Vec<String> {
    let all =
        format!("[...document.querySelectorAll({})].map(e => e.textContent)", json!(selector));
    let probe = async || tab.try_evaluate::<Vec<String>>(&all).await.filter(|it| are_wanted(it));
    eventually(selector, probe).await
}

pub async fn until(tab: &Tab, selector: &str, expected: &[&str]) {
    texts(tab, selector, |found| found == expected).await;
}

pub async fn find(tab: &Tab, selector: &str) -> String {
    texts(tab, selector, |found| !found.is_empty()).await.concat()
}

async fn press(tab: &Tab, selector: &str) {
    find(tab, &format!("{selector}:enabled")).await;
    tab.click(selector).await;
}

/// Waits for the code on screen, and gives its message.
pub async fn shown(tab: &Tab, code: &str) -> String {
    let message = find(tab, &format!("[data-code={code}]")).await;
    assert!(message.contains(code), "{message}");
    message
}

async fn set(host: &Tab, selector: &str, option: &str) {
    host.click("#settings").await;
    host.choose(selector, option).await;
    host.click("#save-settings").await;
    until_set(host, selector, option).await;
}

/// Waits until the room has the setting, which a form that is opened anew then shows.
async fn until_set(host: &Tab, selector: &str, value: &str) {
    // A tab in the background is not told that a form has closed its dialog.
    let close = async || host.click("#settings + dialog .dismiss").await;
    let is_set = async || {
        close().await;
        host.click("#settings").await;
        (host.all(selector).await == [value]).then_some(())
    };
    eventually(value, is_set).await;
    close().await;
}

/// Keeps a random model from rambling.
async fn shorten_answers(host: &Tab) {
    set(host, "#answer-length", "150 tokens").await;
}

/// Returns once the answer is whole, as the chat's `nth` from 1.
pub async fn converse(tab: &Tab, question: &str, nth: usize) {
    tab.ask(question).await;
    let is_done = async || (tab.all(".exchange[data-state=done]").await.len() == nth).then_some(());
    eventually("the answer", is_done).await;
}
