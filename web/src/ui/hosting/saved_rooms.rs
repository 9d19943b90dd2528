//! The rooms that this browser has saved: to reopen, to carry into today's room, or to delete.

use js_sys::{Date, JSON};
use leptos::prelude::*;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::tab::SiteMode;
use wasm_bindgen_futures::spawn_local;

use super::Hosting;
use super::keeper::{Task, explain};
use crate::browser::rooms::{Failure, Rooms};
use crate::saved::{Record, Unreadable};
use crate::ui::dialog::Confirmation;
use crate::ui::parts::hint;
use crate::ui::room::Room;
use crate::wording;

const REOPENING: &str = "A room comes back with its invite, members, settings and chat.";
const CARRYING: &str = "To continue one moves its chat and settings into this room. Guests see \
                        the last of what everyone saw, and only you see what was private.";
const DELETION: Confirmation = Confirmation {
    title: "Delete this room?",
    consequence: "Its chat, its settings and its invite are gone for good, unless a tab still \
                  hosts it and so saves it again.",
    verb: "Delete",
};

type Entry = (String, Result<Record, Unreadable>);

#[derive(Clone, Copy)]
pub struct SavedRooms {
    entries: RwSignal<Vec<Entry>>,
    /// Of a deletion.
    failure: RwSignal<Option<Failure>>,
    mode: SiteMode,
}

impl SavedRooms {
    pub fn new(mode: SiteMode) -> Self {
        Self { entries: RwSignal::default(), failure: RwSignal::default(), mode }
    }

    /// Storage that fails has no rooms here. The room that opens says why.
    pub async fn refresh(self) {
        let entries = async { Rooms::open().await?.list().await }.await;
        self.entries.set(entries.unwrap_or_default());
    }

    pub fn can_reopen_any(self) -> bool {
        self.entries.read_untracked().iter().any(|entry| self.secret_of(entry).is_some())
    }

    pub fn to_reopen(self, reopen: impl Fn(HostSecret) + Copy + Send + Sync + 'static) -> AnyView {
        let row = move |entry: &Entry| {
            let secret = self.secret_of(entry);
            let is_listed = secret.is_some() || entry.1.is_err();
            let action = secret.map(|secret| {
                view! { <button class="reopen small" on:click=move |_| reopen(secret.clone())>"Reopen"</button> }.into_any()
            });
            is_listed.then(|| self.row(entry, action, || {}))
        };
        let rows = move || self.entries.read().iter().filter_map(row).collect();
        (move || self.list("Saved in this browser", REOPENING, rows())).into_any()
    }

    /// Only a public relay takes any secret.
    fn secret_of(self, (_, record): &Entry) -> Option<HostSecret> {
        record.as_ref().ok()?.host_secret().filter(|_| self.mode == SiteMode::Public)
    }

    fn list(self, title: &'static str, about: &str, rows: Vec<AnyView>) -> Option<AnyView> {
        let is_listed = !rows.is_empty();
        let list = view! {
            <div class="saved-rooms">
                <h2>{title}</h2>
                {hint(about)}
                <ul>{rows}</ul>
                {move || self.failure.read().as_ref().map(explain)}
            </div>
        };
        is_listed.then(|| list.into_any())
    }

    fn row(
        self,
        (id, record): &Entry,
        action: Option<AnyView>,
        deleted: impl Fn() + Copy + Send + Sync + 'static,
    ) -> AnyView {
        let (title, facts) = match record {
            Ok(record) if record.topic.is_empty() => ("A room with no chat".into(), facts(record)),
            Ok(record) => (record.topic.clone(), facts(record)),
            Err(why) => ("A room that cannot be read".into(), format!("It {}.", why.cause())),
        };
        let (id, asking) = (StoredValue::new(id.clone()), RwSignal::new(false));
        let delete = move || {
            let id = id.get_value();
            spawn_local(async move {
                self.failure.set(async { Rooms::open().await?.delete(&id).await }.await.err());
                self.refresh().await;
                deleted();
            });
        };
        let row = view! {
            <li>
                <div><b dir="auto">{title}</b> <span class="hint">{facts}</span></div>
                {action}
                <button class="delete small" on:click=move |_| asking.set(true)>"Delete"</button>
                {DELETION.view(asking, delete)}
            </li>
        };
        row.into_any()
    }
}

/// In a room with no chat yet, those of earlier runs of `pooled up`, which cannot be reopened.
pub fn offer(room: Room, hosting: Hosting) -> AnyView {
    let Hosting { saved, keeper, mode, .. } = hosting;
    if mode == SiteMode::BinaryHosts {
        return ().into_any();
    }
    let own = StoredValue::new(hosting.invite.read_value().ticket.room.to_string());
    spawn_local(async move {
        _ = remove_spent(&own.get_value()).await;
        saved.refresh().await;
    });
    let row = move |entry @ (id, record): &Entry| {
        let action = match record {
            Ok(_) if *id == *own.read_value() || saved.secret_of(entry).is_some() => return None,
            Ok(_) => {
                let id = id.clone();
                let carry = move |_| keeper.order(Task::Carry(id.clone()));
                let is_busy = move || keeper.is_busy();
                Some(view! { <button class="carry small primary" disabled=is_busy on:click=carry>"Continue"</button> }.into_any())
            }
            // On a public relay, the screen before the room has listed the others.
            Err(_) if mode == SiteMode::Public && *id != *own.read_value() => return None,
            Err(_) => None,
        };
        Some(saved.row(entry, action, move || keeper.order(Task::CatchUp)))
    };
    let is_declined = RwSignal::new(false);
    let is_open = room.select(|session| session.room.is_some());
    let is_offered = Memo::new(move |_| {
        is_open.get() && !is_declined.get() && room.chat.read().exchanges().is_empty()
    });
    let offer = move || {
        let rows =
            is_offered.get().then(|| saved.entries.read().iter().filter_map(row).collect())?;
        let list = saved.list("Earlier chats", CARRYING, rows)?;
        let decline = move |_| is_declined.set(true);
        Some(view! {
            <div id="earlier">
                {list}
                <button class="dismiss" aria-label="Not now" on:click=decline>"×"</button>
            </div>
        })
    };
    offer.into_any()
}

/// Each run of `pooled up` leaves a room, chat or not.
async fn remove_spent(own: &str) -> Result<(), Failure> {
    let rooms = Rooms::open().await?;
    for (id, record) in rooms.list().await? {
        if id != own && record.is_ok_and(|record| record.is_spent()) {
            rooms.delete(&id).await?;
        }
    }
    Ok(())
}

fn facts(record: &Record) -> String {
    let style = JSON::parse(r#"{"dateStyle": "medium", "timeStyle": "short"}"#).unwrap_or_default();
    let time = Date::new(&(record.saved_at as f64).into()).to_locale_string("en", &style);
    let guests = record.charter.admitted.len() as u32;
    wording::dotted([
        Some(time.into()),
        (record.exchanges > 0).then(|| wording::count(record.exchanges, "exchange")),
        (guests > 0).then(|| wording::count(guests, "guest")),
        record.charter.model.as_ref().map(|options| options.model.id()),
    ])
}
