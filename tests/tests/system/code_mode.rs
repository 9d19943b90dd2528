//! Code mode's agent and projects, in real Chromium.

mod guards;

use pooled_tests::models::tiny;
use pooled_tests::{Browser, Home, Pooled, Tab, assert_mentions, eventually};
use serde_json::{Value, json};

const PAGE: &str = r#"<!doctype html><h1>Counter</h1><script type="module" src="app.js"></script>"#;
const MARKUP: &str = "<img src=x onerror=alert(1)>";
/// The origin's private folder stands in for the one that a person would pick.
const FOLDER: &str = "window.showDirectoryPicker = async () =>
        (await navigator.storage.getDirectory()).getDirectoryHandle('site', {create: true});
    window.onDisk = async (name, text) => {
        const file = await (await showDirectoryPicker()).getFileHandle(name, {create: !!text});
        if (text) await new Blob([text]).stream().pipeTo(await file.createWritable());
        return (await file.getFile()).text();
    }";
const HEADS: &str =
    "(work => new Promise(done => indexedDB.open('pooled-code').onsuccess = opened => {
    const heads = opened.target.result.transaction('heads', 'readwrite').objectStore('heads');
    work(heads).onsuccess = read => heads.transaction.oncomplete = () => done(read.target.result);
}))";

/// Spaced as the grammar has it.
pub fn call(tool: &str, arguments: &[(&str, &str)]) -> String {
    let arguments: Vec<_> =
        arguments.iter().map(|(key, it)| format!("\"{key}\": {}", json!(it))).collect();
    format!(
        "<tool_call>\n{{\"name\": \"{tool}\", \"arguments\": {{{}}}}}\n</tool_call>",
        arguments.join(", ")
    )
}

fn write(path: &str, content: &str) -> String {
    call("write_file", &[("path", path), ("content", content)])
}

pub async fn room(script: Value) -> (Home, Pooled) {
    let home = Home::scripted(Some(script));
    let model = home.write("tiny.gguf", tiny());
    let pooled = home.up("native", &["--model", &model, "--ctx", "16384", "--open-door"]).await;
    (home, pooled)
}

pub async fn enter(tab: &Tab) {
    tab.read("#model-state[data-state=ready]").await;
    tab.click("#mode-code").await;
    tab.read("#wish").await;
}

pub async fn guest(browser: &Browser, pooled: &Pooled) -> Tab {
    let tab = browser.open(pooled.url("invite")).await;
    tab.fill("#name", "Guest").await;
    tab.click("#join").await;
    tab
}

pub async fn request(tab: &Tab, text: &str) {
    tab.fill("#wish", text).await;
    tab.click("#send-wish").await;
    shows(tab, ".timeline .question", text).await;
}

/// Waits until the last match has this in its text.
pub async fn shows(tab: &Tab, selector: &str, text: &str) {
    let probe = async || tab.all(selector).await.pop().filter(|it| it.contains(text));
    eventually(&format!("{text:?} in {selector}"), probe).await;
}

pub async fn ends(tab: &Tab, reason: &str) -> String {
    let summary = tab.read(".timeline > :last-child .summary").await;
    assert_eq!(
        tab.all(&format!(".timeline > :last-child [data-reason={reason}]")).await,
        [&summary[..]]
    );
    tab.read("#stop-run[hidden]").await;
    summary
}

pub async fn lists(tab: &Tab, files: &[&str]) {
    eventually(&format!("the files {files:?}"), async || {
        (tab.all(".file-list li").await == files).then_some(())
    })
    .await;
}

pub async fn type_in_editor(tab: &Tab, text: &str) {
    tab.click(".code-tabs [data-tab=Files]").await;
    tab.read("[data-tab=Files] #editor").await;
    let _: () = tab.evaluate("document.querySelector('#editor').select()").await;
    tab.fill("#editor", text).await;
}

/// Of the first stored project.
async fn saves(tab: &Tab) -> u32 {
    tab.evaluate(&format!("{HEADS}(it => it.getAll()).then(heads => JSON.parse(heads[0]).saves)"))
        .await
}

#[tokio::test]
async fn host_and_guest_build_a_page_and_repair_it() {
    let (_home, pooled) = room(json!({
        "Make a counter": ([write("index.html", PAGE), write("app.js", "console.log(cuont)"), call("serve", &[])].join("\n")),
        "cuont is not defined": call("edit_file", &[("path", "app.js"), ("old", "cuont"), ("new", "6 * 7")]),
        "Updated app.js": call("preview_logs", &[]) + "\n" + &write(&format!("{MARKUP}.md"), MARKUP),
        "Created <img": format!("It **works**. {MARKUP} ![](https://example.com/a.png)"),
        "edited app.js by hand": call("read_file", &[("path", "app.js")]),
        "1| console.log('mine')": "I see your edit.",
    }))
    .await;
    let (hosts, guests) = tokio::join!(Browser::without_webgpu(), Browser::without_webgpu());
    let (host, guest) = (
        hosts.open(pooled.url("host_url")).await,
        guest(&guests, &pooled).await.when_ready().await,
    );
    let fetched =
        "performance.getEntriesByType('resource').filter(it => /code[._]/.test(it.name)).length";
    assert_eq!(guest.evaluate::<u32>(fetched).await, 0, "it loads only when it is opened");
    let note = format!("{MARKUP}.md");
    let build = async |tab: &Tab| {
        enter(tab).await;
        request(tab, "Make a counter").await;
        assert_mentions(&ends(tab, "done").await, &["4 steps"]);
        assert_mentions(
            &tab.read(".call[data-tool=serve][data-state=failed]").await,
            &["app.js:1", "cuont is not defined"],
        );
        assert_eq!(tab.read(".call[data-tool=edit_file] .diff ins").await, "console.log(6 * 7)");
        assert_mentions(&tab.read(".call[data-tool=preview_logs] .result").await, &["42"]);
        assert_mentions(&tab.read(".said:has(strong)").await, &[MARKUP]);
        lists(tab, &[&note, "app.js", "index.html"]).await;
        assert_eq!(tab.all("#code img").await.len(), 0);
        let cache = "document.querySelector('.summary [title]').title.match(/\\d+/g).map(Number)";
        let [cached, prompt]: [u32; 2] = tab.evaluate(cache).await;
        assert!(cached * 2 > prompt, "{cached} of {prompt} tokens were cached");
    };
    tokio::join!(build(&host), build(&guest));
    host.audit().await;

    guest.click(".undo").await;
    lists(&guest, &[]).await;
    guest.click(".redo").await;
    lists(&guest, &[&note, "app.js", "index.html"]).await;
    guest.resize(360, 700).await;
    guest.click(".file-list li:nth-child(2) button").await;
    type_in_editor(&guest, "console.log('mine')").await;
    guest.click(".code-preview .fold").await;
    shows(&guest, ".console li", "mine").await;
    guest.audit().await;
    guest.click(".code-tabs [data-tab=Agent]").await;
    guest.read("[data-tab=Agent] #wish").await;
    request(&guest, "Look again").await;
    ends(&guest, "done").await;
    assert_eq!(guest.read(".said").await.trim(), "I see your edit.");
}

#[tokio::test]
async fn approvals_reloads_a_second_tab_and_a_folder_lose_nothing() {
    let (_home, pooled) = room(json!({
        "Write three": ([write("a.js", "1"), write("b.js", "2"), write("c.js", "3")].join("\n")),
        "Created c.js": "Written.",
        "Tidy the folder": ([call("list_dir", &[]), write("a.js", "tidy"), write("Makefile", "all:")].join("\n")),
        "rejected this change: No make": "As you wish.",
    }))
    .await;
    let browser = Browser::without_webgpu().await;
    let tab = browser.open(pooled.url("host_url")).await;
    enter(&tab).await;
    tab.read(".welcome:not([hidden])").await;
    tab.audit().await;
    tab.click("#projects").await;
    tab.click("#project-asks").await;
    tab.audit().await;
    tab.click("dialog[open] .dismiss").await;

    request(&tab, "Write three").await;
    tab.click(".approve").await;
    shows(&tab, ".approval", "b.js").await;
    tab.audit().await;
    tab.prepare(FOLDER).await;
    tab.reload().await;
    enter(&tab).await;
    assert_mentions(&ends(&tab, "stopped").await, &["reloaded"]);
    lists(&tab, &["a.js"]).await;
    assert_eq!(tab.all(".call[data-state=not-run] code").await, ["b.js", "c.js"]);

    // While one tab waits for an approval, another changes the project.
    request(&tab, "Write three again").await;
    shows(&tab, ".approval", "b.js").await;
    let other = guest(&browser, &pooled).await;
    enter(&other).await;
    type_in_editor(&other, "theirs").await;
    let before = saves(&other).await;
    other.fill("#editor", "!").await;
    eventually("a save", async || (saves(&other).await > before).then_some(())).await;
    tab.click(".allow").await;
    assert_mentions(&tab.read("#code .problem").await, &["Another tab"]);
    tab.click("#code .problem .dismiss").await;
    eventually("no problem", async || tab.all(".problem").await.is_empty().then_some(())).await;
    ends(&tab, "done").await;
    lists(&tab, &["a.js", "b.js", "c.js"]).await;
    assert_mentions(&tab.read("#projects").await, &["Copy of Write three"]);
    other.reload().await;
    enter(&other).await;
    shows(&other, "#editor", "theirs").await;
    lists(&other, &["a.js"]).await;
    other.close().await;

    let newer = r#"{"version": 2}"#;
    let _: String = tab.evaluate(&format!("{HEADS}(it => it.put('{newer}', 'newer'))")).await;
    let _: String =
        tab.evaluate("onDisk('.env', 'KEY=1').then(() => onDisk('a.js', 'untidy'))").await;
    tab.click("#projects").await;
    assert_mentions(&tab.read(".stored .hint").await, &["newer Pooled (format 2)"]);
    tab.click(".pick-folder").await;
    lists(&tab, &["a.js"]).await;
    request(&tab, "Tidy the folder").await;
    assert_eq!(tab.read(".approval del:not(.counts *)").await, "untidy");
    assert_eq!(tab.read(".call[data-tool=list_dir] .result").await, "a.js (6 bytes)");
    assert_eq!(tab.evaluate::<String>("onDisk('a.js')").await, "untidy");
    tab.click(".allow").await;
    shows(&tab, ".approval", "can run commands").await;
    tab.fill("#rejection", "No make").await;
    tab.click(".reject").await;
    ends(&tab, "done").await;
    assert_eq!(tab.read(".said").await.trim(), "As you wish.");
    assert_eq!(tab.evaluate::<String>("onDisk('a.js')").await, "tidy");

    tab.reload().await;
    enter(&tab).await;
    tab.click(".undo").await;
    shows(&tab, "#editor", "untidy").await;
    assert_eq!(tab.evaluate::<String>("onDisk('a.js')").await, "untidy");
    lists(&tab, &["a.js"]).await;
    assert_eq!(tab.evaluate::<String>(&format!("{HEADS}(it => it.get('newer'))")).await, newer);
}

#[tokio::test]
async fn in_the_hosts_own_tab_a_step_takes_a_turn_and_escape_gives_it_back() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let model = home.write("tiny.gguf", tiny());
    let pooled =
        home.up("browser", &["--model", &model, "--ctx", "16384", "--executor", "cpu"]).await;
    let host = browser.open(pooled.url("host_url")).await;
    enter(&host).await;
    host.click(".welcome [data-template=Game]").await;
    lists(&host, &["app.js", "index.html", "style.css"]).await;
    shows(&host, "#wish", "stars").await;
    // A random model may end at any token, so Esc is pressed the moment that the step has a turn.
    let escape = "void new MutationObserver(() => /Code mode/.test(document.querySelector('.desk').textContent)
            && dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'})))
        .observe(document.querySelector('.desk'), {subtree: true, childList: true, characterData: true})";
    let _: () = host.evaluate(escape).await;
    host.click("#send-wish").await;
    ends(&host, "stopped").await;
    eventually("an empty queue", async || host.all(".desk .turn").await.is_empty().then_some(()))
        .await;
}
