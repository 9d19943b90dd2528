//! Beside the conversation: the invite, the members, the model and the pool.

use leptos::prelude::*;
use pooled_protocol::view::{MemberView, ModelState, ModelView, Role};

use super::{Host, Room, Side, agents, code, device, pool};
use crate::ui::parts::{live, notice};
use crate::wording;

pub fn view(room: Room, side: Side, open: RwSignal<bool>) -> AnyView {
    let is_in = room.select(|session| session.room.is_some());
    let panel = view! {
        <aside id="panel" aria-label="Room">
            {side.host().map(|host| host.invite(room))}
            {members(room, side.host())}
            {model(room, side.host(), open)}
            {side.lender().map(|lender| lender.section())}
            {pool::view(room, side.host())}
            {code::cards(room)}
            <section class="menu">
                {live(move || is_in.get().then(|| agents::item(room, side)).into_any())}
                {device::item(room, side)}
                {side.host().map(|host| host.menu(room))}
            </section>
        </aside>
    };
    panel.into_any()
}

fn model(room: Room, host: Option<Host>, panel_open: RwSignal<bool>) -> AnyView {
    // While it is being prepared, only its name is known.
    let model = room.view(|room| match &room.model {
        ModelState::Ready(model) => Some((model.id.clone(), Some(model.clone()))),
        ModelState::Preparing { id, .. } | ModelState::Short { id, .. } => Some((id.clone(), None)),
        ModelState::Absent | ModelState::Failed(_) => None,
    });
    let is_upstream = room.view(|room| room.upstream.is_some());
    let change = move |host: Host| {
        let click = move |_| {
            panel_open.set(false);
            room.coding.set(false);
            host.changing().set(true);
        };
        let is_fixed = move || is_upstream.get();
        view! { <button id="change-model" class="small" hidden=is_fixed on:click=click>"Change"</button> }
    };
    let section = move |(id, ready): (String, Option<ModelView>)| {
        view! {
            <section>
                <div class="heading"><h2>"Model"</h2> {host.map(change)}</div>
                <p class="model">{id}</p>
                {ready.map(|ready| facts(ready, host.is_some()))}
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

fn members(room: Room, host: Option<Host>) -> AnyView {
    let members = room.view(|room| room.members.clone());
    let you = room.select(|session| session.you());
    let row = move |member: MemberView| {
        let controls =
            host.filter(|_| member.role != Role::Host).map(|it| it.member(room, &member));
        let MemberView { id, name, role, .. } = member;
        let role = match role {
            Role::Host => Some("host"),
            Role::Bridge => Some("API bridge"),
            Role::Member => None,
        };
        let tags = [(you.get() == Some(id)).then_some("you"), role].into_iter().flatten();
        let tags = tags.map(|tag| view! { <span class="tag">{tag}</span> }).collect_view();
        view! { <li class="member"><span dir="auto">{name}</span> {tags} {controls}</li> }
    };
    let section = view! {
        <section hidden=move || members.read().is_empty()>
            <h2>"In the room"</h2>
            <ul class="members">{move || members.get().into_iter().map(row).collect_view()}</ul>
        </section>
    };
    section.into_any()
}
