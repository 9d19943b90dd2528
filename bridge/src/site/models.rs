//! Downloads for the host's tab, and serves it the files from the page's own origin, since a hub
//! may send no CORS headers. The path holds a token that only the host's secret yields.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures::future::{AbortHandle, Abortable};
use pooled_protocol::encode;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{Phase, Progress};
use pooled_room::Source;
use pooled_room::hub::{ListedFile, Listing, Offer, Wanted};
use pooled_room::loading::Machine;
use sha2::{Digest, Sha256};
use tower_http::services::ServeFile;

use crate::console::Console;
use crate::native::{Computer, LocalFiles, on_thread};

/// tower-http's default of 64 KiB spends most of a gigabyte's time on wake-ups.
const READ_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Models {
    /// The one path on this machine that the tab may ask for: `--model`'s.
    given: ModelName,
    console: Console,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    job: Option<Job>,
    paths: BTreeMap<String, PathBuf>,
}

struct Job {
    options: ModelOptions,
    offer: Arc<Mutex<Offer>>,
    abort: AbortHandle,
}

impl Models {
    pub fn new(given: ModelName, console: &Console) -> Self {
        Self { given, console: console.clone(), shared: Arc::default() }
    }

    pub fn router(self, secret: &HostSecret) -> Router {
        let routes = Router::new().route("/offer", get(offer)).route("/files/{id}", get(file));
        Router::new().nest(&format!("/models/{}", secret.models_token()), routes.with_state(self))
    }

    /// Starts to fetch a model, unless that is under way. An outcome is told once, so asking again
    /// after a failure tries again.
    pub fn offer(&self, options: ModelOptions) -> Offer {
        if matches!(options.model, ModelName::Path(_)) && options.model != self.given {
            let message = format!(
                "There is no model \"{}\": pick one of the list, type hf:OWNER/REPO[/FILE], \
                 or give a file to `pooled up --model`.",
                options.model
            );
            return Offer::Failed(Problem::new(Code::ModelMissing, message));
        }
        let mut shared = lock(&self.shared);
        let job = shared.job.take().filter(|job| job.options == options);
        let job = job.unwrap_or_else(|| self.start(options));
        let offer = lock(&job.offer).clone();
        shared.job = matches!(offer, Offer::Preparing(_)).then_some(job);
        offer
    }

    fn start(&self, options: ModelOptions) -> Job {
        let finding = Progress { phase: Phase::Finding, done: 0, total: 0 };
        let offer = Arc::new(Mutex::new(Offer::Preparing(finding)));
        let (abort, registration) = AbortHandle::new_pair();
        let job = Job { options: options.clone(), offer: offer.clone(), abort };
        let models = self.clone();
        let fetch = move || async move {
            let progress = |now| {
                models.console.progress(now);
                *lock(&offer) = Offer::Preparing(now);
            };
            let outcome = match Computer.obtain(&options, &progress).await {
                Ok((files, _)) => Offer::Ready(models.publish(&options.model, &files)),
                Err(problem) => {
                    models.console.problem(&problem);
                    Offer::Failed(problem)
                }
            };
            *lock(&offer) = outcome;
        };
        drop(on_thread("download", move || Abortable::new(fetch(), registration)));
        job
    }

    /// The files are checked already, so the listing carries no hashes for the tab to check.
    fn publish(&self, name: &ModelName, files: &LocalFiles) -> Listing {
        let listed = files.files().iter().map(|file| {
            let path = files.path_of(file);
            // In the hub's cache a file links to a blob that is named by its content.
            let target = fs::canonicalize(&path).unwrap_or(path.clone());
            let id = hex::encode(Sha256::digest(target.as_os_str().as_encoded_bytes()));
            lock(&self.shared).paths.insert(id.clone(), path);
            let url = format!("files/{id}");
            ListedFile { name: file.name.clone(), size: file.size, id, sha256: None, url }
        });
        let wanted = Wanted::of(name).unwrap_or_default();
        Listing { wanted, commit: String::new(), files: listed.collect() }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.abort.abort();
    }
}

async fn offer(
    State(models): State<Models>,
    Query(pairs): Query<Vec<(String, String)>>,
) -> Response {
    let mut options = ModelOptions::new(ModelName::default());
    let read = pairs.iter().try_for_each(|(key, value)| options.set(key, value));
    let offer = read.map_or_else(Offer::Failed, |()| models.offer(options));
    ([(CACHE_CONTROL, "no-store")], encode(&offer)).into_response()
}

async fn file(State(models): State<Models>, Path(id): Path<String>, request: Request) -> Response {
    let Some(path) = lock(&models.shared).paths.get(&id).cloned() else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let served = ServeFile::new(path).with_buf_chunk_size(READ_BYTES).try_call(request).await;
    served.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under these locks")
}
