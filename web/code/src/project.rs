//! A project: its files, what the model and the owner know of its runs, and the way back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::files::Files;
use crate::history::History;
use crate::text;
use crate::timeline::{Entry, ItemId, Summary, Timeline};

pub const MAX_TITLE_CHARS: usize = 60;
pub const UNTITLED: &str = "Untitled";
/// Requests that can be undone.
const MAX_SNAPSHOTS: usize = 20;
const LISTED_CHARS: usize = 400;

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
    /// Files that others have changed since the model last heard the news. It is not stored, since
    /// each run begins with them.
    pub(crate) untold: BTreeSet<String>,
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
        self.tell_news();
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

    /// `None` deletes the file. What it held is kept for Undo.
    pub fn put(&mut self, path: &str, content: Option<Arc<[u8]>>) {
        if let Some(snapshot) = self.snapshots.last_mut() {
            snapshot.before.entry(path.into()).or_insert_with(|| self.files.get(path).cloned());
        }
        match content {
            Some(content) => self.files.insert(path.into(), content),
            None => self.files.remove(path),
        };
        self.edition += 1;
    }

    /// Tells the model, at its next step, that it no longer knows this file.
    pub fn report_hand_edit(&mut self, path: &str) {
        self.untold.insert(path.into());
        self.history.add_news(match self.files.contains_key(path) {
            true => format!("The user edited {path} by hand: read it again before you change it."),
            false => format!("The user deleted {path}."),
        });
    }

    pub fn tell_news(&mut self) {
        self.history.tell_news();
        self.untold.clear();
    }

    /// Refuses a change that the model has written in ignorance of another's.
    pub fn check_known(&self, path: &str) -> Result<(), String> {
        if self.untold.contains(path) {
            return Err(format!("Not written: {path} has changed meanwhile. Read it again."));
        }
        Ok(())
    }

    /// Takes over what a folder holds now.
    pub fn mirror(&mut self, mut files: Files) {
        let differs = |path: &&String| self.files.get(*path) != files.get(*path);
        let changed: BTreeSet<_> =
            self.files.keys().chain(files.keys()).filter(differs).cloned().collect();
        if changed.is_empty() {
            return;
        }
        for path in &changed {
            match files.remove(path) {
                Some(content) => self.files.insert(path.clone(), content),
                None => self.files.remove(path),
            };
        }
        self.edition += 1;
        self.give_up_undo(&changed);
        let subject = if changed.len() > 2 { "Several files".into() } else { listed(&changed) };
        self.history.add_news(format!(
            "{subject} may have changed on disk: read a file again before you change it."
        ));
        self.untold.extend(changed);
    }

    /// Whether Undo may write this file.
    pub(crate) fn can_put_back(&self, path: &str) -> bool {
        self.snapshots.iter().any(|snapshot| snapshot.before.contains_key(path))
    }

    /// So that Undo goes back no further than what another program has made of these files.
    fn give_up_undo(&mut self, paths: &BTreeSet<String>) {
        let lost = listed(paths.iter().filter(|path| self.can_put_back(path)));
        if !lost.is_empty() {
            let note = format!("Undo will keep another program's changes to {lost}.");
            self.timeline.push(Entry::Note(note));
        }
        for snapshot in &mut self.snapshots {
            snapshot.before.retain(|path, _| !paths.contains(path));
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
            let listed = listed(&paths);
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

fn listed<'a>(paths: impl IntoIterator<Item = &'a String>) -> String {
    text::start(&Vec::from_iter(paths.into_iter().map(String::as_str)).join(", "), LISTED_CHARS)
}

fn new_id() -> String {
    format!("{:016x}", u64::from_le_bytes(pooled_protocol::random()))
}
