//! Keeps a tab that hosts or lends from being frozen, and its screen from locking.

use std::cell::Cell;
use std::rc::Rc;

use futures::FutureExt;
use futures::channel::oneshot;
use js_sys::Promise;
use leptos::ev;
use leptos::prelude::{WindowListenerHandle, document, window, window_event_listener};
use pooled_protocol::random;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{future_to_promise, spawn_local};

// `web-sys` has these only behind its flag for unstable APIs. Both need a secure context.
#[wasm_bindgen]
extern "C" {
    type Navigator;
    type LockManager;
    type WakeLock;
    type Sentinel;

    #[wasm_bindgen(method, getter)]
    fn locks(this: &Navigator) -> Option<LockManager>;

    #[wasm_bindgen(method, getter, js_name = wakeLock)]
    fn wake_lock(this: &Navigator) -> Option<WakeLock>;

    #[wasm_bindgen(method)]
    fn request(this: &LockManager, name: &str, hold: &JsValue);

    #[wasm_bindgen(method)]
    fn request(this: &WakeLock, kind: &str) -> Promise;

    #[wasm_bindgen(method)]
    fn release(this: &Sentinel);
}

/// Holds a Web Lock and the screen's wake lock until it is dropped.
pub struct Awake {
    _lock: oneshot::Sender<()>,
    screen: Screen,
    listener: Option<WindowListenerHandle>,
}

/// The latest request for the wake lock. The browser takes that back whenever the tab is hidden.
#[derive(Clone, Default)]
struct Screen(Rc<Cell<Option<Promise>>>);

impl Awake {
    pub fn new() -> Self {
        let (lock, dropped) = oneshot::channel();
        if let Some(locks) = navigator().locks() {
            let held = future_to_promise(dropped.map(|_| Ok(JsValue::NULL)));
            // A name of its own, so that it never waits for another tab's.
            let name = format!("pooled {}", u32::from_le_bytes(random()));
            locks.request(&name, &Closure::once_into_js(|| held));
        }
        let screen = Screen::default();
        screen.keep_on();
        let again = screen.clone();
        let listener = window_event_listener(ev::visibilitychange, move |_| again.keep_on());
        Self { _lock: lock, screen, listener: Some(listener) }
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        self.listener.take().into_iter().for_each(WindowListenerHandle::remove);
        let Some(request) = self.screen.0.take() else { return };
        spawn_local(async {
            if let Ok(sentinel) = request.await {
                sentinel.unchecked_into::<Sentinel>().release();
            }
        });
    }
}

impl Screen {
    fn keep_on(&self) {
        if let Some(wake_lock) = navigator().wake_lock()
            && !document().hidden()
        {
            let request = wake_lock.request("screen");
            self.0.set(Some(request.clone()));
            spawn_local(async { _ = request.await });
        }
    }
}

fn navigator() -> Navigator {
    window().navigator().unchecked_into()
}
