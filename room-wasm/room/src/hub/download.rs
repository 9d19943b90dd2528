//! Downloads that resume, and count only once their hash is right.

use std::cell::Cell;
use std::ops::Range;

use futures::{StreamExt, stream};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{Phase, Progress};
use sha2::{Digest, Sha256};

use super::http::{Http, News, PATIENT_TRIES, read_range};
use super::{Draft, ListedFile, Listing, Shelf};

/// Large enough that a fast line stays under the hub's limit on requests.
const RANGE_BYTES: u64 = 16 << 20;
const RANGES_AT_ONCE: usize = 4;

pub async fn download<S: Shelf>(
    http: &impl Http,
    shelf: &S,
    listing: &Listing,
    progress: &impl Fn(Progress),
) -> Result<S::Files, Problem> {
    check_space(shelf, listing).await?;
    let meter = Meter { done: Cell::new(0), total: listing.bytes(), progress };
    for file in &listing.files {
        if shelf.has(listing, file).await {
            meter.skip(file.size);
            continue;
        }
        shelf.begin(listing).await?;
        let outcome = complete(http, shelf.draft(listing, file).await?, file, &meter).await;
        if outcome.as_ref().is_err_and(|problem| problem.code == Code::StorageFull) {
            // Something else has taken the space since.
            check_space(shelf, listing).await?;
        }
        outcome?;
    }
    shelf.keep(listing).await
}

async fn check_space(shelf: &impl Shelf, listing: &Listing) -> Result<(), Problem> {
    let needed = shelf.extent(listing).await.missing;
    let Some(free) = shelf.free_if_under(needed).await else { return Ok(()) };
    let [needed, free] = [needed, free].map(|bytes| bytes as f64 / 1e9);
    Err(shelf.full(&format!("the download needs {needed:.2} GB and {free:.2} GB are free")))
}

async fn complete(
    http: &impl Http,
    mut draft: impl Draft,
    file: &ListedFile,
    meter: &Meter<impl Fn(Progress)>,
) -> Result<(), Problem> {
    if draft.size()? > file.size {
        draft.clear()?;
    }
    let resumed_at = draft.size()?;
    let mut hash = file.sha256.as_ref().map(|_| Sha256::new());
    if let Some(hash) = &mut hash {
        for range in ranges(0..resumed_at) {
            let done = range.start;
            (meter.progress)(Progress { phase: Phase::Verifying, done, total: resumed_at });
            hash.update(draft.read(range)?);
            // This can take minutes, and a Worker hears no cancel while it computes.
            http.sleep(0).await;
        }
    }
    meter.skip(resumed_at);
    let hear = |news| meter.hear(news);
    let read = |range| read_range(http, file, range, PATIENT_TRIES, &hear);
    let mut pieces = stream::iter(ranges(resumed_at..file.size).map(read)).buffered(RANGES_AT_ONCE);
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

/// Counts the bytes of all a listing's files.
struct Meter<F> {
    done: Cell<u64>,
    total: u64,
    progress: F,
}

impl<F: Fn(Progress)> Meter<F> {
    fn skip(&self, bytes: u64) {
        self.done.set(self.done.get().saturating_add(bytes));
    }

    fn hear(&self, news: News) {
        let phase = match news {
            News::Arrived(bytes) => {
                self.skip(bytes);
                Phase::Downloading
            }
            News::Retrying => Phase::Reconnecting,
        };
        (self.progress)(Progress { phase, done: self.done.get(), total: self.total });
    }
}
