//! How a model's files reach the devices that lend.
//!
//! ```text
//! lender → host             Ask for a chunk's hash     answered with Hash
//! lender → host or lender   Ask for its bytes          answered with Pieces, in order
//! ```
//!
//! Either may be answered with `Lacks`.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// What is hashed, fetched and cached as one.
pub const WEIGHT_CHUNK_BYTES: u64 = 4 << 20;
/// A chunk crosses a link in pieces, so that a slow line can be told from a silent one.
pub const WEIGHT_PIECE_BYTES: usize = 128 << 10;

/// A SHA-256.
pub type Hash = [u8; 32];

/// The files of the room's model. It holds no URL and no path, and a lender trusts none of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Drawn anew each time that the host opens a model.
    pub id: u64,
    /// The model's id, which a lender's cache lists its chunks under.
    pub name: String,
    /// Names and sizes.
    pub files: Vec<(String, u64)>,
    pub provenance: Provenance,
}

/// Where else than from the host the files can be had.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    pub pin: Option<Pin>,
    /// The invite's origin serves them under this token.
    pub origin_token: Option<OriginToken>,
    /// The host reads them from the hub as it goes, and so has no hashes to give.
    pub is_streamed: bool,
}

/// A folder on a hub, at one commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pin {
    pub repo: String,
    pub commit: String,
    /// Empty, or ending in `/`.
    pub folder: String,
}

/// Lets its holder read one model's files, and nothing more.
pub type OriginToken = [u8; 16];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Chunk {
    /// An index into the manifest's files.
    pub file: u32,
    pub index: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum WeightsFrame {
    Ask(Ask),
    Hash { request: u64, hash: Hash },
    Piece { request: u64, bytes: serde_bytes::ByteBuf },
    Lacks { request: u64 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    pub request: u64,
    pub manifest: u64,
    pub chunk: Chunk,
    pub wish: Wish,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wish {
    Hash,
    Bytes,
}

impl Manifest {
    /// Where a chunk lies in its file, if there is such a chunk.
    pub fn range_of(&self, chunk: Chunk) -> Option<Range<u64>> {
        let (&(_, size), start) = (self.files.get(chunk.file as usize)?, chunk.start());
        (start < size).then(|| start..size.min(start + WEIGHT_CHUNK_BYTES))
    }
}

impl Chunk {
    /// Those that a range of a file touches.
    pub fn covering(file: usize, range: Range<u64>) -> impl Iterator<Item = Self> {
        let indices = range.start / WEIGHT_CHUNK_BYTES..range.end.div_ceil(WEIGHT_CHUNK_BYTES);
        indices.map(move |index| Self { file: file as u32, index: index as u32 })
    }

    pub fn start(self) -> u64 {
        u64::from(self.index) * WEIGHT_CHUNK_BYTES
    }
}

impl WeightsFrame {
    /// Whether it waits behind laps and other frames.
    pub fn is_bulk(&self) -> bool {
        matches!(self, Self::Piece { .. })
    }
}
