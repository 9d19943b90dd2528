//! The host's choice of a model.

use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::SiteMode;

use super::survey::Surveying;
use super::{Hosting, advice, local};
use crate::fit::{self, Fit};
use crate::ui::form::Figures;
use crate::ui::parts::{focused, problem, prose};
use crate::ui::room::Room;

const MODEL_HINT: &str = "A GGUF or safetensors model on Hugging Face.";
const BINARYS_CACHE: &str = "In a terminal, `pooled cache` lists and removes downloaded models.";
const CONTEXTS: [u32; 6] = [2_048, 4_096, 8_192, 16_384, 32_768, 65_536];

/// An `optional` one can be closed, since a model is ready or on its way.
pub fn view(room: Room, hosting: Hosting, failure: Option<Problem>, optional: bool) -> AnyView {
    let Hosting { form, changing, mode, .. } = hosting;
    let surveying = Surveying::start(hosting, optional);
    let (survey, is_in_tab) = (surveying.survey, mode != SiteMode::BinaryHosts);
    let figures =
        Figures { survey, pledges: room.view(|room| fit::pledges(&room.pool)), is_in_tab };
    Effect::new(move || form.suggest(fit::largest(&survey.read(), &figures.pledges.read())));
    let judged = Memo::new(move |_| form.judge(figures));
    let is_off = move || {
        let is_surveying = survey.read().models.is_empty() && surveying.trouble.read().is_none();
        let is_short = judged.read().as_ref().is_some_and(|(_, fit): &(_, Fit)| fit.is_short());
        is_short || form.lacks_files() || (form.is_suggested() && is_surveying)
    };
    let start = move || {
        if let Some(mut choices) = form.submit() {
            if let Some((appraisal, fit)) = judged.get_untracked() {
                fit::keep_to_verdict(&mut choices.options, &appraisal, fit);
            }
            hosting.start_model(room, choices.options);
        }
    };
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        start();
    };
    let close = move |_| changing.set(false);
    let keep = || view! { <button type="button" class="large" on:click=close>"Cancel"</button> };
    let local = is_in_tab.then(|| local::row(hosting, figures, start));
    let picker = view! {
        <form class="stage picker card stack" on:submit=submit>
            <div>
                <h2 tabindex="-1" node_ref=focused()>"Choose a model"</h2>
                <p class="muted">"It is downloaded once, and answers for the whole room."</p>
            </div>
            {failure.map(|failure| problem(&failure, None))}
            {form.models(MODEL_HINT, Some(figures), local)}
            <div class="fields three">
                {form.number("ctx", "Context in tokens", "Default".into())}
                {form.number("gb", "Memory in GB", "Automatic".into())}
                {form.executor()}
            </div>
            <datalist id="ctx-choices">{CONTEXTS.map(|tokens| view! { <option value=tokens /> })}</datalist>
            {form.mistake()}
            <div class="decision stack">
                {advice::view(hosting, judged, start)}
                <div class="actions">
                    <button id="start" class="primary large" disabled=is_off>"Start"</button>
                    {optional.then(keep)}
                </div>
            </div>
            {surveying.cached()}
            <p class="hint" hidden=mode == SiteMode::Public>{prose(BINARYS_CACHE)}</p>
        </form>
    };
    picker.into_any()
}
