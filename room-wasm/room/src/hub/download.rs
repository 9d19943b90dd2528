//! Downloads that resume, and count only once their hash is right.

use std::cell::Cell;
use std::ops::Range;

use futures::{StreamExt, stream};
use pooled_engine::Source;
use pooled_protocol::problem::{Code, Problem};
use sha2::{Digest, Sha256};

use super::http::{Http, read_range};
use super::{ListedFile, Listing, Wanted};

/// Large enough that a fast line stays under the hub's limit on requests.
const RANGE_BYTES: u64 = 16 << 20;
const RANGES_AT_ONCE: usize = 4;

/// Where a platform keeps models.
pub trait Shelf {
    type Files: Source;
    type Draft: Draft;

    /// A whole model at `commit`, or with `None` at the one that was kept last.
    async fn recall(&self, wanted: &Wanted, commit: Option<&str>) -> Option<Self::Files>;

    async fn has(&self, listing: &Listing, file: &ListedFile) -> bool;

    /// The file as far as it has been downloaded.
    async fn draft(&self, listing: &Listing, file: &ListedFile) -> Result<Self::Draft, Problem>;

    /// Records a listing whose files are all finished.
    async fn keep(&self, listing: &Listing) -> Result<Self::Files, Problem>;
}

pub trait Draft {
    fn size(&self) -> Result<u64, Problem>;

    fn read(&mut self, range: Range<u64>) -> Result<Vec<u8>, Problem>;

    fn append(&mut self, bytes: &[u8]) -> Result<(), Problem>;

    fn clear(&mut self) -> Result<(), Problem>;

    /// From here on the shelf has the file.
    async fn finish(self) -> Result<(), Problem>;
}

/// `progress` is given the bytes done and their total.
pub async fn download<S: Shelf>(
    http: &impl Http,
    shelf: &S,
    listing: &Listing,
    progress: &impl Fn(u64, u64),
) -> Result<S::Files, Problem> {
    let total = listing.files.iter().fold(0u64, |sum, file| sum.saturating_add(file.size));
    let done = Cell::new(0u64);
    let arrived = |bytes: i64| {
        done.set(done.get().saturating_add_signed(bytes));
        progress(done.get(), total);
    };
    for file in &listing.files {
        if shelf.has(listing, file).await {
            done.set(done.get() + file.size);
        } else {
            complete(http, shelf.draft(listing, file).await?, file, &arrived).await?;
        }
    }
    shelf.keep(listing).await
}

async fn complete(
    http: &impl Http,
    mut draft: impl Draft,
    file: &ListedFile,
    arrived: &impl Fn(i64),
) -> Result<(), Problem> {
    if draft.size()? > file.size {
        draft.clear()?;
    }
    let resumed_at = draft.size()?;
    arrived(resumed_at as i64);
    let mut hash = file.sha256.as_ref().map(|_| Sha256::new());
    if let Some(hash) = &mut hash {
        for range in ranges(0..resumed_at) {
            hash.update(draft.read(range)?);
        }
    }
    let reads = ranges(resumed_at..file.size).map(|range| read_range(http, file, range, arrived));
    let mut pieces = stream::iter(reads).buffered(RANGES_AT_ONCE);
    while let Some(piece) = pieces.next().await.transpose()? {
        hash.iter_mut().for_each(|hash| hash.update(&piece));
        draft.append(&piece)?;
    }
    if hash.map(|hash| hex::encode(hash.finalize())) != file.sha256 {
        draft.clear()?;
        let message = format!(
            "{} does not match the hub's hash and was discarded: try again, or give a file to \
             `pooled up --model`.",
            file.name
        );
        return Err(Problem::new(Code::HashMismatch, message));
    }
    draft.finish().await
}

fn ranges(whole: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = whole.end;
    whole.step_by(RANGE_BYTES as usize).map(move |start| start..end.min(start + RANGE_BYTES))
}
