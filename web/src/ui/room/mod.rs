//! The room's screen, which host and guests share, and the door before it.

mod agents;
mod code;
pub mod composer;
mod device;
mod header;
mod insecure;
mod lender;
mod lobby;
mod log;
mod panel;
mod pool;
mod queue;
mod row;
mod side;
mod stage;
mod state;
mod toolbar;
mod transcript;

pub use lender::Lender;
use leptos::prelude::*;
use side::Host;
pub use side::{HostParts, Side};
pub use state::Room;

use super::parts::{busy, gate, live, notices, problem};
use crate::browser::awake::WARNINGS;
use crate::session::{Standing, Trouble};

const HOST_AWAY: &str = "The host is reconnecting. You rejoin by yourself, and your draft is kept.";

pub fn screen(room: Room, side: Side) -> AnyView {
    let door = room.select(|session| match session.standing {
        Standing::Admitted { .. } | Standing::CutOff => None,
        waiting => Some(waiting),
    });
    let screen = move || match door.get() {
        None => inside(room, side),
        Some(Standing::Lobby { digits }) => lobby::waiting(room, digits),
        Some(_) => outside(room, side.host().is_some()),
    };
    screen.into_any()
}

fn outside(room: Room, is_host: bool) -> AnyView {
    let retrying = room.select(|session| Some(session.trouble.as_ref()?.retrying));
    let screen = move || match (retrying.get(), is_host) {
        (None, true) => gate("Opening the room", busy("Reaching the relay")),
        (None, false) => gate("Joining the room", busy("Reaching the host")),
        (Some(true), true) => gate("Waiting to open the room", trouble(room)),
        (Some(true), false) => gate("The room is not open yet", trouble(room)),
        (Some(false), true) => gate("The room cannot open", trouble(room)),
        (Some(false), false) => gate("You cannot join this room", trouble(room)),
    };
    screen.into_any()
}

fn inside(room: Room, side: Side) -> AnyView {
    // On a narrow screen the panel takes the conversation's place while it is open.
    let panel_open = RwSignal::new(false);
    let refusal = room.select(|session| session.refusal.clone());
    let dismiss = move || room.session.write().refusal = None;
    let copy_code = |click| _ = transcript::copy_code(&click);
    let screen = view! {
        <div class="room" class:panel-open=panel_open class:coding=room.coding on:click=copy_code>
            {header::view(room, panel_open)}
            <main>
                <div class="alerts">
                    {trouble(room)}
                    {move || refusal.get().map(|why| problem(&why, Some(Box::new(dismiss))))}
                    {side.alerts(room)}
                    {notices(WARNINGS.clone().into())}
                </div>
                {transcript::view(room, stage::view(room, side))}
                <div class="desk">
                    {pool::pause(room)}
                    {queue::view(room)}
                    {composer::view(room)}
                    {toolbar::view(room, side.host().is_some())}
                </div>
                <div id="code">{code::view(room)}</div>
            </main>
            {panel::view(room, side, panel_open)}
        </div>
    };
    screen.into_any()
}

/// What is wrong with the link, for as long as it is.
fn trouble(room: Room) -> AnyView {
    let trouble = room.select(|session| (session.awaits_host(), session.trouble.clone()));
    live(move || match trouble.get() {
        (true, _) => view! { <div id="host-away">{busy(HOST_AWAY)}</div> }.into_any(),
        (_, None) => ().into_any(),
        (_, Some(Trouble { problem: cause, retrying })) => {
            (problem(&cause, None), retrying.then(|| busy("Trying again"))).into_any()
        }
    })
}
