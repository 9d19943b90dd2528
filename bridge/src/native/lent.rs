//! The folder under `POOLED_HOME` where a lender caches its chunks.

use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use pooled_protocol::problem::{Code, Problem};
use pooled_room::weights::{CACHE_FOLDER, CACHE_GB, Entry, Folder};

use super::cache::free_bytes;
use crate::home::{self, variable};

const BOUND_VARIABLE: &str = "POOLED_LENT_CACHE_GB";
/// A cache must not be what fills the disk.
const LEFT_FREE: u64 = 2_000_000_000;

pub struct LentFolder {
    path: PathBuf,
    bound: u64,
}

impl LentFolder {
    /// `None` where there is no home folder.
    pub fn standard() -> Option<Self> {
        let gb = variable(BOUND_VARIABLE).map_or(CACHE_GB, |text| {
            text.trim().parse().ok().filter(|gb| *gb >= 0.0).unwrap_or_else(|| {
                tracing::warn!("{BOUND_VARIABLE} takes a number, not \"{text}\": it is {CACHE_GB}");
                CACHE_GB
            })
        });
        Some(Self { path: home::folder().ok()?.join(CACHE_FOLDER), bound: (gb * 1e9) as u64 })
    }

    fn failed(&self, error: io::Error) -> Problem {
        let is_full = matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        let code = if is_full { Code::StorageFull } else { Code::Forbidden };
        Problem::new(code, format!("{} cannot be changed ({error}).", self.path.display()))
    }
}

impl Folder for LentFolder {
    async fn read(&self, name: &str) -> Option<Vec<u8>> {
        tokio::fs::read(self.path.join(name)).await.ok()
    }

    async fn write(&self, name: &str, bytes: &[u8]) -> Result<(), Problem> {
        let write = async {
            tokio::fs::create_dir_all(&self.path).await?;
            tokio::fs::write(self.path.join(name), bytes).await
        };
        write.await.map_err(|error| self.failed(error))
    }

    async fn remove(&self, name: &str) -> Result<(), Problem> {
        match tokio::fs::remove_file(self.path.join(name)).await {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(self.failed(error)),
            _ => Ok(()),
        }
    }

    async fn entries(&self) -> Vec<Entry> {
        let entry = |file: DirEntry| {
            let about = file.metadata().ok().filter(fs::Metadata::is_file)?;
            let age = about.modified().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
            let modified = age.map_or(0, |age| age.as_millis() as u64);
            Some(Entry { name: file.file_name().into_string().ok()?, bytes: about.len(), modified })
        };
        fs::read_dir(&self.path).into_iter().flatten().flatten().filter_map(entry).collect()
    }

    fn bound(&self, held: u64) -> u64 {
        let room = |free: u64| (held + free).saturating_sub(LEFT_FREE);
        free_bytes(&self.path).map_or(u64::MAX, room).min(self.bound)
    }
}
