//! A revision as it travels: a list of paths, sizes and hashes, and the contents by hash.

use std::collections::BTreeMap;
use std::sync::Arc;

use pooled_protocol::sharing::Card;
use pooled_protocol::{decode, encode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::paths;
use crate::preview::Folder;
use crate::preview::folder::check_sizes;

pub type Hash = [u8; 32];
pub type Blobs = BTreeMap<Hash, Arc<[u8]>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parcel {
    /// The hash of the list.
    pub revision: Hash,
    pub folder: Folder,
    /// The list too.
    pub(super) blobs: Blobs,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Listed {
    pub path: String,
    pub bytes: u32,
    pub hash: Hash,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum BadParcel {
    #[error("The files that came do not match their hashes, and were dropped.")]
    Forged,
    #[error("The project has a path that no project may have, and was dropped.")]
    Path,
    #[error("The project is larger than a preview may be, and was dropped.")]
    TooLarge,
    #[error("No device in the room has these files now: ask their owner to share them again.")]
    Unanswered,
}

impl Parcel {
    pub fn of(folder: Folder) -> Self {
        let mut blobs = Blobs::new();
        let list = folder.files().iter().map(|(path, bytes)| {
            let hash = hash(bytes);
            blobs.insert(hash, bytes.clone());
            Listed { path: path.clone(), bytes: bytes.len() as u32, hash }
        });
        let list = encode(&list.collect::<Vec<_>>());
        let revision = hash(&list);
        blobs.insert(revision, list.into());
        Self { revision, folder, blobs }
    }

    pub fn card(&self, title: String) -> Card {
        let (files, bytes) = (self.folder.files().len() as u32, self.folder.bytes() as u32);
        Card { title, revision: self.revision, files, bytes }
    }
}

/// Another device's list, if a preview of this one could have made it.
pub(super) fn read_list(bytes: &[u8]) -> Result<Vec<Listed>, BadParcel> {
    let list: Vec<Listed> = decode(bytes).map_err(|_| BadParcel::Forged)?;
    let sizes = list.iter().map(|file| (file.path.as_str(), file.bytes as usize));
    check_sizes(sizes).map_err(|_| BadParcel::TooLarge)?;
    let is_plain = |file: &Listed| paths::file(&file.path).is_ok_and(|path| path == file.path);
    let is_sound = list.iter().all(is_plain) && list.is_sorted_by(|a, b| a.path < b.path);
    if is_sound { Ok(list) } else { Err(BadParcel::Path) }
}

pub(super) fn hash(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}
