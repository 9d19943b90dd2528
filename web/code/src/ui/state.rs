//! Code mode's state as signals.

use std::collections::VecDeque;

use leptos::prelude::*;
use pooled_protocol::tab::ToCode;
use pooled_protocol::view::MemberId;

use super::runner::Runner;
use super::storage::Shelf;
use super::{Link, Page};
use crate::files::Files;
use crate::preview::Previews;
use crate::project::{Project, UNTITLED};
use crate::timeline::Timeline;
use crate::typed::Typed;

pub const MAX_REQUEST_CHARS: usize = 4_000;

type Listener = Box<dyn Fn(&ToCode)>;

#[derive(Clone, Copy)]
pub struct App {
    pub page: Page,
    pub link: Link,
    /// The open one; at first a blank one. It changes with each token, so watch a slice of it.
    pub project: RwSignal<Project>,
    pub previews: Previews,
    pub shelf: Shelf,
    pub runner: Runner,
    /// Whether Code mode is on screen.
    pub shown: RwSignal<bool>,
    pub tab: RwSignal<Tab>,
    /// The composer's text.
    pub draft: RwSignal<String>,
    /// The editor's.
    pub typed: RwSignal<Typed>,
    /// Requests for the open project, in order. The running one has left it.
    pub waiting: RwSignal<VecDeque<Wish>>,
    pub running: RwSignal<bool>,
    /// What has gone wrong outside a run, until dismissed.
    pub trouble: RwSignal<Option<String>>,
    edition: Memo<(String, u64)>,
    listeners: StoredValue<Vec<Listener>, LocalStorage>,
}

/// A wide screen shows the agent beside either of the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tab {
    Agent,
    Preview,
    Files,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wish {
    /// `None` for the owner.
    pub from: Option<(MemberId, String)>,
    pub text: String,
}

impl App {
    pub fn new(page: Page) -> Self {
        let project = RwSignal::new(Project::new(UNTITLED, Files::new()));
        Self {
            page,
            link: Link::new(page),
            project,
            previews: Previews::new(),
            shelf: Shelf::default(),
            runner: Runner::default(),
            shown: RwSignal::new(false),
            tab: RwSignal::new(Tab::Agent),
            draft: RwSignal::default(),
            typed: RwSignal::default(),
            waiting: RwSignal::default(),
            running: RwSignal::new(false),
            trouble: RwSignal::new(None),
            edition: Memo::new(move |_| project.with(|it| (it.id.clone(), it.edition()))),
            listeners: StoredValue::new_local(Vec::new()),
        }
    }

    pub fn select<T: PartialEq + Send + Sync + 'static>(self, slice: fn(&Project) -> T) -> Memo<T> {
        Memo::new(move |_| slice(&self.project.read()))
    }

    /// Its reader wakes only when the files change, or another project is opened.
    pub fn files(self) -> Files {
        self.with_files(|project| project.files().clone())
    }

    /// The same, for a look at more than the files.
    pub fn with_files<T>(self, look: impl FnOnce(&Project) -> T) -> T {
        // A memo that is only tracked is never computed, and so never changes.
        self.edition.with(|_| ());
        look(&self.project.read_untracked())
    }

    pub fn timeline(self) -> Memo<Timeline> {
        self.select(|project| project.timeline.clone())
    }

    /// Queues a request for the agent, or says why not.
    pub fn enqueue(self, wish: Wish) -> Result<(), String> {
        match wish.text.trim().chars().count() {
            0 => Err("The request is empty.".into()),
            length if length > MAX_REQUEST_CHARS => Err(format!(
                "The request has {length} characters and the limit is {MAX_REQUEST_CHARS}: shorten it."
            )),
            _ => {
                self.waiting.write().push_back(wish);
                Ok(())
            }
        }
    }

    /// `listener` gets each message from the page, after `link` has taken it in.
    pub fn listen(self, listener: impl Fn(&ToCode) + 'static) {
        self.listeners.write_value().push(Box::new(listener));
    }

    pub(super) fn hear(self, message: ToCode) {
        match &message {
            ToCode::Link(event) => self.link.hear(event),
            ToCode::Shown(shown) => self.shown.set(*shown),
            ToCode::OpenCard(_) | ToCode::DownloadCard(_) | ToCode::Watch(_) => {}
        }
        self.listeners.read_value().iter().for_each(|listener| listener(&message));
    }
}
