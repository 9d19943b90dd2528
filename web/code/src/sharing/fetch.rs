//! Gets one revision from other devices, without the files that this one has.

use std::collections::BTreeMap;

use pooled_protocol::Millis;
use pooled_protocol::view::MemberId;

use super::Posts;
use super::message::{Message, Piece};
use super::parcel::{BadParcel, Blobs, Hash, Listed, Parcel, hash, read_list};
use crate::preview::Folder;

const ASK_AGAIN_AFTER: Millis = 3_000;
/// Questions in a row that nobody answers.
const MAX_UNANSWERED: u32 = 5;
/// 400 paths of 240 characters, each of 4 bytes.
const MAX_LIST_BYTES: usize = 400 << 10;

pub struct Fetch {
    pub revision: Hash,
    /// The first has answered last, and is asked alone until it falls silent.
    sources: Vec<MemberId>,
    list: Option<Vec<Listed>>,
    pub blobs: Blobs,
    /// The size of each blob that is still to come, at most, and its start.
    missing: BTreeMap<Hash, (usize, Vec<u8>)>,
    unanswered: u32,
    ask_at: Millis,
}

impl Fetch {
    pub fn new(revision: Hash, sources: Vec<MemberId>, mut blobs: Blobs) -> Self {
        blobs.remove(&revision);
        let missing = [(revision, (MAX_LIST_BYTES, Vec::new()))].into();
        Self { revision, sources, list: None, blobs, missing, unanswered: 0, ask_at: 0 }
    }

    pub fn tick(&mut self, now: Millis, posts: &mut Posts) -> Result<(), BadParcel> {
        if now < self.ask_at {
            return Ok(());
        }
        if self.unanswered == MAX_UNANSWERED || self.sources.is_empty() {
            return Err(BadParcel::Unanswered);
        }
        let blobs = self.missing.iter().map(|(hash, (_, start))| (*hash, start.len() as u32));
        let want = Message::Want { revision: self.revision, blobs: blobs.collect() };
        let asked = if self.unanswered == 0 { &self.sources[..1] } else { &self.sources };
        posts.extend(asked.iter().map(|source| (*source, want.clone())));
        (self.unanswered, self.ask_at) = (self.unanswered + 1, now + ASK_AGAIN_AFTER);
        Ok(())
    }

    /// Returns the revision once it is whole.
    pub fn hear(&mut self, from: MemberId, pieces: &[Piece]) -> Result<Option<Parcel>, BadParcel> {
        let source = self.sources.iter().position(|source| *source == from);
        let Some(source) = source.filter(|it| *it == 0 || self.unanswered > 1) else {
            return Ok(None);
        };
        for piece in pieces {
            if self.take(piece)? {
                (self.unanswered, self.ask_at) = (0, 0);
            }
        }
        if self.unanswered == 0 {
            self.sources.swap(0, source);
        }
        self.list
            .as_ref()
            .filter(|_| self.missing.is_empty())
            .map(|list| self.pack(list))
            .transpose()
    }

    /// From 0 to 100.
    pub fn percent(&self) -> u8 {
        let total: usize = self.list.iter().flatten().map(|file| file.bytes as usize).sum();
        let missing: usize = self.missing.values().map(|(size, start)| size - start.len()).sum();
        (100 * total.saturating_sub(missing) / total.max(1)) as u8
    }

    /// Whether it was a piece that is due. Others are repeats, or for another of this member's tabs.
    fn take(&mut self, piece: &Piece) -> Result<bool, BadParcel> {
        let Some((size, start)) = self.missing.get_mut(&piece.blob) else { return Ok(false) };
        if piece.offset as usize != start.len() || (piece.bytes.is_empty() && !piece.is_last) {
            return Ok(false);
        }
        start.extend_from_slice(&piece.bytes);
        if start.len() > *size || (piece.is_last && hash(start) != piece.blob) {
            return Err(BadParcel::Forged);
        }
        if piece.is_last {
            self.blobs.insert(piece.blob, start.as_slice().into());
            self.missing.remove(&piece.blob);
            if self.list.is_none() {
                self.learn(read_list(&self.blobs[&piece.blob])?);
            }
        }
        Ok(true)
    }

    fn learn(&mut self, list: Vec<Listed>) {
        self.blobs
            .retain(|hash, _| *hash == self.revision || list.iter().any(|it| it.hash == *hash));
        let lacking = list.iter().filter(|file| !self.blobs.contains_key(&file.hash));
        self.missing = lacking.map(|file| (file.hash, (file.bytes as usize, Vec::new()))).collect();
        self.list = Some(list);
    }

    fn pack(&self, list: &[Listed]) -> Result<Parcel, BadParcel> {
        let files = list.iter().map(|file| (file.path.clone(), self.blobs[&file.hash].clone()));
        // A list may have understated the size of a blob that it names twice.
        let folder = Folder::of(&files.collect(), "").map_err(|_| BadParcel::TooLarge)?;
        Ok(Parcel { revision: self.revision, folder, blobs: self.blobs.clone() })
    }
}
