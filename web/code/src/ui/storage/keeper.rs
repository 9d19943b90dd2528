//! Keeps the open project in step with the database, its folder and its previews.

use std::sync::Arc;

use leptos::prelude::*;
use web_sys::FileSystemDirectoryHandle;

use super::database::{Database, Failure, ask_to_persist};
use super::disk::{Disk, Fault};
use super::tab::OPEN_PROJECT;
use crate::files::Files;
use crate::project::{Project, UNTITLED};
use crate::saved::{self, Ledger};
use crate::timeline::ItemId;
use crate::tools::Outcome;
use crate::ui::App;

const FORKED: &str =
    "Another tab has changed this project too, so your changes go on in a copy of it.";

pub struct Keeper {
    app: App,
    database: Result<Database, Failure>,
    ledger: Ledger,
    disk: Option<Disk>,
    has_asked_to_persist: bool,
}

impl Keeper {
    pub(super) async fn new(app: App) -> Self {
        let (database, ledger) = (Database::open().await, Ledger::default());
        Self { app, database, ledger, disk: None, has_asked_to_persist: false }
    }

    /// Opens this tab's project, or else the one that was changed last.
    pub async fn resume(&mut self) -> Outcome<()> {
        self.list().await?;
        let own = OPEN_PROJECT.read();
        let ids: Vec<_> = self
            .app
            .shelf
            .heads
            .read_untracked()
            .iter()
            .flatten()
            .map(|head| head.id.clone())
            .collect();
        match own.filter(|id| ids.contains(id)).or(ids.first().cloned()) {
            Some(id) => self.open(&id).await,
            None => Ok(()),
        }
    }

    pub async fn list(&self) -> Outcome<()> {
        let mut heads = self.database()?.heads().await?;
        heads.sort_by_key(|head| std::cmp::Reverse(head.as_ref().map_or(0, |head| head.saved_at)));
        self.app.shelf.heads.set(heads);
        Ok(())
    }

    pub async fn save(&mut self) -> Outcome<()> {
        self.save_with(|_| {}).await
    }

    /// Saves the project as `change` would leave it.
    async fn save_with(&mut self, change: impl Fn(&mut Project)) -> Outcome<()> {
        let mut saved = self.write(&change).await;
        if let Err(Failure::Overtaken) = saved {
            self.app.typed.write().fork(&mut self.app.project.write());
            self.app.trouble.set(Some(FORKED.into()));
            self.ledger = Ledger::default();
            saved = self.write(&change).await;
        }
        saved.map_err(|failure| {
            format!("The project is not saved, so export what you need of it. {failure}")
        })
    }

    pub async fn open(&mut self, id: &str) -> Outcome<()> {
        self.save().await?;
        let stored = self.database()?.read(id).await?;
        let (project, ledger) =
            saved::restore(stored.head, stored.body, stored.blobs).map_err(Failure::from)?;
        self.turn_to(project, ledger, stored.folder.map(Disk::new));
        self.rescan().await?;
        self.show_page();
        Ok(())
    }

    pub async fn create(&mut self, title: &str, files: Files) -> Outcome<()> {
        self.begin(Project::new(title, files), None).await
    }

    pub async fn adopt(&mut self, root: FileSystemDirectoryHandle) -> Outcome<()> {
        let mut disk = Disk::new(root);
        let mut project = Project::new(&disk.root.name(), disk.scan().await?);
        project.on_disk = true;
        self.begin(project, Some(disk)).await
    }

    /// A folder's files stay on disk.
    pub async fn delete(&mut self, id: &str) -> Outcome<()> {
        self.database()?.delete(id).await?;
        if self.app.project.read_untracked().id == id {
            self.turn_to(Project::new(UNTITLED, Files::new()), Ledger::default(), None);
        }
        self.list().await
    }

    /// Takes in what other tabs and programs have done. Only between runs.
    pub async fn catch_up(&mut self) -> Outcome<()> {
        let id = self.app.project.read_untracked().id.clone();
        // Storage that cannot be used has said so, and must not stop a run.
        _ = self.list().await;
        let is_newer = |head: &saved::Head| head.id == id && head.saves > self.ledger.saves;
        let is_behind = self.app.shelf.heads.read_untracked().iter().flatten().any(is_newer);
        if is_behind && self.is_saved() {
            return self.open(&id).await;
        }
        self.rescan().await
    }

    /// A folder that needs the owner's leave is no failure: the page asks for it.
    pub async fn rescan(&mut self) -> Outcome<()> {
        let Some(disk) = &mut self.disk else { return Ok(()) };
        let scanned = disk.scan().await;
        self.app.shelf.is_locked.set(scanned == Err(Fault::Locked));
        if scanned == Err(Fault::Locked) {
            return Ok(());
        }
        let was_saved = self.is_saved();
        self.change_files(scanned?, Project::mirror);
        // A look alone must not call for a save: a run may be going on in another tab.
        if was_saved {
            self.ledger.overlook(&self.app.project.read_untracked());
        }
        Ok(())
    }

    /// A rescan for work that needs the whole folder.
    pub async fn refresh(&mut self) -> Outcome<()> {
        self.rescan().await?;
        if self.app.shelf.is_locked.get_untracked() { Err(Fault::Locked.into()) } else { Ok(()) }
    }

    /// What the open folder holds beside the project's files.
    pub fn left_out(&self) -> &[String] {
        self.disk.as_ref().map_or(&[], |disk| &disk.left_out)
    }

    pub async fn unlock(&mut self) -> Outcome<()> {
        if let Some(disk) = &self.disk {
            disk.ask_for_access().await;
        }
        self.rescan().await.map(|()| self.show_page())
    }

    /// `None` deletes the file. The caller saves.
    pub async fn put(&mut self, path: &str, content: Option<Arc<[u8]>>) -> Outcome<()> {
        // Stored first, so that no crash leaves a folder's file written and Undo without its past.
        if self.disk.is_some() {
            self.save_with(|project| project.put(path, content.clone())).await?;
        }
        let known = self.app.project.read_untracked().files().get(path).cloned();
        if let Some(disk) = &mut self.disk
            && let Err(fault) = disk.write(path, known.as_deref(), content.as_deref()).await
        {
            _ = self.rescan().await;
            self.save().await?;
            return Err(fault.into());
        }
        self.change_files(content, |project, content| project.put(path, content));
        Ok(())
    }

    pub async fn put_by_hand(&mut self, path: &str, content: Option<Arc<[u8]>>) -> Outcome<()> {
        self.put(path, content).await?;
        self.note_hand_edit(path).await
    }

    pub async fn note_hand_edit(&mut self, path: &str) -> Outcome<()> {
        self.app.project.write().report_hand_edit(path);
        self.show_page();
        self.save().await
    }

    /// Puts the files back to before `item`.
    pub async fn undo(&mut self, item: ItemId) -> Outcome<()> {
        self.refresh().await?;
        let changes = self.app.project.write().undo(item);
        for (path, content) in changes {
            self.put(&path, content).await?;
        }
        self.show_page();
        self.save().await
    }

    /// Previews a project that has a page, if nothing is served yet.
    pub fn show_page(&self) {
        let has_page = self.app.project.read_untracked().files().contains_key("index.html");
        if has_page && !self.app.shelf.is_locked.get_untracked() {
            self.app.previews.show_root();
        }
    }

    async fn begin(&mut self, project: Project, disk: Option<Disk>) -> Outcome<()> {
        self.save().await?;
        self.turn_to(project, Ledger::default(), disk);
        self.show_page();
        self.save().await
    }

    fn turn_to(&mut self, project: Project, ledger: Ledger, disk: Option<Disk>) {
        (self.ledger, self.disk) = (ledger, disk);
        if self.app.project.read_untracked().id != project.id {
            self.app.waiting.write().clear();
        }
        OPEN_PROJECT.write(&project.id);
        self.app.shelf.is_locked.set(false);
        self.app.previews.open(project.files(), project.ports.clone());
        self.app.project.update(|open| open.replace(project));
    }

    fn change_files<T>(&self, value: T, change: impl FnOnce(&mut Project, T)) {
        let edition = self.app.project.read_untracked().edition();
        change(&mut self.app.project.write(), value);
        let project = self.app.project.read_untracked();
        if project.edition() != edition {
            self.app.previews.changed(project.files());
        }
    }

    fn is_saved(&self) -> bool {
        self.ledger.plan(&self.app.project.read_untracked(), 0).is_none()
    }

    async fn write(&mut self, change: impl Fn(&mut Project)) -> Result<(), Failure> {
        let mut project = self.app.project.get_untracked();
        change(&mut project);
        let is_worth_keeping = self.ledger.saves > 0 || !project.is_blank();
        let save = self.ledger.plan(&project, js_sys::Date::now() as u64);
        if let Some(save) = save.filter(|_| is_worth_keeping) {
            self.database()?.write(&save, self.disk.as_ref().map(|disk| &disk.root)).await?;
            OPEN_PROJECT.write(&save.head.id);
            self.ledger = save.ledger;
            if !std::mem::replace(&mut self.has_asked_to_persist, true) {
                ask_to_persist();
            }
        }
        Ok(())
    }

    fn database(&self) -> Result<&Database, Failure> {
        self.database.as_ref().map_err(Failure::clone)
    }
}

impl From<Failure> for String {
    fn from(failure: Failure) -> Self {
        failure.to_string()
    }
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.to_string()
    }
}
