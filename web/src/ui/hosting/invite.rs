//! The invite, and what those who have it may do unasked.

use leptos::html::Input;
use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::view::RoomView;

use super::Hosting;
use crate::ui::parts::{copy_button, prose};
use crate::ui::room::Room;

const LOOPBACK: &str =
    "This link works only on this computer. For other devices, run `pooled up --lan`.";

struct Setting {
    /// Its URL option.
    key: &'static str,
    label: &'static str,
    /// When shut, and when open.
    hints: [&'static str; 2],
    is_open: fn(&RoomView) -> bool,
    frame: fn(bool) -> ToHost,
}

const DOOR: Setting = Setting {
    key: "open_door",
    label: "Open door",
    hints: ["You approve each newcomer.", "Anyone with the link comes straight in."],
    is_open: |room| room.open_door,
    frame: ToHost::SetOpenDoor,
};

const LENDING: Setting = Setting {
    key: "open_lending",
    label: "Open lending",
    hints: ["You approve each lender.", "Any member may lend, and so recover much of the text."],
    is_open: |room| room.pool.open_lending,
    frame: ToHost::SetOpenLending,
};

pub fn view(room: Room, hosting: Hosting) -> AnyView {
    let invite = hosting.invite.get_value();
    let field = NodeRef::<Input>::new();
    let select = move || _ = field.get_untracked().inspect(|field| field.select());
    let section = view! {
        <section>
            <h2><label for="invite">"Invite"</label></h2>
            <div class="invite">
                <input id="invite" node_ref=field readonly value=invite.to_string() on:focus=move |_| select() />
                {copy_button(invite.to_string(), select)}
            </div>
            {invite.is_loopback().then(|| view! { <p class="hint">{prose(LOOPBACK)}</p> })}
            {[DOOR, LENDING].map(|setting| switch(room, hosting, setting))}
        </section>
    };
    section.into_any()
}

fn switch(room: Room, hosting: Hosting, setting: Setting) -> AnyView {
    let Setting { key, label, hints, is_open, frame } = setting;
    let open = room.view(is_open);
    // The switch moves when the room says so, and thus never shows what is not so.
    let click = move |_| {
        let opens = !open.get_untracked();
        room.send(frame(opens));
        // A reload must not open what the host has shut.
        hosting.form.keep(key, if opens { "1" } else { "" });
    };
    let switch = view! {
        <button
            id=key.replace('_', "-")
            class="switch"
            role="switch"
            aria-checked=move || open.get().to_string()
            on:click=click
        >
            <span>{label} <span class="hint">{move || hints[usize::from(open.get())]}</span></span>
        </button>
    };
    switch.into_any()
}
