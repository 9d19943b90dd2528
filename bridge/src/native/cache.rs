//! The standard Hugging Face cache, shared with other tools.
//!
//! A repository's folder holds `blobs/ID`, `snapshots/COMMIT/PATH` as links to those, and
//! `refs/main`. A download in progress is `blobs/ID.incomplete`.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use digest_io::IoWrapper;
use pooled_protocol::problem::{Code, Problem};
use pooled_room::Source;
use pooled_room::hub::{Draft, ListedFile, Listing, Shelf, Wanted};
use sha2::{Digest, Sha256};

use super::files::{LocalFiles, read_range};

pub struct HubCache(pub PathBuf);

pub struct CacheDraft {
    file: File,
    path: PathBuf,
    blob: PathBuf,
    /// Held until the draft is dropped, so that two processes never write one file.
    _lock: File,
}

impl HubCache {
    fn repo(&self, wanted: &Wanted) -> PathBuf {
        self.0.join(repo_folder(wanted))
    }

    fn blob(&self, listing: &Listing, file: &ListedFile) -> PathBuf {
        self.repo(&listing.wanted).join("blobs").join(&file.id)
    }

    fn snapshot(&self, Listing { wanted, commit, .. }: &Listing) -> PathBuf {
        self.repo(wanted).join("snapshots").join(commit).join(&wanted.folder)
    }

    fn link(&self, listing: &Listing) -> io::Result<()> {
        let snapshot = self.snapshot(listing);
        fs::create_dir_all(&snapshot)?;
        for file in &listing.files {
            let link = snapshot.join(&file.name);
            #[cfg(unix)]
            let made = {
                let up = "../".repeat(2 + listing.wanted.folder.matches('/').count());
                std::os::unix::fs::symlink(format!("{up}blobs/{}", file.id), link)
            };
            #[cfg(not(unix))]
            let made = fs::hard_link(self.blob(listing, file), link);
            made.or_else(
                |e| if e.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(e) },
            )?;
        }
        if listing.wanted.revision.as_ref() != Some(&listing.commit) {
            let mut main = create(&self.repo(&listing.wanted).join("refs/main"))?;
            main.write_all(listing.commit.as_bytes())?;
        }
        Ok(())
    }
}

impl Shelf for HubCache {
    type Files = LocalFiles;
    type Draft = CacheDraft;

    async fn recall(&self, wanted: &Wanted, commit: Option<&str>) -> Option<LocalFiles> {
        let snapshots = fs::read_dir(self.repo(wanted).join("snapshots")).ok()?.flatten();
        let whole = snapshots.filter_map(|snapshot| {
            let folder = snapshot.path().join(&wanted.folder);
            let files = LocalFiles::in_folder(&folder, wanted.file.as_deref()).ok()?;
            let fits = commit.is_none_or(|commit| snapshot.file_name() == commit);
            fits.then(|| (snapshot.metadata().and_then(|about| about.modified()).ok(), files))
        });
        whole.max_by_key(|(modified, _)| *modified).map(|(_, files)| files)
    }

    async fn has(&self, listing: &Listing, file: &ListedFile) -> bool {
        fs::metadata(self.blob(listing, file)).is_ok_and(|blob| blob.len() == file.size)
    }

    async fn draft(&self, listing: &Listing, file: &ListedFile) -> Result<CacheDraft, Problem> {
        let blob = self.blob(listing, file);
        let lock = self.0.join(".locks").join(repo_folder(&listing.wanted));
        let lock = lock.join(format!("{}.lock", file.id));
        let open = async {
            let lock = take_lock(&lock, &file.name).await?;
            // Whoever held the lock may have finished the file, which then needs only checking.
            let path = if blob.exists() { blob.clone() } else { blob.with_extension("incomplete") };
            Ok(CacheDraft { file: create(&path)?, path, blob, _lock: lock })
        };
        open.await.map_err(|error| unwritable(&self.0, error))
    }

    async fn keep(&self, listing: &Listing) -> Result<LocalFiles, Problem> {
        self.link(listing).map_err(|error| unwritable(&self.0, error))?;
        // The snapshot may hold other models of the repository too.
        let weights = listing.files.iter().max_by_key(|file| file.name.starts_with("model"));
        LocalFiles::in_folder(&self.snapshot(listing), weights.map(|file| file.name.as_str()))
    }
}

impl Draft for CacheDraft {
    fn size(&self) -> Result<u64, Problem> {
        self.file.metadata().map(|about| about.len()).map_err(|e| unwritable(&self.path, e))
    }

    fn read(&mut self, range: Range<u64>) -> Result<Vec<u8>, Problem> {
        read_range(&mut self.file, range).map_err(|e| unwritable(&self.path, e))
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), Problem> {
        let at_end = self.file.seek(SeekFrom::End(0));
        at_end.and_then(|_| self.file.write_all(bytes)).map_err(|e| unwritable(&self.path, e))
    }

    fn clear(&mut self) -> Result<(), Problem> {
        self.file.set_len(0).map_err(|e| unwritable(&self.path, e))
    }

    async fn finish(self) -> Result<(), Problem> {
        let synced = self.file.sync_all();
        synced
            .and_then(|()| fs::rename(&self.path, &self.blob))
            .map_err(|e| unwritable(&self.path, e))
    }
}

/// Deletes the blobs that differ from the SHA-256 in their name, and says whether there were any.
pub fn discard_damaged(files: &LocalFiles) -> Result<bool, Problem> {
    let discard = |path: &Path| -> io::Result<bool> {
        let blob = fs::canonicalize(path)?;
        let name = blob.file_name().unwrap_or_default().as_encoded_bytes();
        let Some(expected) = hex::decode(name).ok().filter(|hash| hash.len() == 32) else {
            return Ok(false);
        };
        let mut hash = IoWrapper(Sha256::new());
        io::copy(&mut BufReader::with_capacity(1 << 20, File::open(&blob)?), &mut hash)?;
        if hash.0.finalize()[..] == expected {
            return Ok(false);
        }
        tracing::warn!("{} is damaged, and is downloaded again", path.display());
        fs::remove_file(blob).map(|()| true)
    };
    let mut paths = files.files().iter().map(|file| files.path_of(file));
    paths.try_fold(false, |any, path| Ok(any | discard(&path).map_err(|e| unwritable(&path, e))?))
}

async fn take_lock(path: &Path, name: &str) -> io::Result<File> {
    let (lock, told) = (create(path)?, Once::new());
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {
                told.call_once(|| tracing::info!("Another process downloads {name}: waiting"));
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            outcome => return outcome.map(|()| lock).map_err(io::Error::from),
        }
    }
}

fn repo_folder(wanted: &Wanted) -> String {
    format!("models--{}", wanted.repo.replace('/', "--"))
}

/// Opens a file as it is, or makes it and its folder.
fn create(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

fn unwritable(path: &Path, error: io::Error) -> Problem {
    let message = format!(
        "{} cannot be written ({error}): free some space or set HF_HOME to another disk, \
         and the download resumes.",
        path.display()
    );
    Problem::new(Code::StorageFull, message)
}
