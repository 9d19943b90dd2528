//! Models kept in the origin's private file system.
//!
//! The folder holds each file under its content's id, an empty `ID.whole` once that is verified,
//! and for each model a `Listing` as JSON.

use std::ops::Range;

use js_sys::Uint8Array;
use pooled_protocol::problem::{Code, Problem};
use pooled_room::hub::{Draft, ListedFile, Listing, Shelf, Wanted};
use pooled_room::{FileInfo, Source};
use wasm_bindgen::prelude::*;
use web_sys::{
    File, FileSystemDirectoryHandle, FileSystemFileHandle, FileSystemGetDirectoryOptions,
    FileSystemGetFileOptions, FileSystemReadWriteOptions, FileSystemSyncAccessHandle,
};

use crate::fetch::describe;
use crate::port::scope;

/// Its number is the format's version.
const FOLDER: &str = "models-1";

#[derive(Clone)]
pub struct Opfs(FileSystemDirectoryHandle);

pub struct OpfsFiles {
    infos: Vec<FileInfo>,
    files: Vec<File>,
}

pub struct OpfsDraft {
    shelf: Opfs,
    id: String,
    handle: FileSystemSyncAccessHandle,
}

impl Opfs {
    pub async fn open() -> Result<Self, Problem> {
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
        let folder = root.get_directory_handle_with_options(FOLDER, &options).await;
        Ok(Self(folder.map_err(failed)?.unchecked_into()))
    }

    /// Frees what a download that cannot finish has taken.
    pub async fn discard_drafts(&self, listing: &Listing) {
        for file in &listing.files {
            if !self.has(listing, file).await {
                _ = self.0.remove_entry(&file.id).await;
            }
        }
    }

    async fn handle(&self, name: &str, create: bool) -> Result<FileSystemFileHandle, Problem> {
        let options = FileSystemGetFileOptions::new();
        options.set_create(create);
        let handle = self.0.get_file_handle_with_options(name, &options).await;
        Ok(handle.map_err(failed)?.unchecked_into())
    }

    async fn file(&self, name: &str) -> Result<File, Problem> {
        Ok(self.handle(name, false).await?.get_file().await.map_err(failed)?.unchecked_into())
    }

    async fn open_draft(&self, name: &str) -> Result<OpfsDraft, Problem> {
        let handle = self.handle(name, true).await?.create_sync_access_handle().await;
        let handle = handle.map_err(failed)?.unchecked_into();
        Ok(OpfsDraft { shelf: self.clone(), id: name.into(), handle })
    }

    async fn files(&self, listing: &Listing) -> Result<OpfsFiles, Problem> {
        let mut files = Vec::new();
        for listed in &listing.files {
            files.push(self.file(&listed.id).await?);
        }
        Ok(OpfsFiles { infos: listing.infos(), files })
    }
}

impl Shelf for Opfs {
    type Files = OpfsFiles;
    type Draft = OpfsDraft;

    async fn recall(&self, wanted: &Wanted, commit: Option<&str>) -> Option<OpfsFiles> {
        let text = self.file(&record_name(wanted)).await.ok()?.text().await.ok()?.as_string()?;
        let listing: Listing = serde_json::from_str(&text).ok()?;
        if commit.is_some_and(|commit| commit != listing.commit) {
            return None;
        }
        self.files(&listing).await.ok()
    }

    async fn has(&self, _: &Listing, file: &ListedFile) -> bool {
        self.handle(&format!("{}.whole", file.id), false).await.is_ok()
            && self.file(&file.id).await.is_ok_and(|kept| kept.size() as u64 == file.size)
    }

    async fn draft(&self, _: &Listing, file: &ListedFile) -> Result<OpfsDraft, Problem> {
        self.open_draft(&file.id).await
    }

    async fn keep(&self, listing: &Listing) -> Result<OpfsFiles, Problem> {
        let mut record = self.open_draft(&record_name(&listing.wanted)).await?;
        record.clear()?;
        record.append(&serde_json::to_vec(listing).expect("a listing is plain data"))?;
        self.files(listing).await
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
        self.shelf.handle(&format!("{}.whole", self.id), true).await.map(drop)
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
        let slice = self.files[file].slice_with_f64_and_f64(range.start as f64, range.end as f64);
        let buffer = slice.map_err(unreadable)?.array_buffer().await.map_err(unreadable)?;
        Ok(Uint8Array::new(&buffer).to_vec())
    }
}

fn record_name(Wanted { repo, folder, file, .. }: &Wanted) -> String {
    format!("{repo}/{folder}{}.json", file.as_deref().unwrap_or_default()).replace('/', "~")
}

fn at(offset: u64) -> FileSystemReadWriteOptions {
    let options = FileSystemReadWriteOptions::new();
    options.set_at(offset as f64);
    options
}

/// Its message is a clause, for the notice that the model runs uncached.
fn failed(error: JsValue) -> Problem {
    Problem::new(Code::StorageFull, describe(error).trim_end_matches('.'))
}
