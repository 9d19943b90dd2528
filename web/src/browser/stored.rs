//! What the browser remembers. Where storage is off, everything lasts as long as the page.
//!
//! A key's text form holds its format's version; all else has it in its storage key.

use leptos::prelude::window;
use pooled_protocol::invite::{DeviceKey, HostSecret, RoomId};
use wasm_bindgen::JsValue;
use web_sys::Storage;

const NAME: Slot = Slot { key: "pooled.name.1", storage: || window().local_storage() };
const THEME: Slot = Slot { key: "pooled.theme.1", storage: || window().local_storage() };
const DEVICE_KEY: Slot = Slot { key: "pooled.device", storage: || window().local_storage() };
/// Per tab: a reload keeps the room, and a new tab chooses one.
const HOST_SECRET: Slot = Slot { key: "pooled.host", storage: || window().session_storage() };
const JOINED: Slot = Slot { key: "pooled.joined.1", storage: || window().session_storage() };
const DRAFT: Slot = Slot { key: "pooled.draft.1", storage: || window().session_storage() };

pub fn name() -> Option<String> {
    NAME.read()
}

/// Only in the tab that has joined `room` before: no other host learns the name unasked.
pub fn name_in(room: RoomId) -> Option<String> {
    name().filter(|_| JOINED.read() == Some(room.to_string()))
}

pub fn keep_name(name: &str, room: RoomId) {
    keep_own_name(name);
    JOINED.write(&room.to_string());
}

pub fn keep_own_name(name: &str) {
    NAME.write(name);
}

pub fn theme() -> Option<String> {
    THEME.read()
}

pub fn keep_theme(theme: &str) {
    THEME.write(theme);
}

pub fn draft() -> Option<String> {
    DRAFT.read()
}

pub fn keep_draft(text: &str) {
    DRAFT.write(text);
}

/// Made on first use. A room knows the device by it, and lets it back in unasked.
pub fn device_key() -> DeviceKey {
    DEVICE_KEY.read().and_then(|text| DeviceKey::from_text(&text)).unwrap_or_else(|| {
        let key = DeviceKey::generate();
        DEVICE_KEY.write(&key.to_text());
        key
    })
}

pub fn host_secret() -> Option<HostSecret> {
    HostSecret::from_text(&HOST_SECRET.read()?)
}

pub fn keep_host_secret(secret: &HostSecret) {
    HOST_SECRET.write(&secret.to_text());
}

pub fn forget_host_secret() {
    HOST_SECRET.write("");
}

struct Slot {
    key: &'static str,
    storage: fn() -> Result<Option<Storage>, JsValue>,
}

impl Slot {
    fn read(&self) -> Option<String> {
        (self.storage)().ok()??.get_item(self.key).ok()?
    }

    fn write(&self, value: &str) {
        if let Ok(Some(storage)) = (self.storage)() {
            _ = storage.set_item(self.key, value);
        }
    }
}
