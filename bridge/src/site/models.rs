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
use pooled_protocol::tab::SiteMode;
use pooled_protocol::view::{Phase, Progress};
use pooled_protocol::weights::Provenance;
use pooled_room::Source;
use pooled_room::budget::Limit;
use pooled_room::hub::{Appraisals, ListedFile, Listing, Offer, Surveyor, Wanted};
use pooled_room::loading::Machine;
use serde_json::json;
use sha2::{Digest, Sha256};
use tower_http::services::ServeFile;

use super::origin::Origin;
use crate::console::Console;
use crate::native::{Computer, HubCache, LocalFiles, inspect, on_thread};

/// tower-http's default of 64 KiB spends most of a gigabyte's time on wake-ups.
const READ_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Models {
    /// The one path on this machine that the tab may ask for: `--model`'s.
    given: ModelName,
    mode: SiteMode,
    console: Console,
    /// What lenders are served.
    pub origin: Origin,
    shared: Arc<Mutex<Shared>>,
    surveyor: Arc<tokio::sync::Mutex<Surveyor>>,
}

#[derive(Default)]
struct Shared {
    job: Option<Job>,
    paths: BTreeMap<String, PathBuf>,
}

struct Job {
    options: ModelOptions,
    limit: Limit,
    offer: Arc<Mutex<Offer>>,
    abort: AbortHandle,
}

impl Models {
    pub fn new(given: ModelName, mode: SiteMode, console: &Console) -> Self {
        Self {
            given,
            mode,
            console: console.clone(),
            origin: Origin::default(),
            shared: Arc::default(),
            surveyor: Arc::default(),
        }
    }

    pub fn router(self, secret: &HostSecret) -> Router {
        let routes = Router::new()
            .route("/offer", get(offer).delete(cancel))
            .route("/survey", get(survey))
            .route("/files/{id}", get(file));
        let for_lenders = self.origin.clone().router();
        for_lenders.nest(&format!("/models/{}", secret.models_token()), routes.with_state(self))
    }

    /// Starts to fetch a model, unless that is under way. An outcome is told once, so asking again
    /// after a failure tries again.
    pub fn offer(&self, options: ModelOptions, limit: Limit) -> Offer {
        if let Err(problem) = self.check_allowed(&options.model) {
            return Offer::Failed(problem);
        }
        let mut shared = lock(&self.shared);
        let job = shared.job.take().filter(|job| job.options == options && job.limit == limit);
        let job = job.unwrap_or_else(|| self.start(options, limit));
        let offer = lock(&job.offer).clone();
        shared.job = matches!(offer, Offer::Preparing(_)).then_some(job);
        offer
    }

    fn check_allowed(&self, model: &ModelName) -> Result<(), Problem> {
        if matches!(model, ModelName::Path(_)) && *model != self.given {
            let message = format!(
                "There is no model \"{model}\": pick one of the list, type hf:OWNER/REPO[/FILE], \
                 or give a file to `pooled up --model`."
            );
            return Err(Problem::new(Code::ModelMissing, message));
        }
        Ok(())
    }

    async fn survey(self, options: ModelOptions, mut limit: Limit) -> Appraisals {
        let inspect = async {
            self.check_allowed(&options.model)?;
            inspect(&options).await
        };
        let mut surveyor = self.surveyor.lock().await;
        if self.mode == SiteMode::BinaryHosts {
            limit = surveyor.limit(&options, Computer.cpu_gb()).await;
        }
        surveyor.survey(Some(&HubCache::standard()), &options, limit, inspect).await
    }

    fn start(&self, options: ModelOptions, limit: Limit) -> Job {
        let finding = Progress { phase: Phase::Finding, done: 0, total: 0 };
        let offer = Arc::new(Mutex::new(Offer::Preparing(finding)));
        let (abort, registration) = AbortHandle::new_pair();
        let job = Job { options: options.clone(), limit, offer: offer.clone(), abort };
        let models = self.clone();
        let fetch = move || async move {
            let progress = |now| {
                models.console.progress(now);
                *lock(&offer) = Offer::Preparing(now);
            };
            let outcome = match Computer.obtain(&options, limit, &progress).await {
                Ok((files, _)) => {
                    let origin_token = Some(models.origin.publish(&files));
                    let provenance = Provenance { origin_token, ..Computer.provenance(&files) };
                    Offer::Ready(models.publish(&options.model, &files), provenance)
                }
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

    /// The tab reads the files where they are, and they are checked already.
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

type Pairs = Query<Vec<(String, String)>>;

/// To the options a tab adds `lent`, and `cpu_gb` if it runs the model on its CPU.
fn options_of(Query(pairs): Pairs) -> Result<(ModelOptions, Limit), Problem> {
    let (mut options, mut cpu_gb, mut lent) = (ModelOptions::new(ModelName::default()), None, 0);
    for (key, value) in &pairs {
        match key.as_str() {
            "cpu_gb" => cpu_gb = value.parse().ok(),
            "lent" => lent = value.parse().unwrap_or(0),
            _ => options.set(key, value)?,
        }
    }
    let limit = Limit { gb: options.gb, cpu_gb, lent };
    Ok((options, limit))
}

fn uncached(body: Vec<u8>) -> Response {
    ([(CACHE_CONTROL, "no-store")], body).into_response()
}

async fn offer(State(models): State<Models>, pairs: Pairs) -> Response {
    let offer = |(options, limit)| models.offer(options, limit);
    uncached(encode(&options_of(pairs).map_or_else(Offer::Failed, offer)))
}

/// Ends the download for these options. A later one for others may have begun already.
async fn cancel(State(models): State<Models>, pairs: Pairs) {
    let options = options_of(pairs).ok().map(|(options, _)| options);
    if lock(&models.shared).job.take_if(|job| Some(&job.options) == options.as_ref()).is_some() {
        models.console.tell(json!({"event": "cancelled"}), "The download is cancelled.");
    }
}

async fn survey(State(models): State<Models>, pairs: Pairs) -> Result<Response, StatusCode> {
    let (options, limit) = options_of(pairs).map_err(|_| StatusCode::BAD_REQUEST)?;
    let appraisals = on_thread("survey", move || models.survey(options, limit)).await;
    Ok(uncached(encode(&appraisals.ok_or(StatusCode::INTERNAL_SERVER_ERROR)?)))
}

async fn file(State(models): State<Models>, Path(id): Path<String>, request: Request) -> Response {
    let path = lock(&models.shared).paths.get(&id).cloned();
    serve_file(path, request).await
}

pub async fn serve_file(path: Option<PathBuf>, request: Request) -> Response {
    let Some(path) = path else { return StatusCode::NOT_FOUND.into_response() };
    let served = ServeFile::new(path).with_buf_chunk_size(READ_BYTES).try_call(request).await;
    served.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under these locks")
}
