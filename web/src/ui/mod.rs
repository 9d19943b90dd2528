//! The screens, one for each path. A part of a screen is a function that returns its view.

mod bench;
mod dialog;
mod form;
mod host;
mod hosting;
mod join;
mod landing;
mod naming;
mod parts;
mod room;

use leptos::prelude::*;

use crate::browser::{self, address};

pub fn start_guest() {
    show(if begin() == "/join" { Box::new(join::page) } else { Box::new(landing::page) });
}

pub async fn start_host() {
    let page = if begin() == "/bench" { bench::page } else { host::page };
    let style = browser::add_style_sheet("/assets/host.css");
    let (site, ()) = futures::future::join(browser::site(), style).await;
    show(Box::new(move || match site {
        Ok(site) => page(site),
        Err(problem) => parts::gate("Pooled cannot start", parts::problem(&problem, None)),
    }));
}

/// Gives the path.
fn begin() -> String {
    console_error_panic_hook::set_once();
    crate::browser::theme::restore();
    address::reload_when_stale();
    location().pathname().unwrap_or_default().trim_end_matches('/').into()
}

/// Replaces the loading message of `index.html`.
fn show(page: Box<dyn FnOnce() -> AnyView>) {
    document().body().expect("index.html has a body").set_text_content(None);
    mount_to_body(page);
}
