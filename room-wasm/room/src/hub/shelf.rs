//! Where a platform keeps models: the hub's cache on a disk, or a browser's storage.

use std::ops::Range;

use pooled_engine::Source;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::CachedModel;

use super::{ListedFile, Listing, Wanted};

pub trait Shelf {
    type Files: Source;
    type Draft: Draft;

    /// A whole model at `commit`, or with `None` at the one that was kept last.
    async fn recall(&self, wanted: &Wanted, commit: Option<&str>) -> Option<Self::Files>;

    async fn has(&self, listing: &Listing, file: &ListedFile) -> bool;

    /// The bytes of a file that are there, whole or not.
    async fn held(&self, listing: &Listing, file: &ListedFile) -> u64;

    /// The free bytes, if they are known to be too few.
    async fn free_if_under(&self, needed: u64) -> Option<u64>;

    /// Says that there is no space, given the figures as a clause.
    fn full(&self, figures: &str) -> Problem;

    /// Records a download, so that it has a name even if it never ends.
    async fn begin(&self, listing: &Listing) -> Result<(), Problem>;

    /// The file as far as it has been downloaded.
    async fn draft(&self, listing: &Listing, file: &ListedFile) -> Result<Self::Draft, Problem>;

    /// Records a listing whose files are all finished.
    async fn keep(&self, listing: &Listing) -> Result<Self::Files, Problem>;

    /// Every model, whole or not, once.
    async fn models(&self) -> Vec<CachedModel>;

    /// How much of a listing is there.
    async fn extent(&self, listing: &Listing) -> CachedModel {
        let mut bytes = 0u64;
        for file in &listing.files {
            bytes = bytes.saturating_add(self.held(listing, file).await.min(file.size));
        }
        CachedModel { name: listing.name(), bytes, missing: listing.bytes() - bytes }
    }
}

pub trait Draft {
    fn size(&self) -> Result<u64, Problem>;

    fn read(&mut self, range: Range<u64>) -> Result<Vec<u8>, Problem>;

    fn append(&mut self, bytes: &[u8]) -> Result<(), Problem>;

    fn clear(&mut self) -> Result<(), Problem>;

    /// From here on the shelf has the file.
    async fn finish(self) -> Result<(), Problem>;
}

/// Adds up the revisions of each model, and sorts by name.
pub fn merge_revisions(mut models: Vec<CachedModel>) -> Vec<CachedModel> {
    models.sort_by_cached_key(|model| model.name.to_string());
    models.dedup_by(|other, model| {
        let is_same = other.name == model.name;
        if is_same {
            model.bytes += other.bytes;
            model.missing = model.missing.saturating_add(other.missing);
        }
        is_same
    });
    models
}
