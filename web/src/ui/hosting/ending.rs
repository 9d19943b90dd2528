//! Ending the room, or one member's part in it. Each asks first.

use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::problem::Code;
use pooled_protocol::tab::SiteMode;
use pooled_protocol::view::{MemberId, MemberView};

use super::Hosting;
use super::keeper::Task;
use crate::browser::stored;
use crate::ui::dialog::dialog;
use crate::ui::parts::{button, prose};
use crate::ui::room::Room;

/// One dialog serves all rows, which are drawn anew whenever a member changes.
#[derive(Clone, Copy, Default)]
pub struct Kicking {
    open: RwSignal<bool>,
    member: StoredValue<Option<(MemberId, String)>>,
}

impl Kicking {
    pub fn button(self, member: &MemberView) -> AnyView {
        let (id, name) = (member.id, member.name.clone());
        let label = format!("Remove {name}");
        let ask = move |_| {
            self.member.set_value(Some((id, name.clone())));
            self.open.set(true);
        };
        let button =
            || view! { <button class="kick small" aria-label=label on:click=ask>"Remove"</button> };
        // Only the switch for API clients shuts that one out.
        (id != MemberId::OWN_BRIDGE).then(button).into_any()
    }

    pub fn dialog(self, room: Room) -> AnyView {
        let is_door_open = room.view(|room| room.open_door);
        let content = move || {
            let Some((member, name)) = self.member.get_value() else { return ().into_any() };
            let invite = match is_door_open.get() {
                true => "Since the door is open, the invite is replaced too.",
                false => "From another device, the invite still leads to the lobby.",
            };
            let kick = move |_| {
                self.open.set(false);
                room.send(ToHost::Kick(member));
            };
            let content = view! {
                <p><b>{name}</b> " is disconnected, and that device cannot come back. " {invite}</p>
                <div class="actions">
                    {button("", "Cancel", move |_| self.open.set(false))}
                    {button("confirm danger", "Remove", kick)}
                </div>
            };
            content.into_any()
        };
        dialog(self.open, "Remove from the room?", Box::new(content))
    }
}

pub fn menu_item(room: Room, hosting: Hosting) -> AnyView {
    let (Hosting { keeper, mode, .. }, open) = (hosting, RwSignal::new(false));
    let content = move || {
        let fate = match mode {
            SiteMode::BinaryHosts => {
                "`pooled` stops hosting. The chat is not saved: export it first to keep it."
            }
            _ if !keeper.has_copy() => "The chat is not saved: export it first to keep it.",
            _ if !keeper.is_saving() => {
                "The latest of the chat is not saved: export it first to keep it. An earlier copy \
                 stays in this browser unless you delete it."
            }
            SiteMode::Public => {
                "Unless you delete it, the chat stays saved in this browser, and `/room` offers to reopen it."
            }
            SiteMode::TabHosts => {
                "Unless you delete it, the chat stays saved in this browser: hosting again reopens \
                 it, and a later `pooled up` offers it. Either way, replaced invites and removed \
                 devices stay shut out."
            }
        };
        let end = move |erases| {
            move |_| {
                open.set(false);
                // First, so that a tab that waits for the room finds it gone.
                if erases {
                    keeper.order(Task::Erase);
                }
                room.send(ToHost::EndRoom);
            }
        };
        let content = view! {
            <p>"Everyone is disconnected, and the model stops. " {prose(fate)}</p>
            <div class="actions">
                {button("", "Cancel", move |_| open.set(false))}
                {keeper.has_copy().then(|| button("erase", "End and delete", end(true)))}
                {button("confirm danger", "End the room", end(false))}
            </div>
        };
        content.into_any()
    };
    let item = view! {
        <button id="end-room" class="menu-item" aria-haspopup="dialog" on:click=move |_| open.set(true)>
            <span>"End the room"</span>
        </button>
        {dialog(open, "End the room?", Box::new(content))}
    };
    item.into_any()
}

/// Once the room in this tab has ended.
pub fn aftermath(room: Room, hosting: Hosting) -> AnyView {
    let has_ended = room.select(|session| {
        session.trouble.as_ref().is_some_and(|it| it.problem.code == Code::RoomOver && !it.retrying)
    });
    let again = move || {
        if !has_ended.get() || hosting.mode == SiteMode::BinaryHosts {
            return None;
        }
        if hosting.mode == SiteMode::Public {
            stored::forget_host_secret();
        }
        let click = |_| _ = location().set_href("/room");
        let is_busy = move || hosting.keeper.is_busy();
        Some(view! {
            <div class="actions">
                <button id="host-again" class="primary" disabled=is_busy on:click=click>"Host again"</button>
            </div>
        })
    };
    again.into_any()
}
