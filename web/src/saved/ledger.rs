//! The room as it should be stored, and what of that the store still lacks.

use std::collections::{BTreeMap, BTreeSet};

use pooled_protocol::chat::{Exchange, ExchangeId};
use pooled_protocol::invite::HostSecret;
use pooled_protocol::saved::{Charter, Save, SavedRoom};

use super::{Record, Stored, shut_room, to_text};

const TOPIC_CHARS: usize = 80;

#[derive(Clone)]
pub struct Ledger {
    secret: Option<String>,
    host_name: String,
    /// The last that this tab has read or written, and 0 before any.
    revision: u64,
    /// `None` until the room has described itself.
    charter: Option<Charter>,
    exchanges: BTreeMap<ExchangeId, Exchange>,
    /// Those of a write that has failed stay here, and go with the next.
    unwritten: BTreeSet<ExchangeId>,
    /// Whether this tab was the room's last host, so that no other can have deleted it.
    is_keeper: bool,
    /// Whether a write has failed, and only an answer has grown since.
    is_resting: bool,
}

/// One transaction.
#[derive(Debug, PartialEq)]
pub struct Write {
    pub record: String,
    /// `None` removes one.
    pub exchanges: Vec<(ExchangeId, Option<String>)>,
}

/// Another tab has hosted or deleted the room since this one read it, so this one's copy is out of date.
#[derive(Debug, PartialEq)]
pub struct Overtaken;

impl Ledger {
    /// With `secret`, a new tab can reopen the room.
    pub fn new(secret: Option<&HostSecret>, host_name: String, stored: Option<Stored>) -> Self {
        let (record, exchanges) = stored.map(|it| (it.record, it.exchanges)).unzip();
        Self {
            is_keeper: record.is_none(),
            is_resting: false,
            secret: secret.map(HostSecret::to_text),
            host_name,
            revision: record.as_ref().map_or(0, |record| record.revision),
            charter: record.map(|record| record.charter),
            exchanges: exchanges.into_iter().flatten().map(|it| (it.id, it)).collect(),
            unwritten: BTreeSet::new(),
        }
    }

    pub fn apply(&mut self, save: Save) {
        self.is_resting &= matches!(&save, Save::Exchange(it) if it.conclusion.is_none());
        match save {
            Save::Charter(charter) => self.charter = Some(*charter),
            Save::Exchange(exchange) => {
                self.unwritten.insert(exchange.id);
                self.exchanges.insert(exchange.id, *exchange);
            }
            Save::Remove(ids) => {
                ids.iter().for_each(|id| _ = self.exchanges.remove(id));
                self.unwritten.extend(ids);
            }
        }
    }

    /// Another tab holds the room's place on the relay.
    pub fn displaced(&mut self) {
        self.is_keeper = self.revision == 0;
    }

    /// Forgets the chat, the members and the settings, and keeps who is shut out.
    pub fn erase(&mut self) {
        self.charter = self.charter.take().map(|charter| {
            let Charter { invite, open_door, open_lending, barred, .. } = charter;
            Charter { open_door, open_lending, barred, ..shut_room(invite).charter }
        });
        self.exchanges.clear();
        self.unwritten.clear();
        self.is_keeper = true;
    }

    pub fn room(&self) -> Option<SavedRoom> {
        let exchanges = self.exchanges.values().cloned().collect();
        Some(SavedRoom { charter: self.charter.clone()?, exchanges })
    }

    /// What brings a store that has the record `stored` up to date, once there is a room to store.
    pub fn write(&self, stored: Option<&str>, now: u64) -> Result<Option<Write>, Overtaken> {
        let ids = match stored.map(Record::read) {
            Some(Ok(record)) if record.revision == self.revision => self.unwritten.clone(),
            Some(_) => return Err(Overtaken),
            None if !self.is_keeper => return Err(Overtaken),
            // It is new, or the site's data was cleared while it was open.
            None => self.exchanges.keys().copied().collect(),
        };
        let Some(charter) = self.charter.clone() else { return Ok(None) };
        let first = self.exchanges.values().next().map_or("", |first| &first.question);
        let record = Record {
            revision: self.revision + 1,
            saved_at: now,
            secret: self.secret.clone(),
            host_name: self.host_name.clone(),
            topic: first.trim().chars().take(TOPIC_CHARS).collect(),
            exchanges: self.exchanges.len() as u32,
            charter,
        };
        let exchanges = ids.into_iter().map(|id| (id, self.exchanges.get(&id).map(to_text)));
        Ok(Some(Write { record: to_text(&record), exchanges: exchanges.collect() }))
    }

    /// The last [`Write`] is committed.
    pub fn written(&mut self) {
        self.revision += 1;
        self.unwritten.clear();
        (self.is_keeper, self.is_resting) = (true, false);
    }

    pub fn failed(&mut self) {
        self.is_resting = true;
    }

    /// A [`Write`] after a failure holds all that is unsaved, which is too much to make each
    /// second while an answer streams.
    pub fn is_worth_a_write(&self) -> bool {
        !self.is_resting
    }
}
