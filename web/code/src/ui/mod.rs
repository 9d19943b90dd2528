//! Code mode in the page: its entry point, its state as signals, and its screens.

mod approval;
mod conversation;
mod editor;
mod layout;
mod link;
mod page;
pub mod parts;
mod projects;
mod runner;
mod sharing;
mod state;
pub mod storage;
pub mod timeline;
mod transfer;

use js_sys::Function;
use pooled_protocol::decode;
use wasm_bindgen::prelude::*;
use web_sys::HtmlElement;

pub use link::Link;
pub use page::Page;
pub use state::{App, Tab, Wish};

/// Draws Code mode in `root`, and returns the function that takes each encoded `ToCode`.
///
/// `send` takes an encoded `ToHost`. `markdown(text)` and `highlight(code, language)` are the
/// page's own, and return safe HTML.
#[wasm_bindgen]
pub fn mount(
    root: HtmlElement,
    send: Function,
    markdown: Function,
    highlight: Function,
) -> JsValue {
    console_error_panic_hook::set_once();
    let (made, app) = std::sync::mpsc::channel();
    let screen = move || {
        let app = App::new(Page::new(send, markdown, highlight));
        storage::start(app);
        runner::start(app);
        _ = made.send(app);
        layout::view(app)
    };
    leptos::mount::mount_to(root, screen).forget();
    let app = app.try_recv().expect("mounting draws at once");
    let hear =
        move |bytes: Vec<u8>| app.hear(decode(&bytes).expect("both modules are of one build"));
    Closure::<dyn Fn(Vec<u8>)>::new(hear).into_js_value()
}
