//! The invite, and what those who have it may do unasked.

use leptos::html::Input;
use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::invite::Invite;
use pooled_protocol::view::RoomView;

use super::Hosting;
use crate::qr::Qr;
use crate::ui::dialog::{Confirmation, dialog};
use crate::ui::parts::{copy_button, hint};
use crate::ui::room::Room;

const LOOPBACK: &str =
    "This link works only on this computer. For other devices, run `pooled up --lan`.";
const ROTATION: Confirmation = Confirmation {
    title: "Make a new invite?",
    consequence: "The present link and QR code stop working, and the lobby is cleared. Those whom \
                  you have let in stay.",
    verb: "Replace the invite",
};

struct Setting {
    /// Its URL option.
    key: &'static str,
    id: &'static str,
    label: &'static str,
    /// When shut, and when open.
    hints: [&'static str; 2],
    is_open: fn(&RoomView) -> bool,
    frame: fn(bool) -> ToHost,
}

const DOOR: Setting = Setting {
    key: "open_door",
    id: "open-door",
    label: "Open door",
    hints: ["You approve each newcomer.", "Anyone with the link comes straight in."],
    is_open: |room| room.open_door,
    frame: ToHost::SetOpenDoor,
};

const LENDING: Setting = Setting {
    key: "open_lending",
    id: "open-lending",
    label: "Open lending",
    hints: ["You approve each lender.", "Any member may lend, and so recover much of the text."],
    is_open: |room| room.pool.open_lending,
    frame: ToHost::SetOpenLending,
};

pub fn view(room: Room, hosting: Hosting) -> AnyView {
    let (invite, rotating) = (current(room, hosting), RwSignal::new(false));
    let takes_lenders = room.view(|room| room.upstream.is_none());
    let section = view! {
        <section hidden=move || invite.read().is_none()>
            <h2>"Invite"</h2>
            {move || invite.get().map(|invite| link("invite", &invite))}
            <div class="actions">
                <button id="show-qr" class="small" on:click=move |_| hosting.showing_qr.set(true)>"QR code"</button>
                <button id="rotate" class="small" on:click=move |_| rotating.set(true)>"New invite"</button>
            </div>
            {door_switch(room, hosting, DOOR)}
            {move || takes_lenders.get().then(|| door_switch(room, hosting, LENDING))}
            {ROTATION.view(rotating, move || room.send(ToHost::Rotate))}
        </section>
    };
    section.into_any()
}

pub fn qr_dialog(room: Room, hosting: Hosting) -> AnyView {
    let invite = current(room, hosting);
    let content = move || invite.get().map(|invite| (qr(&invite), link("shown-invite", &invite)));
    dialog(hosting.showing_qr, "Scan to join", Box::new(move || content.into_any()))
}

/// `hints` are for off and for on.
pub fn switch(
    id: &'static str,
    label: &'static str,
    hints: [&'static str; 2],
    is_on: Memo<bool>,
    turn: impl Fn(bool) + 'static,
) -> AnyView {
    let switch = view! {
        <button
            id=id
            type="button"
            class="switch"
            role="switch"
            aria-checked=move || is_on.get().to_string()
            on:click=move |_| turn(!is_on.get_untracked())
        >
            <span>{label} <span class="hint">{move || hints[usize::from(is_on.get())]}</span></span>
        </button>
    };
    switch.into_any()
}

/// `None` while the room has not said, since a link that has been replaced must not be shown.
fn current(room: Room, hosting: Hosting) -> Memo<Option<Invite>> {
    room.view_with(move |room| Some(hosting.invite.read_value().with_secret(room.invite?)))
}

fn link(id: &'static str, invite: &Invite) -> AnyView {
    let field = NodeRef::<Input>::new();
    let select = move || _ = field.get_untracked().inspect(|field| field.select());
    let link = view! {
        <div class="invite">
            <input id=id aria-label="Invite" node_ref=field readonly value=invite.to_string() on:focus=move |_| select() />
            {copy_button(invite.to_string(), select)}
        </div>
        {invite.is_loopback().then(|| hint(LOOPBACK))}
    };
    link.into_any()
}

/// Dark on light in either theme, which is all that some scanners read.
fn qr(invite: &Invite) -> Option<AnyView> {
    let Qr { size, path } = Qr::of(&invite.to_string())?;
    let code = view! {
        <svg id="qr" role="img" aria-label="The invite as a QR code" viewBox=format!("0 0 {size} {size}") shape-rendering="crispEdges">
            <rect width=size height=size fill="#fff" />
            <path d=path fill="#000" />
        </svg>
    };
    Some(code.into_any())
}

fn door_switch(room: Room, hosting: Hosting, setting: Setting) -> AnyView {
    let Setting { key, id, label, hints, is_open, frame } = setting;
    // The switch moves when the room says so, and thus never shows what is not so.
    switch(id, label, hints, room.view(is_open), move |opens| {
        room.send(frame(opens));
        // Where the room is not saved, a reload must not open what the host has shut.
        hosting.form.keep(key, if opens { "1" } else { "" });
    })
}
