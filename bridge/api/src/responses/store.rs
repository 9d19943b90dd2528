//! Past responses, in memory. Each caller reaches only its own.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::policy::KeyHash;

const MAX_RESPONSES: usize = 256;
const MAX_BYTES: usize = 64 << 20;
/// After its last use.
const KEPT_FOR: Duration = Duration::from_secs(60 * 60);

/// A policy's key. Without a policy, all callers are one.
type Owner = Option<KeyHash>;

/// The least recently used come first.
#[derive(Clone, Default)]
pub struct Store(Arc<Mutex<VecDeque<Entry>>>);

/// One caller's part of the store.
#[derive(Clone)]
pub struct Shelf {
    store: Store,
    owner: Owner,
}

struct Entry {
    owner: Owner,
    response: Arc<Stored>,
    bytes: usize,
    used: Instant,
}

pub struct Stored {
    pub id: String,
    /// As it was sent.
    pub reply: Vec<u8>,
    /// The whole chain, so that it outlives the responses that it continues.
    pub input: Vec<Item>,
    pub output: Vec<Item>,
}

/// Kept as text, so that its size is what it costs. The responses of a chain share it.
#[derive(Clone)]
pub struct Item {
    pub id: Arc<str>,
    json: Arc<str>,
}

impl Store {
    pub fn shelf(&self, owner: Owner) -> Shelf {
        Shelf { store: self.clone(), owner }
    }
}

impl Shelf {
    pub(super) fn put(&self, response: Stored) {
        let bytes = response.reply.len() + response.items().map(Item::bytes).sum::<usize>();
        let (owner, response) = (self.owner, Arc::new(response));
        let mut entries = self.entries();
        let mut held: usize = entries.iter().map(|entry| entry.bytes).sum();
        while (entries.len() >= MAX_RESPONSES || held + bytes > MAX_BYTES)
            && let Some(oldest) = next_to_go(&entries).and_then(|at| entries.remove(at))
        {
            held -= oldest.bytes;
        }
        entries.push_back(Entry { owner, response, bytes, used: Instant::now() });
    }

    pub(super) fn get(&self, id: &str) -> Option<Arc<Stored>> {
        let mut entries = self.entries();
        let entry = self.take(&mut entries, id)?;
        let response = entry.response.clone();
        entries.push_back(Entry { used: Instant::now(), ..entry });
        Some(response)
    }

    pub(super) fn delete(&self, id: &str) -> Option<()> {
        self.take(&mut self.entries(), id).map(drop)
    }

    /// Those of these items that are stored. Finding one is a use of its response.
    pub(super) fn items<'a>(&self, mut ids: HashSet<&'a str>) -> HashMap<&'a str, Item> {
        let (mut found, mut used) = (HashMap::new(), Vec::new());
        for entry in self.entries().iter().rev().filter(|entry| entry.owner == self.owner) {
            if ids.is_empty() {
                break;
            }
            let before = found.len();
            let items = entry.response.items();
            found.extend(items.filter_map(|item| Some((ids.take(&*item.id)?, item.clone()))));
            if found.len() > before {
                used.push(entry.response.clone());
            }
        }
        used.iter().rev().for_each(|response| drop(self.get(&response.id)));
        found
    }

    fn take(&self, entries: &mut VecDeque<Entry>, id: &str) -> Option<Entry> {
        let is_it = |entry: &Entry| entry.response.id == id && entry.owner == self.owner;
        entries.remove(entries.iter().position(is_it)?)
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        let mut entries = self.store.0.lock().unwrap();
        while entries.pop_front_if(|entry| entry.used.elapsed() > KEPT_FOR).is_some() {}
        entries
    }
}

/// The least recently used of the owner with the largest share, so that none crowds out another.
fn next_to_go(entries: &VecDeque<Entry>) -> Option<usize> {
    let mut shares: HashMap<Owner, usize> = HashMap::new();
    for entry in entries {
        *shares.entry(entry.owner).or_default() += entry.bytes.max(MAX_BYTES / MAX_RESPONSES);
    }
    let largest = shares.values().max()?;
    entries.iter().position(|entry| shares[&entry.owner] == *largest)
}

impl Stored {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.input.iter().chain(&self.output)
    }
}

impl Item {
    pub fn new(item: &Value) -> Self {
        Self { id: item["id"].as_str().unwrap_or_default().into(), json: item.to_string().into() }
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was written from a value")
    }

    pub fn bytes(&self) -> usize {
        self.json.len()
    }
}
