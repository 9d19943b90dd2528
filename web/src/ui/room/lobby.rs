//! The newcomer's side of the door. The host sees the same six digits.

use leptos::prelude::*;

use super::{Room, trouble};
use crate::ui::parts::gate;
use crate::wording;

pub fn waiting(room: Room, digits: u32) -> AnyView {
    let content = view! {
        <p class="muted" role="status">
            "The host sees your name and these digits, and can let you in."
        </p>
        <p id="digits">{wording::digits(digits)}</p>
        {trouble(room)}
    };
    gate("Waiting for the host", content.into_any())
}
