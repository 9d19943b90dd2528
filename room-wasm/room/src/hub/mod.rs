//! Models from a Hugging Face hub, for the binary and for a tab alike.
//!
//! A name becomes a [`Listing`] of files at one commit. Their headers are vetted through range
//! requests, and only then are they downloaded onto a [`Shelf`].

mod download;
mod http;
mod listing;
mod selection;
mod shelf;
mod survey;

pub use download::download;
pub use http::{Http, RemoteFiles, Reply};
pub(crate) use http::{News, read_range};
pub use listing::{ListedFile, Listing, Wanted, list};
use pooled_protocol::options::ModelOptions;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::Progress;
use pooled_protocol::weights::Provenance;
pub use selection::select;
use serde::{Deserialize, Serialize};
pub use shelf::{Draft, Shelf, merge_revisions};
pub use survey::{Appraisals, Inspected, Surveyor};

use crate::budget::Limit;

pub const DEFAULT_HUB: &str = "https://huggingface.co";

/// What `pooled up`, which downloads for its tab, says of a model.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Offer {
    Preparing(Progress),
    /// The URLs are relative to the offer's own.
    Ready(Listing, Provenance),
    Failed(Problem),
}

pub enum Found<F> {
    Kept(F),
    Listed(Listing),
}

/// Asks the hub for a model, unless the shelf has its pinned commit. When the hub cannot say,
/// whatever commit the shelf has will do.
pub async fn find<S: Shelf>(
    http: &impl Http,
    hub: &str,
    shelf: Option<&S>,
    wanted: &Wanted,
) -> Result<Found<S::Files>, Problem> {
    let recall = async |commit| shelf?.recall(wanted, commit).await;
    if wanted.revision.is_some()
        && let Some(files) = recall(wanted.revision.as_deref()).await
    {
        return Ok(Found::Kept(files));
    }
    let kept = recall(None).await;
    let tries = if kept.is_some() { 1 } else { http::TRIES };
    match list(http, hub, wanted, tries).await {
        Ok(listing) => Ok(Found::Listed(listing)),
        Err(problem) if problem.code == Code::ModelMissing => Err(problem),
        Err(problem) => kept.map(Found::Kept).ok_or(problem),
    }
}

/// Vets a listed model unless the shelf has it all, then downloads what is missing.
pub async fn fetch<S: Shelf>(
    http: &impl Http,
    shelf: &S,
    listing: &Listing,
    options: &ModelOptions,
    limit: Limit,
    progress: &impl Fn(Progress),
) -> Result<S::Files, Problem> {
    for file in &listing.files {
        if !shelf.has(listing, file).await {
            crate::loading::vet(&RemoteFiles::new(http, listing), options, limit).await?;
            break;
        }
    }
    download(http, shelf, listing, progress).await
}
