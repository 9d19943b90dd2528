//! `/join`: a guest, from the invite to the room.

use leptos::prelude::*;
use pooled_protocol::invite::{Invite, RoomId};
use pooled_protocol::options::ModelOptions;
use pooled_protocol::tab::Loan;

use super::naming;
use super::parts::{gate, notice, problem};
use super::room::{self, Lender, Room, Side};
use crate::browser::{address, has_touch, link, stored};
use crate::query::Choices;

pub fn page() -> AnyView {
    let invite: Invite = match location().href().unwrap_or_default().parse() {
        Ok(invite) => invite,
        Err(invalid) => return gate("This invite does not work", problem(&invalid, None)),
    };
    let (query, notices) = address::query();
    let Choices { options, name: given, direct, .. } =
        query.choices().expect("a URL's bad values are left out");
    let ModelOptions { gb, executor, threads, .. } = options;
    let name = RwSignal::new(given.or_else(|| stored::name_in(invite.ticket.room)));
    let screen = move || match name.get() {
        None => name_form(name, invite.ticket.room, query.get("gb")),
        Some(name) => {
            let (invite, key, direct) = (invite.clone(), stored::device_key(), direct.clone());
            let has_touch = has_touch();
            let loan = Loan { invite, key, name, gb, executor, threads, direct, has_touch };
            let Loan { invite, key, name, .. } = loan.clone();
            let pledge = gb.map(|gb| (f64::from(gb) * 1e9) as u64);
            let room = Room::connect(|hear| link::through_relay(invite, key, name, pledge, hear));
            let lender = Lender::new(room, loan, query.get("gb"), notices.clone());
            room::screen(room, Side::Guest(lender))
        }
    };
    screen.into_any()
}

fn name_form(name: RwSignal<Option<String>>, room: RoomId, gb: Option<&str>) -> AnyView {
    let lends = gb.map(|gb| format!("This link also lends {gb} GB of this device's memory."));
    let named = Box::new(move |typed: String| {
        stored::keep_name(&typed, room);
        name.set(Some(typed));
    });
    let form = view! {
        <p class="muted">"Everyone in the room sees your name. The room says who sees your questions."</p>
        {lends.map(|text| notice(&text, None))}
        {naming::form(stored::name(), None, ("join", "Join the room"), named)}
    };
    gate("You are invited to a room", form.into_any())
}
