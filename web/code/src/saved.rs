//! A project as the browser stores it: a head to list it by, a body, and each content once.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::history::History;
use crate::project::{Project, Snapshot};
use crate::timeline::{ItemId, Reason, Summary, Tally, Timeline};

pub const VERSION: u32 = 1;

/// Names a content within its project.
pub type BlobId = u32;
pub type Blobs = BTreeMap<BlobId, Arc<[u8]>>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub version: u32,
    pub id: String,
    pub title: String,
    pub on_disk: bool,
    /// A tab may write only over the save that it has read or written itself.
    pub saves: u32,
    /// Milliseconds since 1970.
    pub saved_at: u64,
}

#[derive(Serialize, Deserialize)]
struct Body {
    asks: bool,
    ports: BTreeMap<u16, String>,
    /// Of a folder on disk only those that Undo may write, to see if another program changes them.
    files: BTreeMap<String, BlobId>,
    snapshots: Vec<(ItemId, BTreeMap<String, Option<BlobId>>)>,
    history: History,
    timeline: Timeline,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error(
        "This project was saved by a newer Pooled (format {0}), and is left as it is: update Pooled to open it."
    )]
    Newer(u32),
    #[error("This project is damaged ({0}), and is left as it is.")]
    Damaged(String),
}

/// What the store holds of a project, so that a save writes only the contents that are new.
#[derive(Debug, Clone, Default)]
pub struct Ledger {
    pub saves: u32,
    blobs: Blobs,
    title: String,
    body: String,
}

/// One transaction.
pub struct Save {
    pub head: Head,
    pub added: Blobs,
    pub dropped: Vec<BlobId>,
    /// Once it is committed.
    pub ledger: Ledger,
}

impl Head {
    pub fn read(json: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_str::<Versioned>(json)?.version {
            VERSION => Ok(serde_json::from_str(json)?),
            other => Err(Unreadable::Newer(other)),
        }
    }

    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("a head is plain data")
    }
}

impl Ledger {
    pub fn body(&self) -> &str {
        &self.body
    }

    /// Counts `project` as saved, where any tab that opens it would come to the same.
    pub fn overlook(&mut self, project: &Project) {
        if let Some(save) = self.plan(project, 0) {
            self.body = save.ledger.body;
        }
    }

    /// `None` if the store is up to date.
    pub fn plan(&self, project: &Project, now: u64) -> Option<Save> {
        let mut ids: BTreeMap<_, _> =
            self.blobs.iter().map(|(id, content)| (content.as_ptr(), *id)).collect();
        let mut last = self.blobs.keys().next_back().copied().unwrap_or(0);
        let mut blobs = Blobs::new();
        let mut name = |content: &Arc<[u8]>| {
            let id = *ids.entry(content.as_ptr()).or_insert_with(|| {
                last += 1;
                last
            });
            blobs.insert(id, content.clone());
            id
        };
        let files =
            project.files.iter().filter(|(path, _)| !project.on_disk || project.can_put_back(path));
        let files = files.map(|(path, content)| (path.clone(), name(content))).collect();
        let snapshots = project.snapshots.iter().map(|Snapshot { item, before }| {
            (
                *item,
                before
                    .iter()
                    .map(|(path, old)| (path.clone(), old.as_ref().map(&mut name)))
                    .collect(),
            )
        });
        let Project { id, title, on_disk, asks, ports, history, timeline, .. } = project.clone();
        let body = Body { asks, ports, files, snapshots: snapshots.collect(), history, timeline };
        let body = serde_json::to_string(&body).expect("a body is plain data");
        if (&title, &body) == (&self.title, &self.body) {
            return None;
        }
        let saves = self.saves + 1;
        let added = blobs.iter().filter(|(id, _)| !self.blobs.contains_key(id));
        Some(Save {
            head: Head {
                version: VERSION,
                id,
                title: title.clone(),
                on_disk,
                saves,
                saved_at: now,
            },
            added: added.map(|(id, content)| (*id, content.clone())).collect(),
            dropped: self.blobs.keys().filter(|id| !blobs.contains_key(id)).copied().collect(),
            ledger: Self { saves, blobs, title, body },
        })
    }
}

/// A run that was saved half way is closed as stopped.
pub fn restore(head: Head, json: String, blobs: Blobs) -> Result<(Project, Ledger), Unreadable> {
    let Body { asks, ports, files, snapshots, history, timeline } = serde_json::from_str(&json)?;
    let content =
        |id: BlobId| blobs.get(&id).cloned().ok_or(Unreadable::Damaged("a file is missing".into()));
    let files = files.into_iter().map(|(path, id)| Ok((path, content(id)?)));
    let snapshots = snapshots.into_iter().map(|(item, before)| {
        let before = before.into_iter().map(|(path, id)| Ok((path, id.map(content).transpose()?)));
        Ok(Snapshot { item, before: before.collect::<Result<_, Unreadable>>()? })
    });
    let mut project = Project {
        id: head.id,
        title: head.title.clone(),
        on_disk: head.on_disk,
        asks,
        ports,
        history,
        timeline,
        files: files.collect::<Result<_, Unreadable>>()?,
        snapshots: snapshots.collect::<Result<_, Unreadable>>()?,
        ..Project::default()
    };
    if project.is_in_mid_run() {
        let detail = "The page was closed or reloaded. Send a request to go on.".into();
        project.conclude(Summary { reason: Reason::Stopped, detail, tally: Tally::default() });
    }
    let mut ledger = Ledger { saves: head.saves, blobs, title: head.title, body: json };
    // Opening alone must not call for a save: the run may still be going on in another tab.
    ledger.overlook(&project);
    Ok((project, ledger))
}

impl From<serde_json::Error> for Unreadable {
    fn from(cause: serde_json::Error) -> Self {
        Self::Damaged(cause.to_string())
    }
}
