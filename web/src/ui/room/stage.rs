//! What stands after the last exchange: the picker, the model's progress, or a first word.

use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::settings::Audience;
use pooled_protocol::view::ModelState;

use super::{Host, Room, Side, busy};
use crate::ui::parts::{coded_hint, meter, problem, prose};
use crate::wording;

const STARTS_BY_ITSELF: &str = "It starts by itself once members lend that much.";

/// The model's state without its progress, which changes too often to redraw a card for.
#[derive(Clone, PartialEq)]
enum Stage {
    Unknown,
    /// With the last model's failure, if it failed.
    Vacant(Option<Problem>),
    Changing,
    Preparing,
    Short,
    Ready,
}

pub fn view(room: Room, side: Side) -> AnyView {
    let host = side.host();
    let stage = Memo::new(move |_| match &*room.model.read() {
        None => Stage::Unknown,
        Some(ModelState::Absent) => Stage::Vacant(None),
        Some(ModelState::Failed(failure)) => Stage::Vacant(Some(failure.clone())),
        Some(_) if host.is_some_and(|host| host.changing().get()) => Stage::Changing,
        Some(ModelState::Short { .. }) => Stage::Short,
        Some(ModelState::Preparing { .. }) => Stage::Preparing,
        Some(ModelState::Ready(_)) => Stage::Ready,
    });
    let is_empty = Memo::new(move |_| room.chat.read().exchanges().is_empty());
    let card = move || match (stage.get(), host) {
        (Stage::Vacant(failure), Some(host)) => host.picker(room, failure, false),
        (Stage::Changing, Some(host)) => host.picker(room, None, true),
        (Stage::Vacant(failure), None) => vacant(room, failure),
        (Stage::Preparing, _) => preparing(room, host.is_some()),
        (Stage::Short, _) => short(room, side),
        (Stage::Ready, _) => (move || is_empty.get().then(|| welcome(room, host))).into_any(),
        (Stage::Unknown, _) | (Stage::Changing, None) => ().into_any(),
    };
    card.into_any()
}

fn vacant(room: Room, failure: Option<Problem>) -> AnyView {
    let waiting = match room.session.read_untracked().room.as_ref().and_then(|room| room.upstream) {
        Some(_) => "Waiting for the server that runs the model",
        None => "Waiting for the host to start a model",
    };
    let stage = view! {
        <div class="stage quiet stack">
            {failure.map(|failure| problem(&failure, None))}
            {busy(waiting)}
        </div>
    };
    stage.into_any()
}

fn preparing(room: Room, is_host: bool) -> AnyView {
    let progress = Memo::new(move |_| match &*room.model.read() {
        Some(ModelState::Preparing { progress, .. }) => Some(*progress),
        _ => None,
    });
    card(room, is_host, meter(progress))
}

/// It is no failure: the model starts by itself once enough is pledged.
fn short(room: Room, side: Side) -> AnyView {
    let text = move || {
        let Some(ModelState::Short { problem, .. }) = room.model.get() else { return None };
        let missing = match problem.code {
            Code::PledgesShort { missing: missing @ 1.. } => Some(wording::at_least(missing)),
            _ => None,
        };
        let (advice, details) = match missing {
            // The message's other remedies are the host's.
            Some(_) => (STARTS_BY_ITSELF, side.host().map_or("", |_| &problem.message)),
            None => (&*problem.message, ""),
        };
        let text = view! {
            <p id="missing">{missing.map(|missing| format!("{missing} missing"))}</p>
            <p class="muted">{prose(advice)}</p>
            {coded_hint(problem.code, details)}
        };
        Some(text.into_any())
    };
    let content = view! { <div>{text}</div> {side.lender().map(|lender| lender.call())} };
    card(room, side.host().is_some(), content.into_any())
}

/// For a model that is on its way.
fn card(room: Room, is_host: bool, content: AnyView) -> AnyView {
    let title = move || room.model.read().as_ref().map(|model| wording::model_state(model).1);
    let is_upstream = room.view(|room| room.upstream.is_some());
    let cancel = move |_| room.send(ToHost::CancelModel);
    let card = view! {
        <div class="stage card stack">
            <h2>{title}</h2>
            {content}
            <div class="actions" hidden=move || !is_host || is_upstream.get()>
                <button id="cancel-model" on:click=cancel>"Cancel"</button>
            </div>
        </div>
    };
    card.into_any()
}

fn welcome(room: Room, host: Option<Host>) -> AnyView {
    // Such a member's screen stays empty, whatever it asks.
    let is_blind = room.view(|room| room.settings.audience == Audience::Host);
    let is_blind = move || is_blind.get() && host.is_none();
    let in_this_tab = host.is_some_and(|host| host.is_in_this_tab());
    let stage = view! {
        <div class="stage quiet">
            <h2>"Ready for a question"</h2>
            <p class="muted" hidden=move || !is_blind()>"Its answer shows on the host's screen alone."</p>
            <p class="hint" hidden=!in_this_tab>"The model runs in this tab: keep it open."</p>
        </div>
    };
    stage.into_any()
}
