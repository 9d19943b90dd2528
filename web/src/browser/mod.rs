//! What the page needs of the browser. Chat needs nothing that plain http lacks.

pub mod address;
pub mod awake;
pub mod clipboard;
pub mod files;
pub mod gpu;
pub mod lending;
pub mod link;
mod loopback;
pub mod picture;
pub mod rooms;
pub mod stored;
pub mod theme;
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

pub fn has_touch() -> bool {
    leptos::prelude::window().navigator().max_touch_points() > 0
}

/// For a bug report.
pub fn description() -> String {
    let window = leptos::prelude::window();
    let navigator = window.navigator();
    let has = |name: &&str| js_sys::Reflect::has(&navigator, &(*name).into()) == Ok(true);
    let features = Vec::from_iter(["gpu", "storage", "locks", "wakeLock"].into_iter().filter(has));
    let context = if window.is_secure_context() { "Secure" } else { "Insecure" };
    let (agent, cores) =
        (navigator.user_agent().unwrap_or_default(), navigator.hardware_concurrency());
    format!("{agent}\n{context} context, {} cores, with [{}]", cores as u32, features.join(", "))
}

/// Calls `resized` between layout and paint, for as long as one of `elements` lives.
pub fn on_resize(elements: &[&web_sys::Element], resized: impl FnMut() + 'static) {
    let resized = Closure::<dyn FnMut()>::new(resized).into_js_value();
    let observer = ResizeObserver::new(resized.unchecked_ref()).expect("it is given a function");
    elements.iter().for_each(|element| observer.observe(element));
}

/// Returns once the sheet applies, or has failed to load.
pub async fn add_style_sheet(path: &str) {
    let document = leptos::prelude::document();
    let link: web_sys::HtmlElement =
        document.create_element("link").expect("a tag").unchecked_into();
    let settled = js_sys::Promise::new(&mut |settle, _| {
        link.set_onload(Some(&settle));
        link.set_onerror(Some(&settle));
    });
    _ = link.set_attribute("rel", "stylesheet").and(link.set_attribute("href", path));
    _ = document.head().expect("index.html has a head").append_child(&link);
    _ = settled.await;
}
