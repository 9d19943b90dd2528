//! The host's choice of a model, with what each takes and what this browser has cached.

use futures::StreamExt;
use leptos::ev::SubmitEvent;
use leptos::prelude::*;
use pooled_protocol::frame::ToHost;
use pooled_protocol::options::ModelName;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{CachedModel, FromWorker, SiteMode, Survey, ToWorker};

use super::Hosting;
use crate::browser::worker::Worker;
use crate::fit::{self, Fit};
use crate::ui::form::Figures;
use crate::ui::parts::{focused, problem, prose};
use crate::ui::room::Room;
use crate::wording;

const MODEL_HINT: &str = "A GGUF or safetensors model on Hugging Face.";
const NEEDS_LENDERS: &str = "Once started, it waits for members to lend the rest: send them the \
                             invite. More memory or a smaller context also helps.";
const NEEDS_HOST: &str = "The embedding and the output head stay on the host, and do not fit: \
                          allow more memory, or choose a smaller model.";
const BINARYS_CACHE: &str = "In a terminal, `pooled cache` lists and removes downloaded models.";

/// The figures need the engine, which only a Worker has.
#[derive(Clone, Copy, Default)]
struct Surveying {
    survey: RwSignal<Survey>,
    /// Set to have a model removed.
    remove: RwSignal<Option<ModelName>>,
    trouble: RwSignal<Option<Problem>>,
}

/// An `optional` one can be closed, since a model is ready or on its way.
pub fn view(room: Room, hosting: Hosting, failure: Option<Problem>, optional: bool) -> AnyView {
    let Hosting { form, changing, .. } = hosting;
    let surveying = Surveying::start(hosting);
    let figures =
        Figures { survey: surveying.survey, pledges: room.view(|room| fit::pledges(&room.pool)) };
    let fit = Memo::new(move |_| form.fit(figures));
    let is_hopeless = move || matches!(fit.get(), Some(Fit::BeyondHost(_)));
    let advice = move || match fit.get()? {
        Fit::Missing(_) => Some(prose(NEEDS_LENDERS)),
        Fit::BeyondHost(_) => Some(prose(NEEDS_HOST)),
        _ => None,
    };
    let submit = move |event: SubmitEvent| {
        event.prevent_default();
        if let Some(choices) = form.submit() {
            room.send(ToHost::StartModel(choices.options));
            changing.set(false);
        }
    };
    let close = move |_| changing.set(false);
    let keep = || view! { <button type="button" class="large" on:click=close>"Cancel"</button> };
    let is_public = hosting.site.read_value().0.mode == SiteMode::Public;
    let picker = view! {
        <form class="stage card stack" on:submit=submit>
            <div>
                <h2 tabindex="-1" node_ref=focused()>"Choose a model"</h2>
                <p class="muted">"It is downloaded once, and answers for the whole room."</p>
            </div>
            {failure.map(|failure| problem(&failure, None))}
            {form.models(MODEL_HINT, Some(figures))}
            <div class="fields three">
                {form.number("ctx", "Context in tokens", "Default".into())}
                {form.number("gb", "Memory in GB", "No limit".into())}
                {form.executor()}
            </div>
            {form.mistake()}
            <p id="advice" class="hint" role="status">{advice}</p>
            <div class="actions">
                <button id="start" class="primary large" disabled=is_hopeless>"Start"</button>
                {optional.then(keep)}
            </div>
            {surveying.cached()}
            <p class="hint" hidden=is_public>{prose(BINARYS_CACHE)}</p>
        </form>
    };
    picker.into_any()
}

impl Surveying {
    /// Follows the form for as long as the picker is shown.
    fn start(hosting: Hosting) -> Self {
        let surveying = Self::default();
        let Self { survey, remove, trouble } = surveying;
        let (worker, mut messages) = Worker::start();
        Effect::new(move || {
            remove.track();
            let (site, secret) = hosting.site.get_value();
            let (options, remove) = (hosting.form.to_survey(), remove.write_untracked().take());
            worker.post(&ToWorker::Survey { site, secret: Some(secret), options, remove });
        });
        wasm_bindgen_futures::spawn_local(async move {
            while let Some(message) = messages.next().await {
                match message {
                    Ok(FromWorker::Survey(latest)) => _ = survey.try_set(latest),
                    Ok(FromWorker::NotRemoved(why)) | Err(why) => _ = trouble.try_set(Some(why)),
                    Ok(_) => {}
                }
            }
        });
        surveying
    }

    fn cached(self) -> AnyView {
        let row = move |model: &CachedModel| {
            let name = model.name.clone();
            let (text, label) = (name.to_string(), format!("Remove {name}"));
            let remove = move |_| {
                self.trouble.set(None);
                self.remove.set(Some(name.clone()));
            };
            let row = view! {
                <li>
                    <span>{text}</span>
                    <span class="figures">{wording::cached_model(model)}</span>
                    <button type="button" class="small" aria-label=label on:click=remove>"Remove"</button>
                </li>
            };
            row.into_any()
        };
        let list = move || {
            let rows: Vec<_> = self.survey.read().cached.iter().map(row).collect();
            let is_empty = rows.is_empty();
            let list = view! {
                <div class="cached" hidden=is_empty>
                    <h3>"Cached in this browser"</h3>
                    <ul>{rows}</ul>
                </div>
                {self.trouble.read().as_ref().map(|why| problem(why, None))}
            };
            list.into_any()
        };
        list.into_any()
    }
}
