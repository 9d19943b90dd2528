//! The parts of the room's screen that only the host has.

mod advice;
mod dealing;
mod ending;
mod invite;
mod keeper;
mod local;
mod opening;
mod picker;
mod requests;
mod saved_rooms;
mod settings;
mod start;
mod survey;

use std::rc::Rc;

pub use keeper::{Recalled, Secret};
use leptos::prelude::*;
pub use opening::{Opening, screen};
use pooled_protocol::agents::ApiAddress;
use pooled_protocol::frame::ToHost;
use pooled_protocol::invite::{HostSecret, Invite};
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{Site, SiteMode};
use pooled_protocol::view::MemberView;
pub use saved_rooms::SavedRooms;
pub use start::view as start;

use self::ending::Kicking;
use self::keeper::Keeper;
use super::form::Form;
use super::parts::{notices, problem, prose};
use super::room::{HostParts, Room};
use crate::browser::worker::Worker;

#[derive(Clone, Copy)]
struct Hosting {
    /// As the room began, before any rotation.
    invite: StoredValue<Invite>,
    site: StoredValue<(Site, HostSecret)>,
    mode: SiteMode,
    /// Where the room runs in this tab.
    worker: StoredValue<Option<Rc<Worker>>, LocalStorage>,
    keeper: Keeper,
    saved: SavedRooms,
    kicking: Kicking,
    showing_qr: RwSignal<bool>,
    form: Form,
    changing: RwSignal<bool>,
    /// A model is about to start unasked: no picker is drawn for that moment.
    starting: RwSignal<bool>,
    /// The picked model that ran before a reload, until it is picked again.
    awaited: RwSignal<Option<String>>,
    notices: RwSignal<Vec<String>>,
}

impl Hosting {
    fn start_model(self, room: Room, options: ModelOptions) {
        if let (ModelName::Picked(_), Some(worker)) = (&options.model, self.worker.get_value()) {
            worker.post_files(&self.form.picked.read_untracked().files);
        }
        room.send(ToHost::StartModel(options));
        self.awaited.set(None);
        self.changing.set(false);
    }
}

impl HostParts for Hosting {
    fn is_in_this_tab(&self) -> bool {
        self.mode != SiteMode::BinaryHosts
    }

    fn first_invite(&self) -> Invite {
        self.invite.get_value()
    }

    fn api(&self) -> Option<ApiAddress> {
        self.site.read_value().0.api.clone()
    }

    fn changing(&self) -> RwSignal<bool> {
        self.changing
    }

    fn alerts(&self, room: Room) -> AnyView {
        let (saving, earlier) = (self.keeper.alert(), saved_rooms::offer(room, *self));
        (
            ending::aftermath(room, *self),
            notices(self.notices),
            saving,
            earlier,
            requests::view(room),
        )
            .into_any()
    }

    fn invite(&self, room: Room) -> AnyView {
        invite::view(room, *self)
    }

    fn menu(&self, room: Room) -> AnyView {
        let (hosting, is_open) = (*self, room.select(|session| session.room.is_some()));
        let items = move || {
            (settings::menu_item(room), ending::menu_item(room, hosting), hosting.keeper.status())
        };
        (move || is_open.get().then(items)).into_any()
    }

    fn member(&self, _: Room, member: &MemberView) -> AnyView {
        self.kicking.button(member)
    }

    fn picker(&self, room: Room, failure: Option<Problem>, optional: bool) -> AnyView {
        if room.view(|room| room.upstream.is_some()).get_untracked() {
            let waiting = view! {
                <div class="stage quiet stack">
                    {failure.map(|failure| problem(&failure, None))}
                    <p class="busy" role="status">"Waiting for the server that runs the model"</p>
                </div>
            };
            return waiting.into_any();
        }
        if self.starting.get() {
            return ().into_any();
        }
        untrack(|| picker::view(room, *self, failure, optional))
    }

    fn verdict(&self, room: Room, lender: DeviceId) -> AnyView {
        dealing::verdict(room, lender)
    }

    fn dealing(&self, room: Room) -> AnyView {
        dealing::view(room)
    }
}

/// A problem that the room goes on despite.
fn warning(problem: &Problem) -> AnyView {
    let code = problem.code.name();
    let notice = view! {
        <div class="notice" role="status" data-code=code>
            <p>{prose(&problem.message)} " " <span class="code">{code}</span></p>
        </div>
    };
    notice.into_any()
}
