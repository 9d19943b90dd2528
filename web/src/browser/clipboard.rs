//! Copying, also on plain http, which has no clipboard API.

use leptos::prelude::{document, window};
use wasm_bindgen::JsCast;
use web_sys::{HtmlDocument, HtmlElement, HtmlTextAreaElement};

/// Whether it worked.
pub async fn copy(text: &str) -> bool {
    let clipboard = window().navigator().clipboard();
    !clipboard.is_undefined() && clipboard.write_text(text).await.is_ok()
        || copy_selection(text) == Some(true)
}

fn copy_selection(text: &str) -> Option<bool> {
    let page: HtmlDocument = document().unchecked_into();
    let focused = page.active_element();
    let field: HtmlTextAreaElement = page.create_element("textarea").ok()?.unchecked_into();
    field.set_class_name("clipboard");
    field.set_read_only(true);
    field.set_value(text);
    // Outside an open dialog nothing can be selected.
    let parent = page
        .query_selector("dialog[open]")
        .ok()?
        .or_else(|| page.query_selector("body").ok()?)?;
    parent.append_child(&field).ok()?;
    _ = field.focus();
    field.select();
    let copied = page.exec_command("copy").ok();
    field.remove();
    focused.inspect(|element| _ = element.unchecked_ref::<HtmlElement>().focus());
    copied
}
