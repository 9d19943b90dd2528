//! Takes one model out of the hub's cache, and leaves all that anything else there uses.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use pooled_protocol::options::ModelName;
use pooled_protocol::problem::{Code, Problem};
use pooled_room::hub::{Listing, Wanted};
use same_file::is_same_file;
use walkdir::WalkDir;

use super::inventory::{children, files_under};
use super::{HubCache, create};

impl HubCache {
    /// The name that the cache lists a model under. A repository stands for its only model.
    pub async fn identify(&self, name: &ModelName) -> Result<ModelName, Problem> {
        let asked = Wanted::of(name).unwrap_or_default();
        let is_meant = |listed: &ModelName| {
            Wanted::of(listed).is_some_and(|Wanted { repo, folder, file, .. }| {
                let is_file = (&folder, &file) == (&asked.folder, &asked.file);
                repo == asked.repo && (asked.file.is_none() || is_file)
            })
        };
        let listed = self.inventory().await.into_iter().map(|model| model.name);
        let message = match &listed.filter(is_meant).collect::<Vec<_>>()[..] {
            [only] => return Ok(only.clone()),
            [] => format!("{name} is not in the cache: `pooled cache` lists what is."),
            several => {
                let names: Vec<_> = several.iter().map(ToString::to_string).collect();
                format!("{name} holds several models: name any of {}.", names.join(", "))
            }
        };
        Err(Problem::new(Code::ModelMissing, message))
    }

    /// Removes every revision and unfinished download of a model that [`Self::identify`] has named.
    /// Returns the bytes freed.
    pub fn remove(&self, name: &ModelName) -> Result<u64> {
        let repo = self.repo(&Wanted::of(name).context("a cached model is on a hub")?);
        let (own, others): (Vec<_>, Vec<_>) =
            self.downloads().into_iter().partition(|listing| listing.name() == *name);
        let _locks = self.lock_all(&own)?;
        let revisions = self.revisions().into_iter().filter(|revision| revision.name == *name);
        let links: Vec<_> = revisions.flat_map(|revision| unshared(revision.links)).collect();

        let (drafts, others_drafts) = (self.paths(&own), self.paths(&others));
        let mut blobs: Vec<_> = children(&repo.join("blobs")).collect();
        blobs.retain(|blob| drafts.contains(blob) || is_linked(blob, &links));
        let mut staying: Vec<_> = files_under(&repo.join("snapshots")).collect();
        staying.retain(|link| !links.contains(link));
        blobs.retain(|blob| !others_drafts.contains(blob) && !is_linked(blob, &staying));

        // Blobs first: if one cannot go, the model is still listed and can be removed again.
        let records = own.iter().map(|listing| self.record(listing));
        let mut freed = 0;
        for blob in &blobs {
            freed += delete(blob)?;
        }
        for path in links.into_iter().chain(records) {
            delete(&path)?;
        }
        tidy(&repo);
        Ok(freed)
    }

    fn lock_all(&self, downloads: &[Listing]) -> Result<Vec<File>> {
        let files = downloads.iter().flat_map(|all| all.files.iter().map(|f| self.lock(all, f)));
        let paths: BTreeSet<_> = files.collect();
        let take = |path: PathBuf| {
            let lock = create(&path)?;
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    bail!("Another process is downloading this model: stop that first.")
                }
                outcome => Ok(outcome.map(|()| lock).map_err(io::Error::from)?),
            }
        };
        paths.into_iter().map(take).collect()
    }

    /// Where these downloads' files lie, finished or not.
    fn paths(&self, downloads: &[Listing]) -> Vec<PathBuf> {
        let files = downloads.iter().flat_map(|all| all.files.iter().map(move |file| (all, file)));
        files.flat_map(|(all, file)| [self.blob(all, file), self.incomplete(all, file)]).collect()
    }
}

/// Where other weights stay in the snapshot, they still need its configuration and tokenizer.
fn unshared(mut links: Vec<PathBuf>) -> Vec<PathBuf> {
    let folder = links.first().and_then(|link| link.parent()).map(Path::to_owned);
    if folder.is_some_and(|folder| files_under(&folder).any(|file| !links.contains(&file))) {
        links.retain(|link| link.extension().is_none_or(|end| end != "json" && end != "jinja"));
    }
    links
}

/// Symbolic and hard links alike.
fn is_linked(blob: &Path, links: &[PathBuf]) -> bool {
    links.iter().any(|link| is_same_file(link, blob).unwrap_or(false))
}

fn delete(path: &Path) -> Result<u64> {
    let size = fs::symlink_metadata(path).map_or(0, |about| about.len());
    fs::remove_file(path).with_context(|| format!("{} cannot be removed", path.display()))?;
    Ok(size)
}

/// Other tools take a reference to a snapshot that is gone for a damaged cache.
fn tidy(repo: &Path) {
    let remove_empty = |folder: &Path| {
        let entries = WalkDir::new(folder).contents_first(true).into_iter().flatten();
        entries.for_each(|entry| _ = fs::remove_dir(entry.path()));
    };
    let snapshots = repo.join("snapshots");
    children(&snapshots).for_each(|snapshot| remove_empty(&snapshot));
    for reference in files_under(&repo.join("refs")) {
        if fs::read_to_string(&reference).is_ok_and(|id| !snapshots.join(id.trim()).exists()) {
            _ = fs::remove_file(reference);
        }
    }
    if files_under(repo).next().is_none() {
        remove_empty(repo);
    }
}
