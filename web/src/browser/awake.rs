//! Keeps a tab that hosts or lends from being frozen, and its screen from locking.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::LazyLock;

use futures::FutureExt;
use futures::channel::oneshot;
use js_sys::Promise;
use leptos::ev;
use leptos::prelude::*;
use pooled_protocol::random;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::{future_to_promise, spawn_local};
use web_sys::EventTarget;

use super::loopback::Loopback;

/// Where browsers and systems begin to save energy.
const LOW_BATTERY: f64 = 0.2;

const MAY_SLEEP: &str = "This browser does not keep the screen on. Keep the device from sleeping: \
                         that would stop its work for the room.";
const MAY_RUN_OUT: &str = "The battery is low: plug this device in, or it may slow down or stop \
                           its work for the room.";

/// What may yet stop this device, each until it has passed or is dismissed.
pub static WARNINGS: LazyLock<ArcRwSignal<Vec<String>>> = LazyLock::new(Default::default);

// `web-sys` has these only behind its flag for unstable APIs. All need a secure context.
#[wasm_bindgen]
extern "C" {
    type Navigator;
    type LockManager;
    type WakeLock;
    type Sentinel;
    #[wasm_bindgen(extends = EventTarget)]
    #[derive(Clone)]
    type Battery;

    #[wasm_bindgen(method, getter)]
    fn locks(this: &Navigator) -> Option<LockManager>;

    #[wasm_bindgen(method, getter, js_name = wakeLock)]
    fn wake_lock(this: &Navigator) -> Option<WakeLock>;

    #[wasm_bindgen(method, catch, js_name = getBattery)]
    fn battery(this: &Navigator) -> Result<Promise, JsValue>;

    #[wasm_bindgen(method)]
    fn request(this: &LockManager, name: &str, hold: &JsValue);

    #[wasm_bindgen(method)]
    fn request(this: &WakeLock, kind: &str) -> Promise;

    #[wasm_bindgen(method)]
    fn release(this: &Sentinel);

    #[wasm_bindgen(method, getter)]
    fn level(this: &Battery) -> f64;

    #[wasm_bindgen(method, getter)]
    fn charging(this: &Battery) -> bool;
}

/// Holds a Web Lock and the screen's wake lock until it is dropped.
pub struct Awake {
    _lock: oneshot::Sender<()>,
    vigil: Rc<Vigil>,
    listener: Option<WindowListenerHandle>,
}

#[derive(Default)]
struct Vigil {
    /// The latest request for the wake lock. The browser takes that back whenever the tab is hidden.
    screen: Cell<Option<Promise>>,
    /// Opened when the tab is first hidden: one in view is never frozen.
    loopback: OnceCell<Option<Loopback>>,
    may_sleep: Cell<bool>,
    may_run_out: Cell<bool>,
}

impl Awake {
    pub fn new() -> Self {
        let (lock, dropped) = oneshot::channel();
        if let Some(locks) = navigator().locks() {
            let held = future_to_promise(dropped.map(|_| Ok(JsValue::NULL)));
            // A name of its own, so that it never waits for another tab's.
            let name = format!("pooled {}", u32::from_le_bytes(random()));
            locks.request(&name, &Closure::once_into_js(|| held));
        }
        let vigil = Rc::new(Vigil::default());
        vigil.keep();
        spawn_local(watch_battery(vigil.clone()).map(drop));
        let again = vigil.clone();
        let listener = window_event_listener(ev::visibilitychange, move |_| again.keep());
        Self { _lock: lock, vigil, listener: Some(listener) }
    }
}

impl Drop for Awake {
    fn drop(&mut self) {
        self.listener.take().into_iter().for_each(WindowListenerHandle::remove);
        let Some(request) = self.vigil.screen.take() else { return };
        spawn_local(async {
            if let Ok(sentinel) = request.await {
                sentinel.unchecked_into::<Sentinel>().release();
            }
        });
    }
}

impl Vigil {
    fn keep(self: &Rc<Self>) {
        if document().hidden() {
            self.loopback.get_or_init(Loopback::open);
            return;
        }
        let request = navigator().wake_lock().map(|wake_lock| wake_lock.request("screen"));
        self.screen.set(request.clone());
        let this = self.clone();
        spawn_local(async move {
            let is_held = match request {
                Some(request) => request.await.is_ok(),
                None => false,
            };
            // A tab that was hidden meanwhile is refused for that alone.
            if !document().hidden() {
                warn(&this.may_sleep, MAY_SLEEP, !is_held);
            }
        });
    }
}

impl Drop for Vigil {
    fn drop(&mut self) {
        warn(&self.may_sleep, MAY_SLEEP, false);
        warn(&self.may_run_out, MAY_RUN_OUT, false);
    }
}

/// Only Chromium tells of the battery.
async fn watch_battery(vigil: Rc<Vigil>) -> Result<(), JsValue> {
    let battery: Battery = navigator().battery()?.await?.unchecked_into();
    let (watched, vigil) = (battery.clone(), Rc::downgrade(&vigil));
    let check = move || {
        let is_low = !watched.charging() && watched.level() <= LOW_BATTERY;
        vigil.upgrade().inspect(|vigil| warn(&vigil.may_run_out, MAY_RUN_OUT, is_low));
    };
    check();
    let check = Closure::<dyn Fn()>::new(check).into_js_value();
    battery.add_event_listener_with_callback("levelchange", check.unchecked_ref())?;
    battery.add_event_listener_with_callback("chargingchange", check.unchecked_ref())
}

/// Only a change counts, so a warning that was dismissed does not return for the same cause.
fn warn(held: &Cell<bool>, warning: &str, holds: bool) {
    if held.replace(holds) != holds {
        let mut warnings = WARNINGS.write();
        let place = warnings.iter().position(|shown| shown == warning);
        match place {
            _ if holds => warnings.push(warning.into()),
            Some(place) => _ = warnings.remove(place),
            None => {}
        }
    }
}

fn navigator() -> Navigator {
    window().navigator().unchecked_into()
}
