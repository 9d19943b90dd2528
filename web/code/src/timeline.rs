//! What a person sees of a project's runs. It is stored as JSON and posted to watchers.

use std::sync::Arc;

use pooled_protocol::Millis;
use serde::{Deserialize, Serialize};

use crate::diff::Diff;

pub const MAX_ITEMS: usize = 200;

/// Rises with each item of a project.
pub type ItemId = u64;

/// The last items, in the order of their ids. An item that changes gets a new `Arc`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timeline(Vec<Arc<Item>>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Item {
    pub id: ItemId,
    pub entry: Entry,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    /// `from` names a member other than the owner.
    Request {
        from: Option<String>,
        text: String,
    },
    /// The model's Markdown.
    Text(String),
    Call(CallView),
    /// What Code mode itself has done, such as a compaction.
    Note(String),
    /// The files were put back to before an earlier item.
    Undone {
        paths: Vec<String>,
    },
    End(Summary),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallView {
    pub tool: String,
    /// Its path or pattern.
    pub subject: String,
    pub state: CallState,
    /// The end of what the model has written so far, and later the result.
    pub detail: String,
    pub diff: Option<Diff>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallState {
    Writing,
    Running,
    /// It waits for the owner's approval.
    Asking,
    Done,
    Failed,
    Rejected,
    /// The run or the answer ended first.
    NotRun,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub reason: Reason,
    /// The cause and the remedy, where the reason does not say it all.
    pub detail: String,
    pub tally: Tally,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub steps: u32,
    /// In tokens, over all steps.
    pub generated: u32,
    pub prompt: u32,
    pub cached: u32,
    pub millis: Millis,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Done,
    Stopped,
    Limit,
    Stuck,
    Context,
    Error,
}

impl Timeline {
    pub fn items(&self) -> &[Arc<Item>] {
        &self.0
    }

    pub fn push(&mut self, entry: Entry) -> ItemId {
        let id = self.0.last().map_or(0, |last| last.id + 1);
        self.0.push(Arc::new(Item { id, entry }));
        self.0.drain(..self.0.len().saturating_sub(MAX_ITEMS));
        id
    }

    pub fn change(&mut self, id: ItemId, change: impl FnOnce(&mut Entry)) {
        if let Some(item) = self.0.iter_mut().rfind(|item| item.id == id) {
            change(&mut Arc::make_mut(item).entry);
        }
    }

    pub fn change_call(&mut self, id: ItemId, change: impl FnOnce(&mut CallView)) {
        self.change(id, |entry| {
            if let Entry::Call(call) = entry {
                change(call);
            }
        });
    }

    /// Marks the calls that will now never run.
    pub fn abandon_calls(&mut self) {
        for item in &mut self.0 {
            if matches!(&item.entry, Entry::Call(call) if call.state.is_open())
                && let Entry::Call(call) = &mut Arc::make_mut(item).entry
            {
                call.state = CallState::NotRun;
            }
        }
    }
}

impl FromIterator<Arc<Item>> for Timeline {
    fn from_iter<Items: IntoIterator<Item = Arc<Item>>>(items: Items) -> Self {
        Self(items.into_iter().collect())
    }
}

impl CallState {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Writing | Self::Running | Self::Asking)
    }
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Stopped => "stopped",
            Self::Limit => "limit",
            Self::Stuck => "stuck",
            Self::Context => "context",
            Self::Error => "error",
        }
    }
}
