//! Serves lenders the files of the room's model. The token in the path opens that model and nothing
//! else, and the host gives it only to the devices that it deals layers to.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::routing::get;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::pass::{Outcome, Pass, Stage};
use pooled_protocol::problem::Problem;
use pooled_protocol::random;
use pooled_protocol::view::Progress;
use pooled_protocol::weights::{OriginToken, Provenance};
use pooled_room::budget::Limit;
use pooled_room::loading::Machine;
use pooled_room::weights::origin_path;
use pooled_room::{Device, LoadedStage, Source, Vocabulary};

use super::models::{lock, serve_file};
use crate::native::LocalFiles;

#[derive(Clone, Default)]
pub struct Origin(Arc<Mutex<BTreeMap<Vec<PathBuf>, OriginToken>>>);

/// A host's machine, whose models lenders may fetch from `origin` if this process has one.
pub struct Serving<M> {
    pub machine: M,
    pub origin: Option<Origin>,
}

impl Origin {
    pub fn router(self) -> Router {
        let file = async |State(origin): State<Self>, request: Request| {
            serve_file(origin.find(request.uri().path()), request).await
        };
        Router::new().route("/weights/{token}/{file}", get(file)).with_state(self)
    }

    /// Serves the files from now on.
    pub fn publish(&self, files: &LocalFiles) -> OriginToken {
        let paths = files.files().iter().map(|file| files.path_of(file)).collect();
        *lock(&self.0).entry(paths).or_insert_with(random)
    }

    fn find(&self, asked: &str) -> Option<PathBuf> {
        let index = asked.rsplit('/').next()?.parse().ok()?;
        let models = lock(&self.0);
        let (paths, _) = models.iter().find(|(_, token)| origin_path(token, index) == asked)?;
        paths.get(index).cloned()
    }
}

#[warn(clippy::missing_trait_methods, reason = "a default would pass over the machine's own")]
impl<M: Machine<Files = LocalFiles>> Machine for Serving<M> {
    type Files = LocalFiles;

    async fn obtain(
        &self,
        options: &ModelOptions,
        limit: Limit,
        progress: &impl Fn(Progress),
    ) -> Result<(LocalFiles, Option<String>), Problem> {
        self.machine.obtain(options, limit, progress).await
    }

    fn provenance(&self, files: &LocalFiles) -> Provenance {
        let origin_token = self.origin.as_ref().map(|origin| origin.publish(files));
        Provenance { origin_token, ..self.machine.provenance(files) }
    }

    fn cpu_gb(&self) -> f32 {
        self.machine.cpu_gb()
    }

    fn with_threads(&self, device: Device, threads: Option<u32>) -> Device {
        self.machine.with_threads(device, threads)
    }

    async fn breathe(&self) {
        self.machine.breathe().await;
    }

    async fn run(&self, layers: &mut LoadedStage, pass: Pass) -> Result<Outcome, Problem> {
        self.machine.run(layers, pass).await
    }

    fn micros_since(&self, start: Instant) -> u32 {
        self.machine.micros_since(start)
    }

    fn stage(&self, ring: impl Stage, vocabulary: Vocabulary) -> impl Stage {
        self.machine.stage(ring, vocabulary)
    }
}
