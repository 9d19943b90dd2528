//! A project: its files, what the model and the owner know of its runs, and the way back.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::files::Files;
use crate::history::History;
use crate::text;
use crate::timeline::{Entry, ItemId, Summary, Timeline};

pub const MAX_TITLE_CHARS: usize = 60;
pub const UNTITLED: &str = "Untitled";
/// Requests that can be undone.
const MAX_SNAPSHOTS: usize = 20;

/// New contents by path. `None` deletes the file.
pub type Changes = BTreeMap<String, Option<Arc<[u8]>>>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Project {
    pub id: String,
    pub title: String,
    /// Its files are a folder's, and `files` mirrors what tools may see of it.
    pub on_disk: bool,
    /// Whether each edit waits for approval.
    pub asks: bool,
    /// The served folders by port.
    pub ports: BTreeMap<u16, String>,
    pub history: History,
    pub timeline: Timeline,
    pub(crate) files: Files,
    pub(crate) snapshots: Vec<Snapshot>,
    pub(crate) edition: u64,
}

/// What the files that have changed since a timeline item, and before the next snapshot, held.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Snapshot {
    pub item: ItemId,
    pub before: Changes,
}

impl Project {
    pub fn new(title: &str, files: Files) -> Self {
        let mut project = Self { id: new_id(), files, ..Self::default() };
        project.rename(title);
        project
    }

    /// Makes it a project of its own, apart from the one that is stored under its id.
    pub fn fork(&mut self) {
        self.id = new_id();
        self.rename(&format!("Copy of {}", self.title));
    }

    /// Turns into `other`, with an edition that it has not had before.
    pub fn replace(&mut self, other: Self) {
        *self = Self { edition: self.edition + 1, ..other };
    }

    pub fn rename(&mut self, title: &str) {
        let title = title.split_whitespace().collect::<Vec<_>>().join(" ");
        self.title =
            if title.is_empty() { UNTITLED.into() } else { text::start(&title, MAX_TITLE_CHARS) };
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Rises whenever the files change.
    pub fn edition(&self) -> u64 {
        self.edition
    }

    /// Whether there is nothing in it to keep.
    pub fn is_blank(&self) -> bool {
        !self.on_disk && self.files.is_empty() && self.timeline.items().is_empty()
    }

    pub fn begin(&mut self, from: Option<String>, request: &str, setting: String) {
        if self.title == UNTITLED {
            self.rename(request);
        }
        self.mark(Entry::Request { from, text: request.into() });
        self.history.begin(setting, request.into());
    }

    pub fn conclude(&mut self, summary: Summary) {
        self.timeline.abandon_calls();
        self.timeline.push(Entry::End(summary));
    }

    /// The model forgets all earlier requests. The files stay.
    pub fn begin_new_task(&mut self) {
        self.history = History::default();
        self.timeline
            .push(Entry::Note("New task: the model starts afresh with these files.".into()));
    }

    /// Whether a run has begun and not been concluded.
    pub fn is_in_mid_run(&self) -> bool {
        let verdict = |entry: &Entry| match entry {
            Entry::Request { .. } | Entry::Text(_) | Entry::Call(_) => Some(true),
            Entry::End(_) => Some(false),
            Entry::Note(_) | Entry::Undone { .. } => None,
        };
        self.timeline.items().iter().rev().find_map(|item| verdict(&item.entry)) == Some(true)
    }

    /// Keeps what `path` holds for Undo. A folder's file is kept, and saved, before it is written.
    pub fn preserve(&mut self, path: &str) {
        if let Some(snapshot) = self.snapshots.last_mut() {
            snapshot.before.entry(path.into()).or_insert_with(|| self.files.get(path).cloned());
        }
    }

    pub fn put(&mut self, path: &str, content: Option<Arc<[u8]>>) {
        self.preserve(path);
        match content {
            Some(content) => self.files.insert(path.into(), content),
            None => self.files.remove(path),
        };
        self.edition += 1;
    }

    /// Tells the model, at its next step, that it no longer knows this file.
    pub fn report_hand_edit(&mut self, path: &str) {
        self.history.add_news(match self.files.contains_key(path) {
            true => hand_edit(path),
            false => format!("The user deleted {path}."),
        });
    }

    /// Refuses a change that the model has written in ignorance of a hand edit.
    pub fn check_known(&self, path: &str) -> Result<(), String> {
        let news = hand_edit(path);
        if self.history.has_news(&news) { Err(format!("Not written. {news}")) } else { Ok(()) }
    }

    /// Takes over what a folder holds now. Undo leaves other programs' changes alone.
    pub fn mirror(&mut self, files: Files) {
        let differs = |path: &&String| match (self.files.get(*path), files.get(*path)) {
            (Some(old), Some(new)) => !Arc::ptr_eq(old, new) && old != new,
            _ => true,
        };
        let changed: Vec<_> = self.files.keys().filter(differs).cloned().collect();
        if changed.is_empty() && files.len() == self.files.len() {
            return;
        }
        self.files = files;
        self.edition += 1;
        match &changed[..] {
            [] | [_] | [_, _] => changed.iter().for_each(|path| self.report_hand_edit(path)),
            _ => self.history.add_news(
                "Several files changed on disk: read a file again before you change it.".into(),
            ),
        }
    }

    /// For the end of a run or for an undo: the item to go back to, while that would change files.
    pub fn undo_target(&self, item: ItemId) -> Option<ItemId> {
        let closing = self.timeline.items().iter().rfind(|it| it.id == item)?;
        let snapshot = self.snapshots.iter().rfind(|it| it.item <= item)?;
        let differs = |(path, old): (&String, &Option<_>)| self.files.get(path) != old.as_ref();
        let closes = matches!(closing.entry, Entry::End(_) | Entry::Undone { .. });
        (closes && snapshot.before.iter().any(differs)).then_some(snapshot.item)
    }

    /// Begins to go back to before `item`, and returns what to `put`. That can be undone in turn.
    pub fn undo(&mut self, item: ItemId) -> Changes {
        let since = self.snapshots.iter().rev().take_while(|snapshot| snapshot.item >= item);
        let mut changes = Changes::new();
        since.for_each(|snapshot| changes.extend(snapshot.before.clone()));
        changes.retain(|path, content| self.files.get(path) != content.as_ref());
        let paths: Vec<_> = changes.keys().cloned().collect();
        if !paths.is_empty() {
            let listed = text::start(&paths.join(", "), 400);
            self.history.add_news(format!(
                "The user put back an earlier version of {listed}: read again before you edit."
            ));
            self.mark(Entry::Undone { paths });
        }
        changes
    }

    fn mark(&mut self, entry: Entry) {
        let item = self.timeline.push(entry);
        self.snapshots.push(Snapshot { item, before: Changes::new() });
        self.snapshots.drain(..self.snapshots.len().saturating_sub(MAX_SNAPSHOTS));
    }
}

fn hand_edit(path: &str) -> String {
    format!("The user edited {path} by hand: read it again before you change it.")
}

fn new_id() -> String {
    format!("{:016x}", u64::from_le_bytes(pooled_protocol::random()))
}
