//! Both sides of the door. Each shows the same six digits.

use leptos::prelude::*;
use pooled_protocol::frame::{Kind, ToHost};
use pooled_protocol::view::Newcomer;

use super::{Room, composer, trouble};
use crate::ui::parts::gate;
use crate::wording;

/// The newcomer's screen.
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

/// The host's list.
pub fn newcomers(room: Room) -> AnyView {
    let lobby = room.view(|room| room.lobby.clone());
    // The host's tab is often in the background.
    Effect::new(move || match lobby.read().len() {
        0 => document().set_title("Pooled"),
        waiting => document().set_title(&format!("({waiting}) Pooled")),
    });
    let list = view! {
        <div class="lobby" aria-live="polite">
            <For each=move || lobby.get() key=|it| (it.id, it.digits) let:newcomer>
                {row(room, newcomer)}
            </For>
        </div>
    };
    list.into_any()
}

fn row(room: Room, Newcomer { id, name, kind, digits }: Newcomer) -> AnyView {
    let admit = move |allow| {
        move |click| {
            room.send(ToHost::Admit { member: id, allow });
            composer::take_focus_from(room, &click);
        }
    };
    let wish = match kind {
        Kind::Person => " wants to join",
        Kind::Bridge => " wants to connect as an API bridge",
    };
    let row = view! {
        <div class="newcomer" role="group" aria-label=name.clone()>
            <p>
                <b>{name.clone()}</b>
                {wish}
                <span class="hint">
                    "Their screen should show " <span class="digits">{wording::digits(digits)}</span>
                </span>
            </p>
            <div class="actions">
                <button class="deny" on:click=admit(false)>"Deny"</button>
                <button class="allow primary" on:click=admit(true)>"Allow"</button>
            </div>
        </div>
    };
    row.into_any()
}
