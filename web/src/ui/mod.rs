//! The screens, one for each path. A part of a screen is a function that returns its view.

mod bench;
mod form;
mod host;
mod join;
mod landing;
mod parts;
mod room;

use leptos::prelude::*;
use wasm_bindgen::prelude::*;

use crate::browser::{self, address};

#[wasm_bindgen(start)]
async fn start() {
    console_error_panic_hook::set_once();
    address::reload_when_stale();
    match location().pathname().unwrap_or_default().trim_end_matches('/') {
        "/join" => show(Box::new(join::page)),
        "/room" => show_with_site(host::page).await,
        "/bench" => show_with_site(bench::page).await,
        _ => show(Box::new(landing::page)),
    }
}

async fn show_with_site(page: fn(pooled_protocol::tab::Site) -> AnyView) {
    let site = browser::site().await;
    show(Box::new(move || match site {
        Ok(site) => page(site),
        Err(problem) => parts::gate("Pooled cannot start", parts::problem(&problem, None)),
    }));
}

/// Replaces the loading message of `index.html`.
fn show(page: Box<dyn FnOnce() -> AnyView>) {
    document().body().expect("index.html has a body").set_text_content(None);
    mount_to_body(page);
}
