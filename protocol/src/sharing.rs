//! What members show each other of Code mode's projects. The room lists the offers and carries
//! posts between members; what a post says is Code mode's own business.

use serde::{Deserialize, Serialize};

use crate::view::MemberId;

/// A project that its owner lets the room watch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Showcase {
    pub title: String,
    pub may_drive: bool,
}

/// One revision of a project, posted to the room.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub title: String,
    /// The SHA-256 of the revision's list of files.
    pub revision: [u8; 32],
    pub files: u32,
    pub bytes: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostedCard {
    pub card: Card,
    pub from: MemberId,
    pub from_name: String,
}
