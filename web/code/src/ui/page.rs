//! What the page lends Code mode.

use js_sys::{Function, Uint8Array};
use leptos::prelude::*;
use pooled_protocol::encode;
use pooled_protocol::frame::ToHost;
use wasm_bindgen::JsValue;

#[derive(Clone, Copy)]
pub struct Page(StoredValue<Lent, LocalStorage>);

struct Lent {
    send: Function,
    markdown: Function,
    highlight: Function,
}

impl Page {
    pub fn new(send: Function, markdown: Function, highlight: Function) -> Self {
        Self(StoredValue::new_local(Lent { send, markdown, highlight }))
    }

    pub fn send(self, frame: &ToHost) {
        _ = self.0.read_value().send.call1(&JsValue::NULL, &Uint8Array::from(&encode(frame)[..]));
    }

    /// Safe HTML.
    pub fn markdown(self, text: &str) -> String {
        html(self.0.read_value().markdown.call1(&JsValue::NULL, &text.into()))
    }

    /// Safe HTML. `language` may be a file's extension.
    pub fn highlight(self, code: &str, language: &str) -> String {
        html(self.0.read_value().highlight.call2(&JsValue::NULL, &code.into(), &language.into()))
    }
}

fn html(result: Result<JsValue, JsValue>) -> String {
    result.ok().and_then(|html| html.as_string()).unwrap_or_default()
}
