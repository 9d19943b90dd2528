//! Code mode's previews, archives and sharing, in real Chromium.

mod confinement;
mod running;
mod sharing;

use pooled_code::archive::zip;
use pooled_code::files::Files;
use pooled_tests::{Browser, Home, Pooled, Tab, eventually};

use crate::code_mode::{enter, guest, lists, shows, type_in_editor};

async fn member(browser: &Browser, pooled: &Pooled) -> Tab {
    let tab = guest(browser, pooled).await;
    enter(&tab).await;
    tab
}

fn files(texts: &[(&str, &str)]) -> Files {
    texts.iter().map(|(path, text)| (path.to_string(), text.as_bytes().into())).collect()
}

/// As a new project, which is previewed at once.
async fn import(home: &Home, tab: &Tab, texts: &[(&str, &str)]) {
    let files = files(texts);
    tab.pick("#import", &[&home.write("app.zip", zip(&files, 0).bytes)]).await;
    lists(tab, &Vec::from_iter(files.keys().map(String::as_str))).await;
}

async fn edit(tab: &Tab, path: &str, text: &str) {
    let rows = "[...document.querySelectorAll('.file-list li button')]";
    let _: () =
        tab.evaluate(&format!("{rows}.find(it => it.textContent == '{path}').click()")).await;
    shows(tab, ".file .heading code", path).await;
    type_in_editor(tab, text).await;
    tab.click(".code-tabs [data-tab=Preview]").await;
}

async fn reaches(tab: &Tab, state: &str) {
    tab.read(&format!(".preview[data-state={state}]")).await;
}

/// The lines of the console, once the last has `text` in it.
async fn console(tab: &Tab, text: &str) -> Vec<String> {
    let unfold = "document.querySelector('.fold[aria-expanded=false]')?.click()";
    let probe = async || {
        let _: () = tab.evaluate(unfold).await;
        Some(tab.all(".console li").await)
            .filter(|lines| lines.last().is_some_and(|it| it.contains(text)))
    };
    eventually(&format!("{text:?} in the console"), probe).await
}

/// The name and the bytes of what a button saves.
async fn download(tab: &Tab, button: &str) -> (String, Vec<u8>) {
    let catch = "void (window.saved = new Promise(done => {
        let blob;
        URL.createObjectURL = (it) => ((blob = it), '');
        HTMLAnchorElement.prototype.click = async function () {
            done([this.download, [...await blob.bytes()]]);
        };
    }))";
    let _: () = tab.evaluate(catch).await;
    tab.click(button).await;
    tab.evaluate("saved").await
}
