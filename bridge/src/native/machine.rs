//! Where the binary gets its model: from a path, the hub's cache, or the hub.

use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::Progress;
use pooled_protocol::weights::Provenance;
use pooled_room::budget::Limit;
use pooled_room::hub::{self, Found, Inspected, Shelf, Wanted};
use pooled_room::loading::{Machine, vet};

use super::cache::{HubCache, discard_damaged};
use super::files::LocalFiles;
use super::http::{HubClient, hub_endpoint, is_offline};

pub struct Computer;

impl Machine for Computer {
    type Files = LocalFiles;

    async fn obtain(
        &self,
        options: &ModelOptions,
        limit: Limit,
        progress: &impl Fn(Progress),
    ) -> Result<(LocalFiles, Option<String>), Problem> {
        let looks_damaged = async |files: &LocalFiles| {
            vet(files, options, limit)
                .await
                .is_err_and(|problem| problem.code == Code::ModelDamaged)
        };
        Ok((repaired(options, limit, progress, looks_damaged).await?, None))
    }

    fn provenance(&self, files: &LocalFiles) -> Provenance {
        Provenance { pin: files.pin(), ..Provenance::default() }
    }

    fn cpu_gb(&self) -> f32 {
        total_memory().map_or(f32::INFINITY, |bytes| 0.9 * bytes as f32 / 1e9)
    }

    /// Another thread's messages arrive without it.
    async fn breathe(&self) {}
}

/// The machine's, or its container's.
pub fn total_memory() -> Option<u64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    Some(system.cgroup_limits().map_or(system.total_memory(), |group| group.total_memory))
}

/// A model's files. Where `is_suspect`, those in the hub's cache are held to their hashes, and
/// fetched again if need be.
pub async fn repaired(
    options: &ModelOptions,
    limit: Limit,
    progress: &impl Fn(Progress),
    is_suspect: impl AsyncFn(&LocalFiles) -> bool,
) -> Result<LocalFiles, Problem> {
    let Some(wanted) = Wanted::of(&options.model) else {
        return LocalFiles::at(options.model.to_string().as_ref());
    };
    let Obtained { files, is_fresh } = from_hub(&wanted, options, limit, progress).await?;
    if !is_fresh && is_suspect(&files).await && discard_damaged(&files, progress)? {
        return Ok(from_hub(&wanted, options, limit, progress).await?.files);
    }
    Ok(files)
}

/// Reads a model's header, and downloads nothing.
pub async fn inspect(options: &ModelOptions) -> Result<Inspected, Problem> {
    let client = HubClient::new();
    let found = match Wanted::of(&options.model) {
        Some(wanted) => find(&client, &wanted, options).await?,
        None => Found::Kept(LocalFiles::at(options.model.to_string().as_ref())?),
    };
    Inspected::found(&client, found, options).await
}

struct Obtained {
    files: LocalFiles,
    /// Whether every file has just been held to its hash.
    is_fresh: bool,
}

async fn from_hub(
    wanted: &Wanted,
    options: &ModelOptions,
    limit: Limit,
    progress: &impl Fn(Progress),
) -> Result<Obtained, Problem> {
    let (client, cache) = (HubClient::new(), HubCache::standard());
    let listing = match find(&client, wanted, options).await? {
        Found::Kept(files) => return Ok(Obtained { files, is_fresh: false }),
        Found::Listed(listing) => listing,
    };
    let mut is_fresh = true;
    for file in &listing.files {
        is_fresh &= !cache.has(&listing, file).await;
    }
    let files = hub::fetch(&client, &cache, &listing, options, limit, progress).await?;
    Ok(Obtained { files, is_fresh })
}

async fn find(
    client: &HubClient,
    wanted: &Wanted,
    options: &ModelOptions,
) -> Result<Found<LocalFiles>, Problem> {
    let cache = HubCache::standard();
    if is_offline() {
        let message = format!("{} is not in the cache: unset HF_HUB_OFFLINE.", options.model);
        let kept = cache.recall(wanted, None).await.map(Found::Kept);
        return kept.ok_or(Problem::new(Code::ModelMissing, message));
    }
    hub::find(client, &hub_endpoint(), Some(&cache), wanted).await
}
