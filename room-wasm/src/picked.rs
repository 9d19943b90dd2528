//! A model's files that the host has picked in its page. They stay on the disk, and are read by
//! slices.

use std::cell::RefCell;
use std::ops::Range;

use js_sys::{Array, Uint8Array};
use pooled_protocol::problem::{Code, Problem};
use pooled_room::{FileInfo, Source, hub};
use wasm_bindgen::prelude::*;
use web_sys::File;

thread_local! {
    /// A `File` cannot be encoded, so the latest come to a Worker as an array, beside its messages.
    static LATEST: RefCell<Array> = RefCell::default();
}

pub struct PickedFiles {
    infos: Vec<FileInfo>,
    files: Vec<File>,
}

pub fn keep(files: Array) {
    LATEST.set(files);
}

pub fn latest() -> Array {
    LATEST.with_borrow(Array::clone)
}

impl PickedFiles {
    /// `name` is that of one of the files, or of their folder.
    pub fn named(name: &str) -> Result<Self, Problem> {
        let files = latest()
            .into_iter()
            .map(File::unchecked_from_js)
            .map(|file| (FileInfo { name: file.name(), size: file.size() as u64 }, file));
        let files: Vec<_> = files.collect();
        let wanted = files.iter().any(|(info, _)| info.name == name).then_some(name);
        let place = if wanted.is_some() { "Your choice of files" } else { name };
        let files = hub::select(files, |(info, _)| &info.name, wanted, place)?;
        let (infos, files) = files.into_iter().unzip();
        Ok(Self { infos, files })
    }
}

impl Source for PickedFiles {
    fn files(&self) -> &[FileInfo] {
        &self.infos
    }

    async fn read(&self, file: usize, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        read_slice(&self.files[file], range).await.map_err(|_| {
            let name = &self.infos[file].name;
            let message = format!("{name} has been changed, moved or locked: choose it again.");
            Problem::new(Code::ModelMissing, message)
        })
    }
}

pub async fn read_slice(file: &File, range: Range<u64>) -> Result<Vec<u8>, JsValue> {
    let slice = file.slice_with_f64_and_f64(range.start as f64, range.end as f64)?;
    Ok(Uint8Array::new(&slice.array_buffer().await?).to_vec())
}
