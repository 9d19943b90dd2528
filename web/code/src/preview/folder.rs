//! The files that one preview is made of.

use super::bundle::is_page;
use crate::files::Files;
use crate::paths::{self, BadPath};
use crate::tools::MAX_FILE_BYTES;

pub const MAX_FILES: usize = 400;
pub const MAX_BYTES: usize = 8_000_000;

/// Within the limits, without hidden files, and by paths from its own top.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Folder(Files);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Unservable {
    #[error(transparent)]
    Path(#[from] BadPath),
    #[error("The folder has {0} files, and a preview takes {MAX_FILES}: serve a smaller one.")]
    TooMany(usize),
    #[error("{0} is larger than 2 MB, which a preview cannot take.")]
    FileTooLarge(String),
    #[error("The folder is larger than 8 MB, which a preview cannot take: serve a smaller one.")]
    TooLarge,
    #[error(
        "The folder has no HTML page: write index.html in it, or serve the folder that has one."
    )]
    NoPage,
}

impl Folder {
    pub fn of(project: &Files, folder: &str) -> Result<Self, Unservable> {
        let folder = paths::folder(folder)?;
        let visible = project.iter().filter(|(path, _)| !paths::is_hidden(path));
        let inside = visible.filter_map(|(path, bytes)| {
            Some((paths::within(&folder, path)?.to_owned(), bytes.clone()))
        });
        let files: Files = inside.collect();
        check_sizes(files.iter().map(|(path, bytes)| (path.as_str(), bytes.len())))?;
        Ok(Self(files))
    }

    pub fn files(&self) -> &Files {
        &self.0
    }

    pub fn bytes(&self) -> usize {
        self.0.values().map(|bytes| bytes.len()).sum()
    }

    pub fn pages(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|path| is_page(path))
    }

    /// The page nearest to the top, and there `index.html` before others.
    pub fn first_page(&self) -> Result<&str, Unservable> {
        let rank = |path: &&str| (path.matches('/').count(), paths::name(path) != "index.html");
        self.pages().min_by_key(rank).ok_or(Unservable::NoPage)
    }
}

pub fn check_sizes<'a>(
    files: impl ExactSizeIterator<Item = (&'a str, usize)>,
) -> Result<(), Unservable> {
    if files.len() > MAX_FILES {
        return Err(Unservable::TooMany(files.len()));
    }
    let mut total = 0;
    for (path, bytes) in files {
        if bytes > MAX_FILE_BYTES {
            return Err(Unservable::FileTooLarge(path.into()));
        }
        total += bytes;
    }
    if total > MAX_BYTES { Err(Unservable::TooLarge) } else { Ok(()) }
}
