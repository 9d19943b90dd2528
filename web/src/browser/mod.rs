//! What the page needs of the browser. Chat needs nothing that plain http lacks.

pub mod address;
pub mod awake;
pub mod lending;
pub mod link;
pub mod stored;
pub mod worker;

use pooled_protocol::problem::Problem;
use pooled_protocol::tab::Site;
use wasm_bindgen::prelude::*;
use web_sys::ResizeObserver;

pub async fn site() -> Result<Site, Problem> {
    let fetch = async {
        let response = gloo_net::http::Request::get("/site.json").send().await.ok()?;
        serde_wasm_bindgen::from_value(js_sys::JSON::parse(&response.text().await.ok()?).ok()?).ok()
    };
    fetch.await.ok_or_else(Site::unreachable)
}

/// Whether it worked. Plain http has no clipboard.
pub async fn copy(text: &str) -> bool {
    let clipboard = leptos::prelude::window().navigator().clipboard();
    !clipboard.is_undefined() && clipboard.write_text(text).await.is_ok()
}

/// Calls `resized` between layout and paint, for as long as one of `elements` lives.
pub fn on_resize(elements: &[&web_sys::Element], resized: impl FnMut() + 'static) {
    let resized = Closure::<dyn FnMut()>::new(resized).into_js_value();
    let observer = ResizeObserver::new(resized.unchecked_ref()).expect("it is given a function");
    elements.iter().for_each(|element| observer.observe(element));
}
