//! Whose prompts a server's cache may hold.

use std::sync::Mutex;

use pooled_protocol::invite::PublicKey;
use sha2::{Digest, Sha256};

pub struct Askers {
    /// So that no other client of the server can work out a salt.
    secret: [u8; 32],
    seen: Mutex<Seen>,
}

#[derive(PartialEq)]
enum Seen {
    Nobody,
    Only(PublicKey),
    Several,
}

impl Askers {
    pub fn new() -> Self {
        Self { secret: pooled_protocol::random(), seen: Mutex::new(Seen::Nobody) }
    }

    /// Notes the asker, and returns its `cache_salt`.
    pub fn admit(&self, owner: PublicKey, scope: &str) -> String {
        let mut seen = self.seen.lock().unwrap();
        let is_alone = *seen == Seen::Nobody || *seen == Seen::Only(owner);
        // A scope is one of several workspaces or projects.
        *seen = if is_alone && scope.is_empty() { Seen::Only(owner) } else { Seen::Several };
        hex::encode(Sha256::digest([&self.secret, &owner.0, scope.as_bytes()].concat()))
    }

    /// Whether even a shared cache holds no prompt of the room but one asker's own.
    pub fn is_one(&self) -> bool {
        *self.seen.lock().unwrap() != Seen::Several
    }
}
