//! What a room in a tab has its page store, so that a reload restores it.
//!
//! The page stores these by their fields' names, so renaming one needs a migration.

use serde::{Deserialize, Serialize};

use crate::chat::{Exchange, ExchangeId};
use crate::invite::{InviteSecret, PublicKey};
use crate::options::ModelOptions;
use crate::settings::Settings;
use crate::view::{MemberId, Role};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SavedRoom {
    pub charter: Charter,
    pub exchanges: Vec<Exchange>,
}

/// One change to store, whole or not at all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Save {
    Charter(Box<Charter>),
    /// In the place of that with its id.
    Exchange(Box<Exchange>),
    Remove(Vec<ExchangeId>),
}

/// All of a room but its chat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Charter {
    pub invite: InviteSecret,
    pub open_door: bool,
    pub open_lending: bool,
    pub settings: Settings,
    /// The model that runs. It is for the page to start it again.
    pub model: Option<ModelOptions>,
    pub admitted: Vec<Admission>,
    pub barred: Vec<PublicKey>,
    /// No id is given twice: a newcomer must not inherit another's exchanges.
    pub last_member: MemberId,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Admission {
    pub key: PublicKey,
    pub member: MemberId,
    pub role: Role,
    /// The oldest exchange that it is sent.
    pub since: ExchangeId,
    /// The host's word on its lending, if there has been one.
    pub may_lend: Option<bool>,
}
