//! A project's ports, and the revision of one of them that runs.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::channel::oneshot;
use futures::future::{AbortHandle, abortable};
use gloo_timers::callback::Timeout;
use leptos::html::Div;
use leptos::prelude::*;
use leptos::task::spawn_local;
use pooled_protocol::Millis;

use super::bundle::Bundle;
use super::console::{Console, Level};
use super::pulse::{Failure, Loads, SETTLED_AFTER};
use super::sandbox::{Address, FromApp, Launch, Sandbox, now};
use super::stage::{self, Fit};
use super::{DEFAULT_PORT, Folder, Ports, Served, Unservable, snippet};
use crate::files::Files;
use crate::text::counted;

/// Between the last write and its revision.
const QUIET_MILLIS: u32 = 250;
const MAX_PORTS: usize = 8;
const NOTHING_SERVED: &str = "Nothing is served: call serve first.";

/// An `Err` is a message for the model.
#[derive(Clone, Copy)]
pub struct Previews {
    ports: RwSignal<Ports>,
    pub(super) revision: RwSignal<Option<Revision>>,
    pub(super) address: RwSignal<Address>,
    pub(super) state: RwSignal<State>,
    pub(super) console: RwSignal<Console>,
    pub(super) stage: NodeRef<Div>,
    inner: StoredValue<Inner, LocalStorage>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Revision {
    pub number: u32,
    pub port: u16,
    pub folder: Result<Folder, Unservable>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Idle,
    Starting,
    Running,
    Failed(Failure),
}

#[derive(Default)]
struct Inner {
    files: Files,
    script: Option<Rc<str>>,
    /// The imitated storage of each port.
    stored: BTreeMap<u16, String>,
    next_revision: Option<Timeout>,
    run: Option<Run>,
    loads: Loads,
    /// Those who wait for the state to leave `Starting`.
    waiting: Vec<oneshot::Sender<()>>,
}

struct Run {
    task: AbortHandle,
    is_on_stage: bool,
}

impl Drop for Run {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Default for Previews {
    fn default() -> Self {
        Self::new()
    }
}

impl Previews {
    /// It lives as long as the current reactive owner.
    pub fn new() -> Self {
        Self {
            ports: RwSignal::default(),
            revision: RwSignal::default(),
            address: RwSignal::default(),
            state: RwSignal::new(State::Idle),
            console: RwSignal::default(),
            stage: NodeRef::new(),
            inner: StoredValue::new_local(Inner::default()),
        }
    }

    /// Turns to another project, and runs the first of its ports.
    pub fn open(self, files: &Files, ports: Ports) {
        self.inner.set_value(Inner { files: files.clone(), ..Inner::default() });
        self.revision.set(None);
        self.address.set(Address::default());
        self.state.set(State::Idle);
        self.console.update(Console::clear);
        let first = ports.keys().next().copied();
        self.ports.set(ports);
        first.into_iter().for_each(|port| self.turn_to(port));
    }

    /// Runs the project's root if nothing runs yet. That serves no port, so there is nothing to keep.
    pub fn show_root(self) {
        if self.revision.with_untracked(Option::is_none) {
            self.turn_to(DEFAULT_PORT);
        }
    }

    /// Reactive; to be kept with the project.
    pub fn ports(self) -> Ports {
        self.ports.get()
    }

    /// Reactive.
    pub fn revision(self) -> Option<Revision> {
        self.revision.get()
    }

    /// After any write, undo or hand edit.
    pub fn changed(self, files: &Files) {
        self.inner.update_value(|inner| {
            inner.files = files.clone();
            inner.next_revision = Some(Timeout::new(QUIET_MILLIS, move || self.catch_up()));
        });
    }

    pub async fn serve(self, files: &Files, folder: &str, port: u16) -> Result<Served, String> {
        let checked = Folder::of(files, folder);
        checked.and_then(|it| it.first_page().map(drop)).map_err(|cause| cause.to_string())?;
        let ports = self.ports.get_untracked();
        if ports.len() >= MAX_PORTS && !ports.contains_key(&port) {
            return Err(format!("{MAX_PORTS} ports are served already: use one of them again."));
        }
        self.ports.update(|ports| _ = ports.insert(port, folder.into()));
        self.inner.update_value(|inner| inner.files = files.clone());
        self.turn_to(port);
        let errors = self.errors().await.ok_or(NOTHING_SERVED)?;
        let found = match errors.len() {
            0 => "No errors.".into(),
            count => format!("{}:\n{}", counted(count, "error"), errors.join("\n")),
        };
        Ok(Served { report: format!("Serving {}. {found}", self.heading()), errors })
    }

    /// The tool's whole result, with the next cursor. It waits for a revision that is on its way.
    pub async fn logs(self, since: u64) -> Result<String, String> {
        self.errors().await.ok_or(NOTHING_SERVED)?;
        let console = self.console.read_untracked();
        let lines = Some(console.since(since).join("\n")).filter(|lines| !lines.is_empty());
        let lines = lines.as_deref().unwrap_or("No new lines, and no errors.");
        Ok(format!("Console of {}:\n{lines}\nNext cursor: {}", self.heading(), console.cursor()))
    }

    /// The errors of the newest revision once it has settled; `None` while nothing is served.
    pub async fn errors(self) -> Option<Vec<String>> {
        self.catch_up();
        if self.state.get_untracked() == State::Starting {
            let (sender, settled) = oneshot::channel();
            self.inner.update_value(|inner| inner.waiting.push(sender));
            settled.await.ok()?;
        }
        let is_served = self.revision.try_with_untracked(Option::is_some)?;
        is_served.then(|| self.console.read_untracked().errors().to_vec())
    }

    /// What the module prints; an `Err` if it throws or takes too long.
    pub async fn run_js(self, files: &Files, code: &str) -> Result<String, String> {
        let was_running = matches!(self.state.get_untracked(), State::Starting | State::Running);
        let outcome = snippet::run(files, code).await;
        // A site's sandboxes share a process, so an endless loop has held up the app too.
        if was_running && !outcome.has_ended && !self.inner.is_disposed() {
            self.restart();
        }
        outcome.result
    }

    /// Runs a port from its first page.
    pub(super) fn turn_to(self, port: u16) {
        self.address.set(Address::default());
        self.revise(port);
        self.restart();
    }

    pub(super) fn go(self, address: Address) {
        self.address.set(address);
        self.restart();
    }

    /// A frame cannot move without reloading, and one that began unseen has no state to lose.
    pub(super) fn stage_resized(self) {
        let is_unseen = |inner: &Inner| inner.run.as_ref().is_some_and(|run| !run.is_on_stage);
        if self.inner.with_value(is_unseen) && stage::if_shown(self.stage).is_some() {
            self.restart();
        }
    }

    fn catch_up(self) {
        self.inner.update_value(|inner| inner.next_revision = None);
        let port = self.revision.with_untracked(|revision| revision.as_ref().map(|it| it.port));
        if port.is_some_and(|port| self.revise(port)) {
            self.restart();
        }
    }

    /// Whether the port's files differ from those of the last revision.
    fn revise(self, port: u16) -> bool {
        let path = self.ports.read_untracked().get(&port).cloned().unwrap_or_default();
        let folder = self.inner.with_value(|inner| Folder::of(&inner.files, &path));
        let last = self.revision.get_untracked();
        if last.as_ref().is_some_and(|last| last.port == port && last.folder == folder) {
            return false;
        }
        let script = folder.as_ref().ok().map(|folder| Bundle::of(folder).script().into());
        self.inner.update_value(|inner| inner.script = script);
        let number = last.map_or(1, |last| last.number + 1);
        self.revision.set(Some(Revision { number, port, folder }));
        true
    }

    pub(super) fn restart(self) {
        let Some(Revision { port, folder, .. }) = self.revision.get_untracked() else { return };
        self.inner.update_value(|inner| (inner.run, inner.loads) = (None, Loads::default()));
        self.console.update(Console::clear);
        let address = match folder.and_then(|folder| self.address_in(&folder)) {
            Ok(address) => address,
            Err(cause) => return self.end(State::Idle, &cause.to_string()),
        };
        self.address.set(address.clone());
        self.state.set(State::Starting);
        self.inner.update_value(|inner| {
            let stored = inner.stored.get(&port).cloned().unwrap_or_default();
            let (script, stage) =
                (inner.script.clone().unwrap_or_default(), stage::if_shown(self.stage));
            let is_on_stage = stage.is_some();
            let (run, task) = abortable(async move {
                let sandbox = Sandbox::start(
                    script,
                    Launch { address, stored },
                    stage.clone().map(Into::into),
                );
                if let Err(failure) = self.listen(sandbox, port, stage).await {
                    self.end(State::Failed(failure), &failure.to_string());
                }
            });
            inner.run = Some(Run { task, is_on_stage });
            spawn_local(async { _ = run.await });
        });
    }

    /// The page that was open, while it is still there.
    fn address_in(self, folder: &Folder) -> Result<Address, Unservable> {
        let address = self.address.get_untracked();
        if folder.pages().any(|page| page == address.path) {
            return Ok(address);
        }
        Ok(Address { path: folder.first_page()?.into(), ..Address::default() })
    }

    async fn listen(
        self,
        mut sandbox: Sandbox,
        port: u16,
        stage: Option<web_sys::HtmlDivElement>,
    ) -> Result<(), Failure> {
        let mut fit = Fit::new(&sandbox.frame, stage);
        let mut started = Millis::MAX;
        loop {
            let has_settled = match sandbox.next().await? {
                FromApp::Started => {
                    if self.state.get_untracked() == State::Starting {
                        self.inner.write_value().loads.add(now())?;
                    }
                    started = started.min(now());
                    sandbox.ping();
                    false
                }
                FromApp::Log(level, text) => {
                    self.console.update(|console| console.push(level, &text));
                    false
                }
                FromApp::Stored(stored) => {
                    self.inner.update_value(|inner| _ = inner.stored.insert(port, stored));
                    false
                }
                FromApp::Pong { view, content } => {
                    fit.adjust(view, content);
                    now().saturating_sub(started) >= SETTLED_AFTER
                }
                FromApp::Open(address) => {
                    let loads = self.inner.read_value().loads;
                    self.go(address);
                    self.inner.write_value().loads = loads;
                    return Ok(());
                }
                FromApp::Settled => true,
                FromApp::Leaving => false,
            };
            if has_settled && self.state.get_untracked() == State::Starting {
                fit.rest();
                self.settle(State::Running);
            }
        }
    }

    fn end(self, state: State, error: &str) {
        self.inner.update_value(|inner| inner.run = None);
        self.console.update(|console| console.push(Level::Error, error));
        self.settle(state);
    }

    fn settle(self, state: State) {
        self.state.set(state);
        self.inner.write_value().loads = Loads::default();
        let waiting = std::mem::take(&mut self.inner.write_value().waiting);
        waiting.into_iter().for_each(|waiter| _ = waiter.send(()));
    }

    /// Such as "index.html on port 5173, revision 2".
    fn heading(self) -> String {
        let revision = self.revision.read_untracked();
        let (port, number) = revision.as_ref().map_or((0, 0), |it| (it.port, it.number));
        format!("{} on port {port}, revision {number}", self.address.read_untracked().path)
    }
}
