//! `/join`: a guest, from the invite to the room.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use pooled_protocol::invite::{Invite, RoomId};
use pooled_protocol::limits::MAX_NAME_CHARS;

use super::parts::{focused, gate, problem};
use super::room::{self, Room};
use crate::browser::{address, link, stored};

pub fn page() -> AnyView {
    let invite: Invite = match location().href().unwrap_or_default().parse() {
        Ok(invite) => invite,
        Err(invalid) => return gate("This invite does not work", problem(&invalid, None)),
    };
    let given = address::query().0.get("name").map(|name| name.trim().to_owned());
    let name = RwSignal::new(given.or_else(|| stored::name_in(invite.ticket.room)));
    let screen = move || match name.get() {
        None => name_form(name, invite.ticket.room),
        Some(name) => {
            let key = stored::device_key();
            let room = Room::connect(|hear| link::through_relay(invite.clone(), key, name, hear));
            room::screen(room, None)
        }
    };
    screen.into_any()
}

fn name_form(name: RwSignal<Option<String>>, room: RoomId) -> AnyView {
    let input = focused::<leptos::html::Input>();
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        let typed = input.get_untracked().map(|input| input.value().trim().to_owned());
        stored::keep_name(typed.as_deref().unwrap_or_default(), room);
        name.set(typed);
    };
    let form = view! {
        <p class="muted">"Everyone in the room sees your name and your questions."</p>
        <form class="stack" on:submit=submit>
            <label class="field">
                "Your name"
                <input
                    id="name"
                    node_ref=input
                    value=stored::name()
                    required
                    pattern=r".*\S.*"
                    maxlength=MAX_NAME_CHARS
                    autocomplete="nickname"
                />
            </label>
            <button id="join" class="primary large">"Join the room"</button>
        </form>
    };
    gate("You are invited to a room", form.into_any())
}
