//! Files that the page hands over, and those that the browser keeps for it.

use js_sys::{Array, AsyncIterator, IteratorNext, Promise};
use leptos::prelude::{document, window};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, HtmlElement, Url};

// Plain http has none of these, which `web-sys` cannot say.
#[wasm_bindgen]
extern "C" {
    type Navigator;
    type Storage;
    type Folder;

    #[wasm_bindgen(method, getter)]
    fn storage(this: &Navigator) -> Option<Storage>;

    #[wasm_bindgen(method, catch, js_name = getDirectory)]
    fn root(this: &Storage) -> Result<Promise, JsValue>;

    #[wasm_bindgen(method, catch)]
    fn keys(this: &Folder) -> Result<AsyncIterator, JsValue>;
}

pub fn save_text(name: &str, text: &str) {
    let blob = Blob::new_with_str_sequence(&Array::of1(&text.into()));
    if let Ok(url) = blob.and_then(|blob| Url::create_object_url_with_blob(&blob)) {
        save_url(name, &url);
    }
}

pub fn save_url(name: &str, url: &str) {
    let link = document().create_element("a").expect("the tag is valid");
    _ = link.set_attribute("download", name).and_then(|()| link.set_attribute("href", url));
    link.unchecked_ref::<HtmlElement>().click();
}

/// Whether the origin's private file system holds anything.
pub async fn are_stored() -> bool {
    let first = async {
        let storage = window().navigator().unchecked_into::<Navigator>().storage()?;
        let root: Folder = storage.root().ok()?.await.ok()?.unchecked_into();
        root.keys().ok()?.next().ok()?.await.ok()
    };
    first.await.is_some_and(|first| !first.unchecked_ref::<IteratorNext>().done())
}
