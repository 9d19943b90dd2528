//! The standard Hugging Face cache, shared with other tools.
//!
//! A repository's folder holds `blobs/ID`, `snapshots/COMMIT/PATH` as links to those, and
//! `refs/main`. A download in progress is `blobs/ID.incomplete`. Its listing is recorded beside
//! the locks, where other tools do not look.

mod inventory;
mod removal;
mod repair;

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::tab::CachedModel;
use pooled_protocol::weights::Pin;
use pooled_room::hub::{Draft, ListedFile, Listing, Shelf, Wanted};
pub use repair::discard_damaged;

use super::files::{LocalFiles, read_range};
use super::http::hub_cache;

/// Its number is the format's version.
const RECORDS: &str = ".locks/pooled-downloads-1";

pub struct HubCache(pub PathBuf);

pub struct CacheDraft {
    file: File,
    path: PathBuf,
    blob: PathBuf,
    /// Held until the draft is dropped, so that two processes never write one file.
    _lock: File,
}

impl HubCache {
    /// Where the `HF_*` variables say.
    pub fn standard() -> Self {
        Self(hub_cache())
    }

    fn repo(&self, wanted: &Wanted) -> PathBuf {
        self.0.join(repo_folder(wanted))
    }

    fn blob(&self, listing: &Listing, file: &ListedFile) -> PathBuf {
        self.repo(&listing.wanted).join("blobs").join(&file.id)
    }

    fn incomplete(&self, listing: &Listing, file: &ListedFile) -> PathBuf {
        self.blob(listing, file).with_added_extension("incomplete")
    }

    fn lock(&self, listing: &Listing, file: &ListedFile) -> PathBuf {
        self.0.join(".locks").join(repo_folder(&listing.wanted)).join(format!("{}.lock", file.id))
    }

    fn record(&self, listing: &Listing) -> PathBuf {
        self.0.join(RECORDS).join(listing.record_name())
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

    async fn held(&self, listing: &Listing, file: &ListedFile) -> u64 {
        let about = fs::metadata(self.blob(listing, file));
        about.or_else(|_| fs::metadata(self.incomplete(listing, file))).map_or(0, |file| file.len())
    }

    async fn free_if_under(&self, needed: u64) -> Option<u64> {
        free_bytes(&self.0).filter(|&free| free < needed)
    }

    fn full(&self, figures: &str) -> Problem {
        unwritable(&self.0, figures)
    }

    async fn begin(&self, listing: &Listing) -> Result<(), Problem> {
        fs::create_dir_all(self.0.join(RECORDS))
            .and_then(|()| fs::write(self.record(listing), listing.to_record()))
            .map_err(|error| unwritable(&self.0, error))
    }

    async fn models(&self) -> Vec<CachedModel> {
        self.inventory().await
    }

    async fn draft(&self, listing: &Listing, file: &ListedFile) -> Result<CacheDraft, Problem> {
        let blob = self.blob(listing, file);
        let open = async {
            let lock = take_lock(&self.lock(listing, file), &file.name).await?;
            // Whoever held the lock may have finished the file, which then needs only checking.
            let path = if blob.exists() { blob.clone() } else { self.incomplete(listing, file) };
            Ok(CacheDraft { file: create(&path)?, path, blob, _lock: lock })
        };
        open.await.map_err(|error: io::Error| unwritable(&self.0, error))
    }

    async fn keep(&self, listing: &Listing) -> Result<LocalFiles, Problem> {
        self.link(listing).map_err(|error| unwritable(&self.0, error))?;
        // An earlier attempt at another commit is over too, unless it has left a part behind.
        for begun in self.downloads().iter().filter(|begun| begun.name() == listing.name()) {
            if !begun.files.iter().any(|file| self.incomplete(begun, file).exists()) {
                _ = fs::remove_file(self.record(begun));
            }
        }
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

/// On the disk that a folder is on, or will be.
pub fn free_bytes(folder: &Path) -> Option<u64> {
    let disk = fs4::statvfs(folder.ancestors().find(|folder| folder.exists())?).ok()?;
    // Some network file systems report zeros.
    (disk.total_space() > 0).then(|| disk.available_space())
}

/// What a folder's path says of its place on the hub, if it lies in a cache of this layout.
pub fn pin_of(folder: &Path) -> Option<Pin> {
    let parts: Vec<_> = folder.iter().map(|part| part.to_string_lossy()).collect();
    let at = parts.iter().rposition(|part| part.starts_with("models--"))?;
    let [repo, snapshots, commit, within @ ..] = &parts[at..] else { return None };
    (snapshots == "snapshots").then(|| Pin {
        repo: repo["models--".len()..].replacen("--", "/", 1),
        commit: commit.to_string(),
        folder: within.iter().map(|part| format!("{part}/")).collect(),
    })
}

fn repo_folder(wanted: &Wanted) -> String {
    format!("models--{}", wanted.repo.replace('/', "--"))
}

/// Opens a file as it is, or makes it and its folder.
fn create(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

fn unwritable(path: &Path, error: impl Display) -> Problem {
    let message = format!(
        "{} cannot be written ({error}): free some space, as `pooled cache` can, or set HF_HOME \
         to another disk. The download resumes.",
        path.display()
    );
    Problem::new(Code::StorageFull, message)
}
