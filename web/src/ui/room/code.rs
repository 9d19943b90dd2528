//! Code mode's place in the page. Its module is loaded on demand.

use leptos::prelude::*;

use super::Room;

/// Fills `#code`, which is on screen while `room.coding` is set. `Room::tap` hears the link.
pub fn view(_room: Room) -> AnyView {
    ().into_any()
}

/// The panel's `section` of shared projects.
pub fn cards(_room: Room) -> AnyView {
    ().into_any()
}
