//! Slips of the hand, failing storage and other programs cost no work.

use pooled_tests::{Browser, Tab, assert_mentions};
use serde_json::json;

use super::{
    FOLDER, PAGE, ends, enter, guest, lists, request, room, saves, shows, type_in_editor, write,
};

const COUNT_PERSIST: &str =
    "void (window.persists = 0, StorageManager.prototype.persist = async () => ++persists)";
/// Clicks Approve, and again the moment that the next card is there.
const HASTY: &str = "new Promise(done => {
    const approve = () => document.querySelector('.approve').click();
    new MutationObserver((_, watch) => /b.js/.test(document.querySelector('.approval')?.textContent)
            && done(watch.disconnect(), approve()))
        .observe(document.body, {subtree: true, childList: true, characterData: true});
    approve();
})";
/// Whether a held Enter would press the button.
const REPEATS: &str = "(button => (
    button.dispatchEvent(new MouseEvent('click', {bubbles: true, detail: 2})),
    button.dispatchEvent(new KeyboardEvent('keydown', {bubbles: true, cancelable: true, key: 'Enter', repeat: true}))
))(document.querySelector('.approve'))";
const BREAK_BLOBS: &str = "void (put => IDBObjectStore.prototype.put = function (...all) {
    if (this.name == 'blobs') throw new DOMException('No blobs', 'UnknownError');
    return put.apply(this, all);
})(IDBObjectStore.prototype.put)";
const HOLD_FILE: &str = "void (get => {
    HTMLAnchorElement.prototype.click = () => {};
    FileSystemFileHandle.prototype.getFile = function () {
        return this.name == 'held.js' ? Promise.reject(new DOMException('Held', 'NotReadableError')) : get.call(this);
    };
})(FileSystemFileHandle.prototype.getFile)";

async fn on_disk(tab: &Tab, arguments: &str) -> String {
    tab.evaluate(&format!("onDisk({arguments})")).await
}

#[tokio::test]
async fn haste_a_failed_save_and_other_programs_lose_nothing() {
    let (_home, pooled) = room(json!({
        "Write two": ([write("index.html", PAGE), write("b.js", "2")].join("\n")),
        "Tidy up": write("a.js", "tidy"),
        "Not written": "I leave it.",
    }))
    .await;
    let browser = Browser::without_webgpu().await;
    let tab = browser.open(pooled.url("host_url")).await;
    enter(&tab).await;
    let _: () = tab.evaluate(COUNT_PERSIST).await;
    tab.click("#projects").await;
    tab.click("#project-asks").await;
    tab.click("dialog[open] .dismiss").await;

    request(&tab, "Write two").await;
    tab.read(".approve:enabled").await;
    let _: () = tab.evaluate(HASTY).await;
    tab.read(".approve:enabled").await;
    assert!(!tab.evaluate::<bool>(REPEATS).await);
    assert_eq!(tab.evaluate::<u32>("persists").await, 1);

    // A second tab previews the page by itself, which is nothing to save.
    let before = saves(&tab).await;
    let other = guest(&browser, &pooled).await;
    enter(&other).await;
    other.read(".preview[data-state=running]").await;
    assert_eq!(saves(&other).await, before);
    other.close().await;
    shows(&tab, ".approval", "b.js").await;

    tab.fill("#wish", "Then this").await;
    tab.click("#send-wish").await;
    shows(&tab, "#code .waiting", "Then this").await;
    tab.fill("#wish", "And this").await;
    let _: () = tab.evaluate(BREAK_BLOBS).await;
    type_in_editor(&tab, "unsaved").await;
    assert_mentions(&tab.read("#code .problem").await, &["is not saved", "No blobs"]);
    tab.prepare(FOLDER).await;
    tab.reload().await;
    enter(&tab).await;
    lists(&tab, &["index.html"]).await;
    assert_eq!(tab.read("#editor").await, PAGE);
    assert_eq!(tab.read("#wish").await, "Then this\n\nAnd this");
    let _: () = tab.evaluate("document.querySelector('#wish').select()").await;

    on_disk(&tab, "'a.js', 'first'").await;
    tab.click("#projects").await;
    tab.click(".pick-folder").await;
    lists(&tab, &["a.js"]).await;
    request(&tab, "Tidy up").await;
    tab.read(".approval").await;
    on_disk(&tab, "'a.js', 'second'").await;
    tab.click(".approve").await;
    ends(&tab, "done").await;
    assert_mentions(&tab.read(".call[data-state=failed] .result").await, &["Not written: a.js"]);
    assert_eq!(tab.all(".undo").await, [""; 0]);
    assert_eq!(on_disk(&tab, "'a.js'").await, "second");

    for (theirs, choice, kept) in
        [("third", ".take-theirs", "third"), ("fourth", ".keep-mine", "mine")]
    {
        on_disk(&tab, &format!("'a.js', '{theirs}'")).await;
        type_in_editor(&tab, "mine").await;
        tab.read(".stale").await;
        assert_eq!([tab.read("#editor").await, on_disk(&tab, "'a.js'").await], ["mine", theirs]);
        tab.click(choice).await;
        tab.read(".file:not(:has(.stale))").await;
        assert_eq!(tab.read("#editor").await, kept);
    }
    tab.read(".undo").await;
    assert_eq!(on_disk(&tab, "'a.js'").await, "mine");

    on_disk(&tab, "'held.js', '1'").await;
    let _: () = tab.evaluate(HOLD_FILE).await;
    tab.click(".export-zip").await;
    shows(&tab, ".transfer .hint", "Left out: held.js (cannot be read).").await;
}
