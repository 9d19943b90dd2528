//! What the host's screen and a guest's do not share.

use leptos::prelude::*;
use pooled_protocol::agents::ApiAddress;
use pooled_protocol::invite::Invite;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::Problem;
use pooled_protocol::view::MemberView;

use super::{Lender, Room};

#[derive(Clone, Copy)]
pub enum Side {
    Host(Host),
    Guest(Lender),
}

pub type Host = &'static dyn HostParts;

/// Reached only through this trait, so that the guest's bundle holds none of them.
pub trait HostParts: Sync {
    /// Whether the room ends with this tab.
    fn is_in_this_tab(&self) -> bool;

    /// Before any rotation.
    fn first_invite(&self) -> Invite;

    /// The bridge of `pooled up`.
    fn api(&self) -> Option<ApiAddress>;

    /// Whether the picker is open although a model is ready or on its way.
    fn changing(&self) -> RwSignal<bool>;

    fn alerts(&self, room: Room) -> AnyView;

    fn invite(&self, room: Room) -> AnyView;

    fn picker(&self, room: Room, failure: Option<Problem>, optional: bool) -> AnyView;

    fn verdict(&self, room: Room, lender: DeviceId) -> AnyView;

    fn dealing(&self, room: Room) -> AnyView;

    /// At the end of another member's row.
    fn member(&self, room: Room, member: &MemberView) -> AnyView;

    /// The host's rows of the panel's menu, each a `dialog::menu_item`.
    fn menu(&self, room: Room) -> AnyView;
}

impl Side {
    pub fn host(self) -> Option<Host> {
        if let Self::Host(host) = self { Some(host) } else { None }
    }

    pub fn lender(self) -> Option<Lender> {
        if let Self::Guest(lender) = self { Some(lender) } else { None }
    }

    pub fn first_invite(self) -> Invite {
        match self {
            Self::Host(host) => host.first_invite(),
            Self::Guest(lender) => lender.invite(),
        }
    }

    pub fn alerts(self, room: Room) -> AnyView {
        match self {
            Self::Host(host) => host.alerts(room),
            Self::Guest(lender) => lender.alerts(),
        }
    }
}
