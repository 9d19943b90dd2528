//! The address bar.

use js_sys::Array;
use leptos::ev;
use leptos::prelude::{location, window, window_event_listener};
use wasm_bindgen::JsValue;
use web_sys::UrlSearchParams;

use crate::query::Query;

/// The URL's options, and a notice for each bad one.
pub fn query() -> (Query, Vec<String>) {
    let search = location().search().unwrap_or_default();
    let params = UrlSearchParams::new_with_str(&search).expect("any text is a query");
    Query::from_url(params.entries().into_iter().flatten().filter_map(|pair| {
        let pair = Array::from(&pair);
        Some((pair.get(0).as_string()?, pair.get(1).as_string()?))
    }))
}

/// Sets one option in the address bar. A blank value removes it.
pub fn keep(key: &str, value: &str) {
    let (mut shown, _) = query();
    shown.set(key, value.into());
    show_query(&shown);
}

/// Writes the options back, so that a reload keeps them.
pub fn show_query(query: &Query) {
    let params = UrlSearchParams::new().expect("it takes no argument");
    query.pairs().for_each(|(key, value)| params.append(key, value));
    let url = format!("{}?{}", location().pathname().unwrap_or_default(), params.to_string());
    replace(&(url.trim_end_matches('?').to_owned() + &location().hash().unwrap_or_default()));
}

/// Removes `#KEY=VALUE` from the address bar and its history, and gives the value.
pub fn take_fragment(key: &str) -> Option<String> {
    let hash = location().hash().ok()?;
    let value = hash.strip_prefix(&format!("#{key}="))?;
    replace(&(location().pathname().ok()? + &location().search().ok()?));
    Some(value.into())
}

/// Another invite pasted into this tab differs only in its fragment, which loads nothing. A page
/// that returns from the back-forward cache has already left its room.
pub fn reload_when_stale() {
    window_event_listener(ev::hashchange, |_| _ = location().reload());
    window_event_listener(ev::pageshow, |event| {
        if event.persisted() {
            _ = location().reload();
        }
    });
}

fn replace(url: &str) {
    if let Ok(history) = window().history() {
        _ = history.replace_state_with_url(&JsValue::NULL, "", Some(url));
    }
}
