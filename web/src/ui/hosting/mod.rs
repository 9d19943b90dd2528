//! The parts of the room's screen that only the host has.

mod dealing;
mod invite;
mod picker;
mod requests;

use leptos::prelude::*;
use pooled_protocol::invite::{HostSecret, Invite};
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{Site, SiteMode};

use super::form::Form;
use super::parts::notices;
use super::room::{HostParts, Room};
use crate::query::Query;

#[derive(Clone, Copy)]
pub struct Hosting {
    invite: StoredValue<Invite>,
    site: StoredValue<(Site, HostSecret)>,
    in_this_tab: bool,
    form: Form,
    changing: RwSignal<bool>,
    /// The link names a model, which is about to start: no picker is drawn for that moment.
    pub starting: RwSignal<bool>,
    notices: RwSignal<Vec<String>>,
}

impl Hosting {
    pub fn new(site: Site, secret: HostSecret, query: Query, notices: Vec<String>) -> Self {
        let origin = location().origin().unwrap_or_default();
        Self {
            invite: StoredValue::new(secret.invite(site.invite_origin.as_ref().unwrap_or(&origin))),
            in_this_tab: site.mode != SiteMode::BinaryHosts,
            site: StoredValue::new((site, secret)),
            form: Form::new(query),
            changing: RwSignal::new(false),
            starting: RwSignal::new(false),
            notices: RwSignal::new(notices),
        }
    }
}

impl HostParts for Hosting {
    fn is_in_this_tab(&self) -> bool {
        self.in_this_tab
    }

    fn changing(&self) -> RwSignal<bool> {
        self.changing
    }

    fn alerts(&self, room: Room) -> AnyView {
        (notices(self.notices), requests::view(room)).into_any()
    }

    fn invite(&self, room: Room) -> AnyView {
        invite::view(room, *self)
    }

    fn picker(&self, room: Room, failure: Option<Problem>, optional: bool) -> AnyView {
        if self.starting.get() {
            return ().into_any();
        }
        picker::view(room, *self, failure, optional)
    }

    fn verdict(&self, room: Room, lender: DeviceId) -> AnyView {
        dealing::verdict(room, lender)
    }

    fn dealing(&self, room: Room) -> AnyView {
        dealing::view(room)
    }
}
