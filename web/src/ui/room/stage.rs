//! What stands after the last exchange: the picker, the model's progress, or a first word.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::problem::Problem;
use pooled_protocol::view::ModelState;

use super::{Hosting, Room, busy};
use crate::ui::parts::{focused, meter, problem};
use crate::wording;

const MODEL_HINT: &str = "A GGUF or safetensors model on Hugging Face.";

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
        Some(ModelState::Failed(failure)) => Stage::Vacant(Some(failure.clone())),
        Some(_) if hosting.is_some_and(|hosting| hosting.changing.get()) => Stage::Changing,
        Some(ModelState::Preparing { .. }) => Stage::Preparing,
        Some(ModelState::Ready(_)) => Stage::Ready,
    });
    let card = move || match (stage.get(), hosting) {
        (Stage::Vacant(failure), Some(hosting)) => picker(room, hosting, failure, false),
        (Stage::Changing, Some(hosting)) => picker(room, hosting, None, true),
        (Stage::Vacant(failure), None) => vacant(failure),
        (Stage::Preparing, _) => preparing(room),
        (Stage::Ready, _) => {
            (move || room.exchanges().is_empty().then(|| welcome(hosting))).into_any()
        }
        (Stage::Unknown, _) | (Stage::Changing, None) => ().into_any(),
    };
    card.into_any()
}

fn picker(room: Room, hosting: Hosting, failure: Option<Problem>, optional: bool) -> AnyView {
    let Hosting { form, changing, .. } = hosting;
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        if let Some(choices) = form.submit() {
            room.send(ToHost::StartModel(choices.options));
            changing.set(false);
        }
    };
    let close = move |_| changing.set(false);
    let keep = || view! { <button type="button" class="large" on:click=close>"Cancel"</button> };
    let picker = view! {
        <form class="stage card stack" on:submit=submit>
            <div>
                <h2 tabindex="-1" node_ref=focused()>"Choose a model"</h2>
                <p class="muted">"It is downloaded once, and answers for the whole room."</p>
            </div>
            {failure.map(|failure| problem(&failure, None))}
            {form.models(MODEL_HINT)}
            <div class="fields">
                {form.tokens("ctx", "Context in tokens", "Default".into())} {form.executor()}
            </div>
            {form.mistake()}
            <div class="actions">
                <button id="start" class="primary large">"Start"</button>
                {optional.then(keep)}
            </div>
        </form>
    };
    picker.into_any()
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

fn preparing(room: Room) -> AnyView {
    let progress = Memo::new(move |_| match &*room.model.read() {
        Some(ModelState::Preparing { progress, .. }) => Some(*progress),
        _ => None,
    });
    let title = move || room.model.read().as_ref().map(|model| wording::model_state(model).1);
    view! { <div class="stage card stack"><h2>{title}</h2> {meter(progress)}</div> }.into_any()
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
