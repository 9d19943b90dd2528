//! A folder on disk, through the File System Access API.

use std::collections::BTreeMap;
use std::sync::Arc;

use js_sys::{IteratorNext, Object, Promise, Reflect, Uint8Array};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    DomException, File, FileSystemDirectoryHandle, FileSystemFileHandle,
    FileSystemGetDirectoryOptions, FileSystemGetFileOptions, FileSystemHandle,
    FileSystemHandleKind, FileSystemWritableFileStream,
};

use crate::files::Files;
use crate::paths;
use crate::tools::{MAX_FILE_BYTES, MAX_FILES, MAX_PROJECT_BYTES};

/// Folders and files that are left out count too, since looking at them takes time.
const MAX_ENTRIES: usize = 5 * MAX_FILES;

// `web-sys` has these only among its unstable APIs.
#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(catch, js_name = showDirectoryPicker)]
    async fn show_directory_picker(options: &Object) -> Result<JsValue, JsValue>;

    type Permitting;
    #[wasm_bindgen(catch, method, js_name = requestPermission)]
    async fn request_permission(this: &Permitting, options: &Object) -> Result<JsValue, JsValue>;
}

pub struct Disk {
    pub root: FileSystemDirectoryHandle,
    /// What the last scan passed over.
    pub left_out: Vec<String>,
    seen: BTreeMap<String, Seen>,
}

/// A content with the time of its last change, so that a scan reads only what is new.
type Seen = (f64, Arc<[u8]>);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("The browser has no leave to use this folder yet: press Allow access.")]
    Locked,
    #[error("The folder or file has been moved or deleted.")]
    Gone,
    #[error(
        "The folder has more than {MAX_FILES} files or 32 MB, build folders aside: pick a smaller one."
    )]
    TooLarge,
    #[error(
        "Not written: {0} is not on disk as it was last read. It has changed, is over 2 MB, or is spelled in another case."
    )]
    Differs(String),
    #[error("The disk refused: {0}")]
    Refused(String),
}

impl Disk {
    pub fn can_pick() -> bool {
        Reflect::has(&js_sys::global(), &"showDirectoryPicker".into()) == Ok(true)
    }

    /// `None` if the person picks none.
    pub async fn pick() -> Result<Option<FileSystemDirectoryHandle>, Fault> {
        match show_directory_picker(&for_writing()).await {
            Ok(root) => Ok(Some(root.unchecked_into())),
            Err(cause)
                if cause.dyn_ref().is_some_and(|it: &DomException| it.name() == "AbortError") =>
            {
                Ok(None)
            }
            Err(cause) => Err(cause.into()),
        }
    }

    pub fn new(root: FileSystemDirectoryHandle) -> Self {
        Self { root, left_out: Vec::new(), seen: BTreeMap::new() }
    }

    /// It needs a click. The next scan shows the answer.
    pub async fn ask_for_access(&self) {
        _ = self.root.unchecked_ref::<Permitting>().request_permission(&for_writing()).await;
    }

    /// The files that tools may see. Hidden ones are never opened.
    pub async fn scan(&mut self) -> Result<Files, Fault> {
        let (mut seen, mut bytes) = (BTreeMap::new(), 0);
        for (path, handle) in self.listing().await? {
            match self.look_at(&path, &handle).await {
                Ok(Some((time, content))) => {
                    bytes += content.len();
                    seen.insert(path, (time, content));
                }
                Ok(None) => self.left_out.push(format!("{path} (over 2 MB)")),
                Err(Fault::Locked) => return Err(Fault::Locked),
                // One that has vanished, or that another program holds, need not fail the rest.
                Err(_) => self.left_out.push(format!("{path} (cannot be read)")),
            }
            if bytes > MAX_PROJECT_BYTES {
                return Err(Fault::TooLarge);
            }
        }
        self.seen = seen;
        Ok(self.seen.iter().map(|(path, (_, content))| (path.clone(), content.clone())).collect())
    }

    /// Only over `known`. The browser swaps the file in whole, so a crash leaves the old one.
    pub async fn write(
        &mut self,
        path: &str,
        known: Option<&[u8]>,
        new: Option<&[u8]>,
    ) -> Result<(), Fault> {
        let (folder, name) = (self.parent(path).await?, paths::name(path));
        let found = match settle::<FileSystemFileHandle>(folder.get_file_handle(name)).await {
            Err(Fault::Gone) => None,
            handle => Some(settle::<File>(handle?.get_file()).await?),
        };
        let is_known = match (found, known) {
            (Some(file), Some(known)) => {
                file.size() == known.len() as f64 && *content(&file).await? == *known
            }
            (found, known) => found.is_none() && known.is_none(),
        };
        self.seen.remove(path);
        if !is_known {
            return Err(Fault::Differs(path.into()));
        }
        let Some(new) = new else {
            return settle::<JsValue>(folder.remove_entry(name)).await.map(drop);
        };
        let creating = FileSystemGetFileOptions::new();
        creating.set_create(true);
        let file: FileSystemFileHandle =
            settle(folder.get_file_handle_with_options(name, &creating)).await?;
        let stream: FileSystemWritableFileStream = settle(file.create_writable()).await?;
        settle::<JsValue>(stream.write_with_js_u8_array(&new.into())?).await?;
        settle::<JsValue>(stream.close().unchecked_into()).await.map(drop)
    }

    /// `None` if it is too large.
    async fn look_at(
        &self,
        path: &str,
        handle: &FileSystemFileHandle,
    ) -> Result<Option<Seen>, Fault> {
        let file: File = settle(handle.get_file()).await?;
        let (time, size) = (file.last_modified(), file.size());
        Ok(match self.seen.get(path) {
            _ if size > MAX_FILE_BYTES as f64 => None,
            Some(seen) if (seen.0, seen.1.len() as f64) == (time, size) => Some(seen.clone()),
            _ => Some((time, content(&file).await?)),
        })
    }

    async fn listing(&mut self) -> Result<Vec<(String, FileSystemFileHandle)>, Fault> {
        self.left_out.clear();
        let (mut files, mut folders, mut entries) =
            (Vec::new(), vec![(String::new(), self.root.clone())], 0);
        while let Some((prefix, folder)) = folders.pop() {
            let children = folder.values();
            loop {
                let next: IteratorNext = settle(children.next()?.unchecked_into()).await?;
                if next.done() {
                    break;
                }
                entries += 1;
                let child: FileSystemHandle = next.value().unchecked_into();
                let path = format!("{prefix}{}", child.name());
                match child.kind() {
                    FileSystemHandleKind::File if paths::file(&path).as_ref() == Ok(&path) => {
                        files.push((path, child.unchecked_into()))
                    }
                    FileSystemHandleKind::Directory if paths::folder(&path).is_ok() => {
                        folders.push((path + "/", child.unchecked_into()))
                    }
                    FileSystemHandleKind::Directory => self.left_out.push(path + "/"),
                    _ => self.left_out.push(path),
                }
                if files.len() > MAX_FILES || entries > MAX_ENTRIES {
                    return Err(Fault::TooLarge);
                }
            }
        }
        Ok(files)
    }

    async fn parent(&self, path: &str) -> Result<FileSystemDirectoryHandle, Fault> {
        let creating = FileSystemGetDirectoryOptions::new();
        creating.set_create(true);
        let mut folder = self.root.clone();
        for name in path.rsplit_once('/').into_iter().flat_map(|(above, _)| above.split('/')) {
            folder = settle(folder.get_directory_handle_with_options(name, &creating)).await?;
        }
        Ok(folder)
    }
}

fn for_writing() -> Object {
    let options = Object::new();
    _ = Reflect::set(&options, &"mode".into(), &"readwrite".into());
    options
}

async fn content(file: &File) -> Result<Arc<[u8]>, Fault> {
    Ok(Uint8Array::new(&settle::<JsValue>(file.array_buffer()).await?).to_vec().into())
}

async fn settle<T: JsCast>(promise: Promise) -> Result<T, Fault> {
    Ok(JsFuture::from(promise).await?.unchecked_into())
}

impl From<JsValue> for Fault {
    fn from(cause: JsValue) -> Self {
        let cause: js_sys::Error = cause.unchecked_into();
        match String::from(cause.name()).as_str() {
            "NotAllowedError" => Self::Locked,
            "NotFoundError" => Self::Gone,
            _ => Self::Refused(cause.message().into()),
        }
    }
}
