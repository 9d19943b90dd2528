//! A model's files between the devices of a room.
//!
//! The host describes them in a [`Manifest`], and [`share`]s their chunks and a hash for each. A
//! lender's [`Borrower`] takes each chunk of its layers from the first source that has it.

mod borrower;
mod cache;
mod loan;
mod peers;
mod reader;
mod sharing;
mod silence;
mod vetting;

use pooled_engine::Source;
use pooled_protocol::weights::{Hash, Manifest, OriginToken, Pin, Provenance};
use pooled_protocol::{Millis, random};
use sha2::{Digest, Sha256};

pub use self::borrower::Borrower;
pub use self::cache::{CACHE_FOLDER, CACHE_GB, Entry, Folder, is_lent, lent_models, remove_lent};
pub use self::sharing::share;
use crate::hub::Http;

/// For the room, while its host streams the model.
pub const UNCHECKED_NOTICE: &str =
    "The weights are pinned, not hash-checked: each device reads its own part from the hub.";

/// What a platform provides to a lender. All but the clock may be absent.
pub trait Supplies {
    type Http: Http;
    type Kept: Source;
    type Folder: Folder;

    async fn sleep(&self, duration: Millis);

    /// The invite's. It may be the host's own, so its client follows no redirect.
    fn origin(&self) -> Option<Server<Self::Http>>;

    /// This device's own setting. The host names the repository, so its client sends no token.
    fn hub(&self) -> Option<Server<Self::Http>>;

    /// The whole model that has this file, if the device's cache of models holds it.
    async fn kept(&self, pin: &Pin, file: &str) -> Option<Self::Kept>;

    /// Where chunks are cached.
    async fn folder(&self) -> Option<Self::Folder>;
}

pub struct Server<H> {
    pub url: String,
    pub http: H,
}

pub fn manifest(files: &impl Source, name: String, provenance: Provenance) -> Manifest {
    let files = files.files().iter().map(|file| (file.name.clone(), file.size)).collect();
    Manifest { id: u64::from_le_bytes(random()), name, files, provenance }
}

/// Where an origin serves a manifest's file.
pub fn origin_path(token: &OriginToken, file: usize) -> String {
    format!("/weights/{}/{file}", hex::encode(token))
}

/// A chunk's bytes, and the hash that they were found to have.
struct Hashed {
    bytes: Vec<u8>,
    hash: Hash,
}

impl Hashed {
    fn of(bytes: Vec<u8>) -> Self {
        Self { hash: Sha256::digest(&bytes).into(), bytes }
    }
}
