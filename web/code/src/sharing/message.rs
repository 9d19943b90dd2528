//! What a post says. Members of one room are of one version.

use std::sync::Arc;

use pooled_protocol::view::MemberId;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Hash;
use crate::timeline::{Item, ItemId};

/// Of items or files in one post. A chat's tokens wait behind it.
pub const BATCH_BYTES: usize = 128 << 10;

/// Rises with each change of what is shown. A visitor who has seen nothing says 0.
pub type Stamp = u64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// Answered with `News` once there is any.
    Watch {
        since: Stamp,
    },
    News(News),
    /// The rest of each of these from an offset on. The list of files goes by `revision` itself.
    Want {
        revision: Hash,
        blobs: Vec<(Hash, u32)>,
    },
    Pieces(Vec<Piece>),
    /// For the owner's agent.
    Request {
        id: u64,
        text: String,
    },
    Verdict {
        id: u64,
        refusal: Option<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct News {
    /// As it was asked.
    pub since: Stamp,
    pub stamp: Stamp,
    pub scene: Scene,
    /// The whole timeline's.
    pub ids: Vec<ItemId>,
    pub changed: Vec<Arc<Item>>,
}

/// What is shown beside the timeline.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scene {
    pub is_running: bool,
    /// Whose requests wait; `None` is the owner.
    pub waiting: Vec<Option<MemberId>>,
    pub revision: Option<Hash>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    pub blob: Hash,
    pub offset: u32,
    pub bytes: ByteBuf,
    pub is_last: bool,
}
