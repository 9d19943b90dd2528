//! The model's state, and the switches between chat, Code mode and the panel.

use leptos::prelude::*;

use super::Room;
use crate::ui::parts::{brand, segments};
use crate::wording;

pub fn view(room: Room, panel_open: RwSignal<bool>) -> AnyView {
    let state = room.select(wording::headline);
    // Also when a card in the panel opens Code mode.
    Effect::new(move || {
        room.coding.track();
        panel_open.set(false);
    });
    let choose = move |mode| room.coding.set(mode == 1);
    let modes = &[("mode-chat", "Chat"), ("mode-code", "Code")];
    let header = view! {
        <header>
            <h1 class="brand">{brand()}</h1>
            <p id="model-state" role="status" data-state=move || state.read().0>
                {move || state.get().1}
            </p>
            {segments("Mode", modes, Signal::derive(move || room.coding.get().into()), choose)}
            <button
                id="panel-toggle"
                aria-controls="panel"
                aria-expanded=move || panel_open.get().to_string()
                on:click=move |_| panel_open.update(|open| *open = !*open)
            >
                "Room"
            </button>
        </header>
    };
    header.into_any()
}
