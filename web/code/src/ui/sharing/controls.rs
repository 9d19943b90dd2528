//! In the bar: others' projects, and the dialog that says who may see this one.

use leptos::prelude::*;

use super::{Place, Sharing};
use crate::sharing::Access;
use crate::ui::parts::{button, dialog};

const CHOICES: [(Access, &str, &str, &str); 3] = [
    (Access::Private, "private", "Private", "Only you see it."),
    (
        Access::Watch,
        "watch",
        "The room can watch",
        "The whole timeline, with what the agent has read, and the preview's files.",
    ),
    (
        Access::Drive,
        "drive",
        "The room can drive",
        "Others also send requests to your agent. Only you approve and undo.",
    ),
];

pub fn view(sharing: Sharing) -> AnyView {
    let open = RwSignal::new(false);
    let label = move || match sharing.access.get() {
        Access::Private => "Share",
        Access::Watch => "Shared: watch",
        Access::Drive => "Shared: drive",
    };
    let controls = view! {
        <div class="sharing">
            <span class="figures busy" role="status" hidden=move || sharing.downloads.read().is_empty()>"Downloading"</span>
            {showcases(sharing)}
            <button id="share" aria-haspopup="dialog" class:live=move || sharing.access.get() != Access::Private on:click=move |_| open.set(true)>
                {label}
            </button>
        </div>
        {dialog(open, "Share this project", move || (access(sharing), card(sharing)).into_any())}
    };
    controls.into_any()
}

fn showcases(sharing: Sharing) -> AnyView {
    let link = sharing.app.link;
    let owners = Memo::new(move |_| {
        let room = link.room.read();
        let others =
            room.iter().flat_map(|room| &room.members).filter(|it| Some(it.id) != link.you.get());
        others
            .filter_map(|it| Some((it.id, it.name.clone(), it.showcase.clone()?.title)))
            .collect::<Vec<_>>()
    });
    let offer = move |(owner, name, title): (_, String, String)| {
        view! {
            <button class="watch" title=title aria-haspopup="dialog" on:click=move |_| sharing.go(Place::Project(owner))>
                "Watch " <b>{name}</b>
            </button>
        }
    };
    (move || owners.get().into_iter().map(offer).collect_view()).into_any()
}

fn access(sharing: Sharing) -> AnyView {
    let is_on_disk = sharing.app.project.read_untracked().on_disk;
    let choice = move |(access, value, name, hint): (
        Access,
        &'static str,
        &'static str,
        &'static str,
    )| {
        let is_barred = is_on_disk && access == Access::Drive;
        view! {
            <label>
                <input
                    type="radio"
                    name="access"
                    value=value
                    disabled=is_barred
                    prop:checked=move || sharing.access.get() == access
                    on:change=move |_| sharing.allow(access)
                />
                <span>{name} <span class="hint">{if is_barred { "A folder on disk cannot be driven." } else { hint }}</span></span>
            </label>
        }
    };
    view! { <fieldset class="access" aria-label="Who sees it">{CHOICES.map(choice)}</fieldset> }
        .into_any()
}

fn card(sharing: Sharing) -> AnyView {
    let note = RwSignal::new(
        "Everyone in the room can open and download the app as it is now.".to_owned(),
    );
    let post = move || {
        note.set(sharing.share().err().unwrap_or("The card is in the room's panel.".into()))
    };
    let card = view! {
        <div class="post-card">{button("primary", "Post a card", post)} <p class="hint" role="status">{note}</p></div>
    };
    card.into_any()
}
