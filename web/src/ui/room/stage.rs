//! What stands after the last exchange: the picker, the model's progress, or a first word.

use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::problem::Problem;
use pooled_protocol::view::ModelState;

use super::{Hosting, Room, busy, picker};
use crate::ui::parts::{meter, problem};
use crate::wording;

/// The model's state without its progress, which changes too often to redraw a card for.
#[derive(Clone, PartialEq)]
enum Stage {
    Unknown,
    /// With the last model's failure, if it failed.
    Vacant(Option<Problem>),
    Changing,
    Preparing,
    Ready,
}

pub fn view(room: Room, hosting: Option<Hosting>) -> AnyView {
    let stage = Memo::new(move |_| match &*room.model.read() {
        None => Stage::Unknown,
        Some(ModelState::Absent) => Stage::Vacant(None),
        Some(ModelState::Failed(failure) | ModelState::Short { problem: failure, .. }) => {
            Stage::Vacant(Some(failure.clone()))
        }
        Some(_) if hosting.is_some_and(|hosting| hosting.changing.get()) => Stage::Changing,
        Some(ModelState::Preparing { .. }) => Stage::Preparing,
        Some(ModelState::Ready(_)) => Stage::Ready,
    });
    let card = move || match (stage.get(), hosting) {
        (Stage::Vacant(failure), Some(hosting)) => picker::view(room, hosting, failure, false),
        (Stage::Changing, Some(hosting)) => picker::view(room, hosting, None, true),
        (Stage::Vacant(failure), None) => vacant(failure),
        (Stage::Preparing, _) => preparing(room, hosting.is_some()),
        (Stage::Ready, _) => {
            (move || room.exchanges().is_empty().then(|| welcome(hosting))).into_any()
        }
        (Stage::Unknown, _) | (Stage::Changing, None) => ().into_any(),
    };
    card.into_any()
}

fn vacant(failure: Option<Problem>) -> AnyView {
    let stage = view! {
        <div class="stage quiet stack">
            {failure.map(|failure| problem(&failure, None))}
            {busy("Waiting for the host to start a model")}
        </div>
    };
    stage.into_any()
}

fn preparing(room: Room, is_host: bool) -> AnyView {
    let progress = Memo::new(move |_| match &*room.model.read() {
        Some(ModelState::Preparing { progress, .. }) => Some(*progress),
        _ => None,
    });
    let title = move || room.model.read().as_ref().map(|model| wording::model_state(model).1);
    let cancel = move |_| room.send(ToHost::CancelModel);
    let card = view! {
        <div class="stage card stack">
            <h2>{title}</h2>
            {meter(progress)}
            <div class="actions" hidden=!is_host>
                <button id="cancel-model" on:click=cancel>"Cancel"</button>
            </div>
        </div>
    };
    card.into_any()
}

fn welcome(hosting: Option<Hosting>) -> AnyView {
    let in_this_tab = hosting.is_some_and(|hosting| hosting.in_this_tab);
    let stage = view! {
        <div class="stage quiet">
            <h2>"Ready for the first question"</h2>
            <p class="muted">"Everyone in the room shares this conversation."</p>
            <p class="hint" hidden=!in_this_tab>"The model runs in this tab: keep it open."</p>
        </div>
    };
    stage.into_any()
}
