//! What every member sees of a room, in real Chromium.

mod audiences;
mod conversation;
mod devices;

use pooled_tests::Tab;

/// Records what the page copies and saves, whichever way it does so.
const WATCH: &str = "copied = []; saved = {};
    addEventListener('copy', () => copied.push(document.activeElement.value));
    if (navigator.clipboard) navigator.clipboard.writeText = async (text) => void copied.push(text);
    const [blobs, create] = [{}, URL.createObjectURL];
    URL.createObjectURL = (blob) => ((url) => (blobs[url] = blob, url))(create(blob));
    HTMLAnchorElement.prototype.click = function () {
        saved[this.download] = blobs[this.href]?.text() ?? this.href;
    };
    undefined";

/// What a click on this button copies. [`WATCH`] must have run.
async fn copy(tab: &Tab, button: &str) -> String {
    tab.click_with_mouse(button).await;
    crate::hosting::until(tab, button, &["Copied"]).await;
    tab.evaluate("copied.pop()").await
}

async fn escape(tab: &Tab) {
    let key = "new KeyboardEvent('keydown', {key: 'Escape', bubbles: true})";
    assert!(tab.evaluate::<bool>(&format!("question.dispatchEvent({key})")).await);
}

/// Each choice is a field of the settings and the words of its option.
async fn configure(host: &Tab, choices: &[(&str, &str)]) {
    host.click("#settings").await;
    for (field, option) in choices {
        host.choose(field, option).await;
    }
    host.click("#save-settings").await;
}
