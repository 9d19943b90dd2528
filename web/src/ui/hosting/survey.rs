//! The picker's figures, and the models that this browser has cached.

use futures::StreamExt;
use leptos::prelude::*;
use pooled_protocol::options::ModelName;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{CachedModel, FromWorker, Survey, ToWorker};
use web_sys::File;

use super::Hosting;
use crate::browser::worker::Worker;
use crate::ui::parts::problem;
use crate::wording;

/// The figures need the engine, which only a Worker has.
#[derive(Clone, Copy, Default)]
pub struct Surveying {
    pub survey: RwSignal<Survey>,
    /// Set to have a model removed.
    remove: RwSignal<Option<ModelName>>,
    pub trouble: RwSignal<Option<Problem>>,
}

impl Surveying {
    /// Follows the form for as long as the picker is shown.
    pub fn start(hosting: Hosting) -> Self {
        let surveying = Self::default();
        let Self { survey, remove, trouble } = surveying;
        let (worker, mut messages) = Worker::start();
        let picked = hosting.form.picked;
        Effect::new(move |sent: Option<Vec<File>>| {
            remove.track();
            let files = picked.read().files.clone();
            if sent.unwrap_or_default() != files {
                worker.post_files(&files);
            }
            let (site, secret) = hosting.site.get_value();
            let (options, remove) = (hosting.form.to_survey(), remove.write_untracked().take());
            worker.post(&ToWorker::Survey { site, secret: Some(secret), options, remove });
            files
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

    pub fn cached(self) -> AnyView {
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
