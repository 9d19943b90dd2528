//! What one tab remembers over a reload. Each key ends in its format's version.

use leptos::prelude::window;

pub const OPEN_PROJECT: Slot = Slot("pooled.project.1");
pub const DRAFT: Slot = Slot("pooled.request.1");

pub struct Slot(&'static str);

impl Slot {
    pub fn read(&self) -> Option<String> {
        window().session_storage().ok()??.get_item(self.0).ok()?
    }

    pub fn write(&self, value: &str) {
        if let Ok(Some(storage)) = window().session_storage() {
            _ = storage.set_item(self.0, value);
        }
    }
}
