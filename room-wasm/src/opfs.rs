//! Models kept in the origin's private file system.
//!
//! The folder holds each file under its content's id, an empty `ID.whole` once that is verified,
//! and for each model a `Listing` as JSON, from the start of its download.

use std::ops::Range;

use futures::{StreamExt, stream};
use js_sys::{AsyncIterator, IteratorNext};
use pooled_protocol::options::ModelName;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::CachedModel;
use pooled_protocol::weights::Pin;
use pooled_room::hub::{Draft, ListedFile, Listing, Shelf, Wanted, merge_revisions};
use pooled_room::{FileInfo, Source};
use wasm_bindgen::prelude::*;
use web_sys::{
    File, FileSystemDirectoryHandle, FileSystemFileHandle, FileSystemGetDirectoryOptions,
    FileSystemGetFileOptions, FileSystemReadWriteOptions, FileSystemSyncAccessHandle,
};

use crate::fetch::describe;
use crate::picked::read_slice;
use crate::port::scope;

/// Its number is the format's version.
const FOLDER: &str = "models-1";
const PROBE: &str = "probe";

#[derive(Clone)]
pub struct Opfs(FileSystemDirectoryHandle);

pub struct OpfsFiles {
    infos: Vec<FileInfo>,
    files: Vec<File>,
    pub pin: Pin,
}

pub struct OpfsDraft {
    shelf: Opfs,
    id: String,
    handle: FileSystemSyncAccessHandle,
}

impl Opfs {
    pub async fn open() -> Result<Self, Problem> {
        Self::open_folder(FOLDER).await
    }

    pub async fn open_folder(name: &str) -> Result<Self, Problem> {
        if !scope().is_secure_context() {
            return Err(Problem::new(
                Code::InsecureContext,
                "this page is on neither https nor localhost",
            ));
        }
        let root = scope().navigator().storage().get_directory().await.map_err(failed)?;
        let options = FileSystemGetDirectoryOptions::new();
        options.set_create(true);
        let root: FileSystemDirectoryHandle = root.unchecked_into();
        let folder = root.get_directory_handle_with_options(name, &options).await;
        Ok(Self(folder.map_err(failed)?.unchecked_into()))
    }

    /// Every revision of a model, whole or not, but no file that another model has too.
    pub async fn remove(&self, name: &ModelName) -> Result<(), Problem> {
        self.remove_where(|_, listing| listing.name() == *name).await.map_err(|cause| {
            if cause.code == Code::Forbidden {
                return cause;
            }
            let message =
                format!("{name} cannot be removed ({cause}): clear this site's data instead.");
            Problem::new(Code::Forbidden, message)
        })
    }

    async fn remove_where(
        &self,
        is_doomed: impl Fn(&str, &Listing) -> bool,
    ) -> Result<(), Problem> {
        let (doomed, staying): (Vec<_>, Vec<_>) =
            self.records().await.into_iter().partition(|(name, listing)| is_doomed(name, listing));
        let is_used = |id: &str| staying.iter().flat_map(|(_, l)| &l.files).any(|f| f.id == id);
        // The record goes last, so that whatever cannot be removed stays listed.
        for (record, listing) in doomed {
            for file in listing.files.iter().filter(|file| !is_used(&file.id)) {
                self.delete(&file.id).await?;
                self.delete(&mark_of(&file.id)).await?;
            }
            self.delete(&record).await?;
        }
        Ok(())
    }

    pub async fn delete(&self, name: &str) -> Result<(), Problem> {
        if self.handle(name, false).await.is_ok() {
            self.0.remove_entry(name).await.map_err(failed)?;
        }
        Ok(())
    }

    pub async fn names(&self) -> Vec<String> {
        let next = async |keys| Some((next_name(&keys).await?, keys));
        stream::unfold(self.0.keys(), next).collect().await
    }

    /// With their files' names.
    async fn records(&self) -> Vec<(String, Listing)> {
        let mut records = Vec::new();
        for name in self.names().await.into_iter().filter(|name| name.ends_with(".json")) {
            let text = async { self.file(&name).await.ok()?.text().await.ok()?.as_string() }.await;
            let listing = text.and_then(|text| Listing::from_record(text.as_bytes()));
            records.extend(listing.map(|listing| (name, listing)));
        }
        records
    }

    async fn has_all(&self, listing: &Listing) -> bool {
        stream::iter(&listing.files).all(|file| self.has(listing, file)).await
    }

    /// Whether another Worker has an unfinished file open.
    async fn is_in_use(&self) -> bool {
        for (_, listing) in self.records().await {
            for file in &listing.files {
                let is_partial = (1..file.size).contains(&self.held(&listing, file).await);
                if is_partial && self.open_draft(&file.id).await.is_err() {
                    return true;
                }
            }
        }
        false
    }

    async fn handle(&self, name: &str, create: bool) -> Result<FileSystemFileHandle, Problem> {
        let options = FileSystemGetFileOptions::new();
        options.set_create(create);
        let handle = self.0.get_file_handle_with_options(name, &options).await;
        Ok(handle.map_err(failed)?.unchecked_into())
    }

    pub async fn file(&self, name: &str) -> Result<File, Problem> {
        Ok(self.handle(name, false).await?.get_file().await.map_err(failed)?.unchecked_into())
    }

    pub async fn open_draft(&self, name: &str) -> Result<OpfsDraft, Problem> {
        let handle = self.handle(name, true).await?.create_sync_access_handle().await;
        let handle = handle.map_err(failed)?.unchecked_into();
        Ok(OpfsDraft { shelf: self.clone(), id: name.into(), handle })
    }

    async fn files(&self, listing: &Listing) -> Result<OpfsFiles, Problem> {
        let mut files = Vec::new();
        for listed in &listing.files {
            files.push(self.file(&listed.id).await?);
        }
        Ok(OpfsFiles { infos: listing.infos(), files, pin: listing.pin() })
    }
}

impl Shelf for Opfs {
    type Files = OpfsFiles;
    type Draft = OpfsDraft;

    async fn recall(&self, wanted: &Wanted, commit: Option<&str>) -> Option<OpfsFiles> {
        for (_, listing) in self.records().await {
            let fits = commit.is_none_or(|commit| commit == listing.commit);
            if fits && listing.answers(wanted) && self.has_all(&listing).await {
                return self.files(&listing).await.ok();
            }
        }
        None
    }

    async fn has(&self, listing: &Listing, file: &ListedFile) -> bool {
        self.handle(&mark_of(&file.id), false).await.is_ok()
            && self.held(listing, file).await == file.size
    }

    async fn held(&self, _: &Listing, file: &ListedFile) -> u64 {
        self.file(&file.id).await.map_or(0, |file| file.size() as u64)
    }

    /// Chromium's `estimate()` says 10 GiB whatever it allows, so this finds how long an empty
    /// file may be made. That takes the quota for a moment, which a running download needs.
    async fn free_if_under(&self, needed: u64) -> Option<u64> {
        if needed == 0 || self.is_in_use().await {
            return None;
        }
        let mut probe = self.open_draft(PROBE).await.ok()?;
        let fits = |bytes: u64| probe.handle.truncate_with_f64(bytes as f64).is_ok();
        let free = (!fits(needed)).then(|| largest_under(needed, fits));
        _ = probe.clear();
        free
    }

    fn full(&self, figures: &str) -> Problem {
        Problem::new(Code::StorageFull, figures)
    }

    async fn begin(&self, listing: &Listing) -> Result<(), Problem> {
        let mut record = self.open_draft(&listing.record_name()).await?;
        record.clear()?;
        record.append(&listing.to_record())
    }

    async fn draft(&self, _: &Listing, file: &ListedFile) -> Result<OpfsDraft, Problem> {
        self.open_draft(&file.id).await
    }

    async fn keep(&self, listing: &Listing) -> Result<OpfsFiles, Problem> {
        self.begin(listing).await?;
        let (name, record) = (listing.name(), listing.record_name());
        // Older revisions go. One that another tab still writes goes the next time.
        _ = self.remove_where(|its_record, old| old.name() == name && its_record != record).await;
        self.files(listing).await
    }

    async fn models(&self) -> Vec<CachedModel> {
        let records = self.records().await;
        let extents = stream::iter(&records).then(|(_, listing)| self.extent(listing));
        merge_revisions(extents.collect().await)
    }
}

impl Draft for OpfsDraft {
    fn size(&self) -> Result<u64, Problem> {
        self.handle.get_size().map(|size| size as u64).map_err(failed)
    }

    fn read(&mut self, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.handle.read_with_u8_array_and_options(&mut bytes, &at(range.start)).map_err(failed)?;
        Ok(bytes)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let written = self.handle.write_with_u8_array_and_options(bytes, &at(self.size()?));
        if written.map_err(failed)? as usize == bytes.len() {
            Ok(())
        } else {
            Err(Problem::new(Code::StorageFull, "the browser's storage is full"))
        }
    }

    fn clear(&mut self) -> Result<(), Problem> {
        self.handle.truncate_with_u32(0).map_err(failed)
    }

    async fn finish(self) -> Result<(), Problem> {
        self.handle.flush().map_err(failed)?;
        self.shelf.handle(&mark_of(&self.id), true).await.map(drop)
    }
}

impl Drop for OpfsDraft {
    fn drop(&mut self) {
        self.handle.close();
    }
}

impl Source for OpfsFiles {
    fn files(&self) -> &[FileInfo] {
        &self.infos
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        let unreadable = |error| {
            let cause = describe(error);
            let message = format!("The cached model cannot be read ({cause}): start it again.");
            Problem::new(Code::ModelDamaged, message)
        };
        read_slice(&self.files[file], range).await.map_err(unreadable)
    }
}

async fn next_name(names: &AsyncIterator) -> Option<String> {
    names.next().ok()?.await.ok()?.unchecked_into::<IteratorNext>().value().as_string()
}

/// To a megabyte.
fn largest_under(mut too_large: u64, fits: impl Fn(u64) -> bool) -> u64 {
    let mut largest = 0;
    while too_large - largest > 1_000_000 {
        let middle = largest.midpoint(too_large);
        *(if fits(middle) { &mut largest } else { &mut too_large }) = middle;
    }
    largest
}

fn mark_of(id: &str) -> String {
    format!("{id}.whole")
}

fn at(offset: u64) -> FileSystemReadWriteOptions {
    let options = FileSystemReadWriteOptions::new();
    options.set_at(offset as f64);
    options
}

/// The message of `StorageFull` is a clause, for the notice that the model runs uncached.
fn failed(error: JsValue) -> Problem {
    if error.unchecked_ref::<js_sys::Error>().name() == "NoModificationAllowedError" {
        let message = "Another tab is downloading this model: wait for it, or cancel it there.";
        return Problem::new(Code::Forbidden, message);
    }
    Problem::new(Code::StorageFull, describe(error).trim_end_matches('.'))
}
