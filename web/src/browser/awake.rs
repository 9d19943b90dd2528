//! Keeps a hosting tab from being frozen, and its screen from locking.

use js_sys::Promise;
use leptos::ev;
use leptos::prelude::{document, window, window_event_listener};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::spawn_local;

// `web-sys` has these only behind its flag for unstable APIs. Both need a secure context.
#[wasm_bindgen]
extern "C" {
    type Navigator;
    type LockManager;
    type WakeLock;

    #[wasm_bindgen(method, getter)]
    fn locks(this: &Navigator) -> Option<LockManager>;

    #[wasm_bindgen(method, getter, js_name = wakeLock)]
    fn wake_lock(this: &Navigator) -> Option<WakeLock>;

    #[wasm_bindgen(method)]
    fn request(this: &LockManager, name: &str, hold: &JsValue);

    #[wasm_bindgen(method)]
    fn request(this: &WakeLock, kind: &str) -> Promise;
}

/// Lasts until the tab closes.
pub fn stay_awake(lock_name: &str) {
    if let Some(locks) = navigator().locks() {
        let forever = Closure::once_into_js(|| Promise::new(&mut |_, _| {}));
        locks.request(lock_name, &forever);
    }
    keep_screen_on();
    // The browser takes the wake lock back whenever the tab is hidden.
    window_event_listener(ev::visibilitychange, |_| keep_screen_on());
}

fn keep_screen_on() {
    if let Some(wake_lock) = navigator().wake_lock()
        && !document().hidden()
    {
        spawn_local(async move { _ = wake_lock.request("screen").await });
    }
}

fn navigator() -> Navigator {
    window().navigator().unchecked_into()
}
