//! Where the binary gets its model: from a path, the hub's cache, or the hub.

use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{Phase, Progress};
use pooled_room::hub::{self, Found, Shelf, Wanted};
use pooled_room::loading::{Machine, vet};

use super::cache::{HubCache, discard_damaged};
use super::files::LocalFiles;
use super::http::{HubClient, hub_cache, hub_endpoint, is_offline};

pub struct Computer;

impl Machine for Computer {
    type Files = LocalFiles;

    async fn obtain(
        &self,
        options: &ModelOptions,
        progress: &impl Fn(Progress),
    ) -> Result<(LocalFiles, Option<String>), Problem> {
        let looks_damaged = async |files: &LocalFiles| {
            vet(files, options).await.is_err_and(|problem| problem.code == Code::ModelDamaged)
        };
        Ok((repaired(options, progress, looks_damaged).await?, None))
    }

    /// Another thread's messages arrive without it.
    async fn breathe(&self) {}
}

/// A model's files. Where `is_suspect`, those in the hub's cache are held to their hashes, and
/// fetched again if need be.
pub async fn repaired(
    options: &ModelOptions,
    progress: &impl Fn(Progress),
    is_suspect: impl AsyncFn(&LocalFiles) -> bool,
) -> Result<LocalFiles, Problem> {
    let Some(wanted) = Wanted::of(&options.model) else {
        return LocalFiles::at(options.model.to_string().as_ref());
    };
    let files = from_hub(&wanted, options, progress).await?;
    if is_suspect(&files).await && discard_damaged(&files)? {
        return from_hub(&wanted, options, progress).await;
    }
    Ok(files)
}

async fn from_hub(
    wanted: &Wanted,
    options: &ModelOptions,
    progress: &impl Fn(Progress),
) -> Result<LocalFiles, Problem> {
    let cache = HubCache(hub_cache());
    if is_offline() {
        let message = format!("{} is not in the cache: unset HF_HUB_OFFLINE.", options.model);
        return cache.recall(wanted, None).await.ok_or(Problem::new(Code::ModelMissing, message));
    }
    let client = HubClient::new();
    let fetched = |done, total| progress(Progress { phase: Phase::Downloading, done, total });
    match hub::find(&client, &hub_endpoint(), Some(&cache), wanted).await? {
        Found::Kept(files) => Ok(files),
        Found::Listed(listing) => hub::fetch(&client, &cache, &listing, options, &fetched).await,
    }
}
