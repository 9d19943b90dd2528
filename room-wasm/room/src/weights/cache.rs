//! The chunks that a lender has fetched, kept for later deals and later rooms.
//!
//! One flat folder holds `KEY~MODEL` for each chunk: its bytes, then their SHA-256. Each read
//! checks that, so a file that is cut short, damaged or still being written is merely absent, and
//! nothing needs a lock. An empty `used~MODEL` has the time of the model's last load.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use futures::lock::Mutex;
use pooled_protocol::options::ModelName;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::CachedModel;
use pooled_protocol::weights::Hash;

use super::Hashed;

/// Its number is the format's version.
pub const CACHE_FOLDER: &str = "lent-1";
/// The default bound: room for the whole of the catalogue's largest model, and half as much again.
pub const CACHE_GB: f64 = 32.0;

/// What lists put before the model's id.
const LISTED_AS: &str = "lent:";
const USED: &str = "used";
const LONGEST_MODEL_NAME: usize = 96;
/// What a smaller file counts as, so that their number is bounded too.
const LEAST_COST: u64 = 64 << 10;
/// Another lender may write to the folder too, so it is counted again after this part of its bound.
const RECOUNTS: u64 = 16;

/// What a platform provides: a flat folder. The names that it is given are plain.
pub trait Folder {
    async fn read(&self, name: &str) -> Option<Vec<u8>>;

    /// Replaces the file. Fails with `StorageFull` only where space is short.
    async fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Problem>;

    /// One that is gone already is no failure.
    async fn remove(&self, name: &str) -> Result<(), Problem>;

    async fn entries(&self) -> Vec<Entry>;

    /// The most bytes that it may hold, given that it has `held`.
    fn bound(&self, held: u64) -> u64;
}

pub struct Entry {
    pub name: String,
    pub bytes: u64,
    /// In milliseconds since any fixed moment.
    pub modified: u64,
}

/// The cache, as one model uses it.
pub struct Cache<F> {
    folder: F,
    model: String,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    /// The files that this load has read or written, which are never evicted for it.
    in_use: BTreeSet<String>,
    /// The others, the next to go last.
    evictable: Vec<Entry>,
    held: u64,
    bound: u64,
    /// What was held when the storage last said that it was full.
    full_at: Option<u64>,
    until_recount: u64,
}

impl<F: Folder> Cache<F> {
    /// `model` is the host's word, and need not be fit for a file's name.
    pub fn new(folder: F, model: &str) -> Self {
        let plain = |c: char| if c.is_ascii_alphanumeric() || "_.".contains(c) { c } else { '-' };
        let model: String = model.chars().take(LONGEST_MODEL_NAME).map(plain).collect();
        let model = Some(model.trim_matches(['.', '-'])).filter(|name| !name.is_empty());
        Self { folder, model: model.unwrap_or("model").into(), books: Mutex::default() }
    }

    /// From here on, the chunks of earlier loads may give way.
    pub async fn begin_load(&self) {
        let used = self.name(USED);
        *self.books.lock().await = Books { in_use: [used.clone()].into(), ..Books::default() };
        if self.folder.bound(0) > 0 {
            _ = self.folder.write(&used, &[]).await;
        }
    }

    pub async fn get(&self, key: &str) -> Option<Hashed> {
        let name = self.name(key);
        let mut bytes = self.folder.read(&name).await?;
        let stored = bytes.split_off(bytes.len().checked_sub(size_of::<Hash>())?);
        let chunk = Some(Hashed::of(bytes)).filter(|chunk| chunk.hash[..] == stored)?;
        self.books.lock().await.in_use.insert(name);
        Some(chunk)
    }

    /// Keeps the chunk if there is room for it.
    pub async fn put(&self, key: &str, Hashed { bytes, hash }: &Hashed) {
        let (name, file) = (self.name(key), [&bytes[..], hash].concat());
        let (cost, mut books) = (cost(file.len() as u64), self.books.lock().await);
        books.in_use.insert(name.clone());
        while self.make_room(&mut books, cost).await {
            match self.folder.write(&name, &file).await {
                Ok(()) => return books.held += cost,
                Err(problem) if problem.code == Code::StorageFull => {
                    _ = self.folder.remove(&name).await;
                    books.full_at = Some(books.held);
                }
                Err(_) => return,
            }
        }
    }

    async fn make_room(&self, books: &mut Books, needed: u64) -> bool {
        if books.until_recount == 0 {
            books.count(&self.folder).await;
        }
        books.until_recount = books.until_recount.saturating_sub(needed);
        while books.held + needed > books.bound.min(books.full_at.unwrap_or(u64::MAX)) {
            let Some(oldest) = books.evictable.pop() else { return false };
            if !books.in_use.contains(&oldest.name)
                && self.folder.remove(&oldest.name).await.is_ok()
            {
                books.held -= cost(oldest.bytes);
            }
        }
        true
    }

    fn name(&self, key: &str) -> String {
        format!("{key}~{}", self.model)
    }
}

impl Books {
    /// The model that was loaded longest ago goes first, and of a model the oldest chunk.
    async fn count(&mut self, folder: &impl Folder) {
        let (mut entries, mut used) = (folder.entries().await, BTreeMap::new());
        entries.retain(|entry| model_of(entry).is_some());
        for entry in &entries {
            let last: &mut u64 = used.entry(model_of(entry).map(str::to_owned)).or_default();
            *last = entry.modified.max(*last);
        }
        entries.sort_by_cached_key(|entry| {
            Reverse((used[&model_of(entry).map(str::to_owned)], entry.modified))
        });
        self.held = entries.iter().map(|entry| cost(entry.bytes)).sum();
        self.bound = folder.bound(self.held);
        (self.evictable, self.until_recount) = (entries, self.bound / RECOUNTS);
    }
}

/// Each model that the folder has chunks of, named `lent:ID`.
pub async fn lent_models(folder: &impl Folder) -> Vec<CachedModel> {
    let mut models = BTreeMap::new();
    for entry in folder.entries().await.iter().filter(|entry| entry.bytes > 0) {
        if let Some(name) = listed_name(entry) {
            *models.entry(name).or_default() += entry.bytes;
        }
    }
    let listed = |(name, bytes)| CachedModel { name: ModelName::Path(name), bytes, missing: 0 };
    models.into_iter().map(listed).collect()
}

/// Whether it is a name of the kind that [`lent_models`] gives.
pub fn is_lent(name: &ModelName) -> bool {
    matches!(name, ModelName::Path(name) if name.starts_with(LISTED_AS))
}

/// Returns the bytes freed.
pub async fn remove_lent(folder: &impl Folder, name: &ModelName) -> Result<u64, Problem> {
    let (name, mut freed) = (Some(name.to_string()), 0);
    for entry in folder.entries().await.iter().filter(|entry| listed_name(entry) == name) {
        folder.remove(&entry.name).await?;
        freed += entry.bytes;
    }
    Ok(freed)
}

fn model_of(entry: &Entry) -> Option<&str> {
    Some(entry.name.split_once('~')?.1)
}

fn listed_name(entry: &Entry) -> Option<String> {
    Some(format!("{LISTED_AS}{}", model_of(entry)?))
}

fn cost(bytes: u64) -> u64 {
    bytes.max(LEAST_COST)
}
