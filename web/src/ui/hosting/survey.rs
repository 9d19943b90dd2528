//! The picker's figures, and the models that this browser has cached.

use futures::StreamExt;
use leptos::prelude::*;
use pooled_protocol::options::ModelName;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{FromWorker, Survey, ToWorker};
use web_sys::File;

use super::Hosting;
use crate::browser::has_touch;
use crate::browser::worker::Worker;
use crate::ui::parts::{cached_models, problem};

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
    pub fn start(hosting: Hosting, has_model: bool) -> Self {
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
            let (secret, has_touch) = (Some(secret), has_touch());
            worker.post(&ToWorker::Survey { site, secret, options, remove, has_touch, has_model });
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
        let remove = move |name| {
            self.trouble.set(None);
            self.remove.set(Some(name));
        };
        let list = move || {
            let cached = &self.survey.read().cached;
            let is_empty = cached.is_empty();
            let list = view! {
                <div class="cached" hidden=is_empty>
                    <h3>"Cached in this browser"</h3>
                    {cached_models(cached, remove)}
                </div>
                {self.trouble.read().as_ref().map(|why| problem(why, None))}
            };
            list.into_any()
        };
        list.into_any()
    }
}
