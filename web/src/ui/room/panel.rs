//! Beside the conversation: the invite, the model and the members.

use leptos::html::Input;
use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::view::{MemberView, ModelState, ModelView, Role};

use super::{Hosting, Room};
use crate::ui::parts::{copy_button, notice, prose};
use crate::wording;

const LOOPBACK: &str =
    "This link works only on this computer. For other devices, run `pooled up --lan`.";

pub fn view(room: Room, hosting: Option<Hosting>, open: RwSignal<bool>) -> AnyView {
    let panel = view! {
        <aside id="panel" aria-label="Room">
            {hosting.map(|hosting| invite(room, hosting))}
            {model(room, hosting, open)}
            {members(room)}
        </aside>
    };
    panel.into_any()
}

fn invite(room: Room, hosting: Hosting) -> AnyView {
    let invite = hosting.invite.get_value();
    let field = NodeRef::<Input>::new();
    let select = move || _ = field.get_untracked().inspect(|field| field.select());
    let section = view! {
        <section>
            <h2><label for="invite">"Invite"</label></h2>
            <div class="invite">
                <input id="invite" node_ref=field readonly value=invite.to_string() on:focus=move |_| select() />
                {copy_button(invite.to_string(), select)}
            </div>
            {invite.is_loopback().then(|| view! { <p class="hint">{prose(LOOPBACK)}</p> })}
            {open_door(room, hosting)}
        </section>
    };
    section.into_any()
}

fn open_door(room: Room, hosting: Hosting) -> AnyView {
    let open = room.view(|room| room.open_door);
    // The switch moves when the room says so, and thus never shows what is not so.
    let click = move |_| {
        let opens = !open.get_untracked();
        room.send(ToHost::SetOpenDoor(opens));
        // A reload must not open a door that the host has shut.
        hosting.form.keep("open_door", if opens { "1" } else { "" });
    };
    let hint = move || match open.get() {
        true => "Anyone with the link comes straight in.",
        false => "You approve each newcomer.",
    };
    let switch = view! {
        <button
            id="open-door"
            class="switch"
            role="switch"
            aria-checked=move || open.get().to_string()
            on:click=click
        >
            <span>"Open door" <span class="hint">{hint}</span></span>
        </button>
    };
    switch.into_any()
}

fn model(room: Room, hosting: Option<Hosting>, panel_open: RwSignal<bool>) -> AnyView {
    // While it is being prepared, only its name is known.
    let model = room.view(|room| match &room.model {
        ModelState::Ready(model) => Some((model.id.clone(), Some(model.clone()))),
        ModelState::Preparing { id, .. } | ModelState::Short { id, .. } => Some((id.clone(), None)),
        ModelState::Absent | ModelState::Failed(_) => None,
    });
    let change = move |hosting: Hosting| {
        let click = move |_| {
            panel_open.set(false);
            hosting.changing.set(true);
        };
        view! { <button id="change-model" class="small" on:click=click>"Change"</button> }
    };
    let section = move |(id, ready): (String, Option<ModelView>)| {
        view! {
            <section>
                <div class="heading"><h2>"Model"</h2> {hosting.map(change)}</div>
                <p class="model">{id}</p>
                {ready.map(|ready| facts(ready, hosting.is_some()))}
            </section>
        }
    };
    (move || model.get().map(section)).into_any()
}

fn facts(ModelView { device, context, notices, .. }: ModelView, is_host: bool) -> AnyView {
    // Their remedies are for the host's device, and a guest would try them on its own.
    let notices = notices.iter().filter(|_| is_host);
    let context = context.map_or("Unknown".into(), |tokens| wording::count(tokens, "token"));
    let facts = view! {
        <dl><dt>"Runs on"</dt> <dd>{device}</dd> <dt>"Context"</dt> <dd>{context}</dd></dl>
        {notices.map(|text| notice(text, None)).collect_view()}
    };
    facts.into_any()
}

fn members(room: Room) -> AnyView {
    let members = room.view(|room| room.members.clone());
    let you = room.select(|session| session.you());
    let row = move |MemberView { id, name, role }| {
        let role = match role {
            Role::Host => Some("host"),
            Role::Bridge => Some("API bridge"),
            Role::Member => None,
        };
        let tags = [(you.get() == Some(id)).then_some("you"), role].into_iter().flatten();
        let tags = tags.map(|tag| view! { <span class="tag">{tag}</span> }).collect_view();
        view! { <li class="member"><span dir="auto">{name}</span> {tags}</li> }
    };
    let section = view! {
        <section hidden=move || members.read().is_empty()>
            <h2>"In the room"</h2>
            <ul class="members">{move || members.get().into_iter().map(row).collect_view()}</ul>
        </section>
    };
    section.into_any()
}
