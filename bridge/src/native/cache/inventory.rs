//! Which models the hub's cache holds, whoever has fetched them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use pooled_protocol::options::ModelName;
use pooled_protocol::tab::CachedModel;
use pooled_room::Source;
use pooled_room::hub::{Listing, Shelf, Wanted, merge_revisions};
use walkdir::WalkDir;

use super::{HubCache, RECORDS};
use crate::native::LocalFiles;

/// A whole model in one snapshot.
pub struct Revision {
    pub name: ModelName,
    /// The snapshot's links.
    pub links: Vec<PathBuf>,
}

impl HubCache {
    pub(super) async fn inventory(&self) -> Vec<CachedModel> {
        let mut counted = BTreeSet::new();
        let mut models = Vec::new();
        for Revision { name, links } in self.revisions() {
            // Revisions share the blobs that did not change.
            let blobs = links.iter().filter_map(|link| fs::canonicalize(link).ok());
            let blobs = blobs.filter(|blob| counted.insert((name.to_string(), blob.clone())));
            let bytes = blobs.filter_map(|blob| Some(fs::metadata(blob).ok()?.len())).sum();
            models.push(CachedModel { name, bytes, missing: 0 });
        }
        for listing in self.downloads() {
            // Another tool may have finished it.
            let is_linked = |name| self.snapshot(&listing).join(name).exists();
            if !listing.files.iter().all(|file| is_linked(&file.name)) {
                models.push(self.extent(&listing).await);
            }
        }
        merge_revisions(models)
    }

    pub(super) fn revisions(&self) -> Vec<Revision> {
        let mut revisions = Vec::new();
        for folder in children(&self.0) {
            let name = folder.file_name().and_then(|name| name.to_str()?.strip_prefix("models--"));
            let Some(repo) = name.map(|name| name.replace("--", "/")) else { continue };
            for snapshot in children(&folder.join("snapshots")) {
                let found = files_under(&snapshot);
                revisions.extend(found.filter_map(|file| led_by(&file, &repo, &snapshot)));
            }
        }
        revisions
    }

    /// Those that have begun and not ended.
    pub(super) fn downloads(&self) -> Vec<Listing> {
        let records = children(&self.0.join(RECORDS)).filter_map(|path| fs::read(path).ok());
        records.filter_map(|record| Listing::from_record(&record)).collect()
    }
}

/// The model whose name `file` gives, if any: of a model in parts, that is the first.
fn led_by(file: &Path, repo: &str, snapshot: &Path) -> Option<Revision> {
    let (folder, name) = (file.parent()?, file.file_name()?.to_str()?);
    if !name.ends_with(".gguf") && !name.ends_with(".safetensors") {
        return None;
    }
    let parts = folder.strip_prefix(snapshot).ok()?.iter();
    let within: String = parts.map(|part| format!("{}/", part.display())).collect();
    let wanted = Wanted { repo: repo.into(), folder: within, ..Wanted::default() };
    let files = LocalFiles::in_folder(folder, Some(name)).ok()?;
    let model = wanted.name_for(files.files());
    let links = files.files().iter().map(|file| files.path_of(file)).collect();
    (Wanted::of(&model)?.file? == name).then_some(Revision { name: model, links })
}

pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Links count as files.
pub fn files_under(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(folder).into_iter().flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| entry.into_path())
}
