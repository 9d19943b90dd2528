//! The policy file, and the last good policy that it held.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use tokio::sync::watch;

use crate::policy::{Mistake, Policy};

/// For the open requests of a revoked key, and for a change that leaves size and date as they were.
pub const REREAD_EVERY: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(
        "{0} does not exist: `pooled keys add NAME --workspace NAME --policy {0}` starts a policy"
    )]
    Missing(PathBuf),
    #[error("{0} cannot be read: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0}: {1}")]
    Wrong(PathBuf, Mistake),
}

pub struct PolicyFile {
    path: PathBuf,
    seen: Mutex<Seen>,
    pub policy: watch::Sender<Arc<Policy>>,
}

/// Each is `None` for a file that could not be read.
struct Seen {
    stamp: Option<(SystemTime, u64)>,
    bytes: Option<Vec<u8>>,
}

pub fn read_policy(path: &Path) -> Result<Policy, PolicyError> {
    parse(path, &read(path)?)
}

impl PolicyError {
    pub fn reading(path: &Path, error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing(path.into()),
            _ => Self::Unreadable(path.into(), error),
        }
    }
}

impl PolicyFile {
    pub fn open(path: &Path) -> Result<Self, PolicyError> {
        let (stamp, bytes) = (stamp(path), read(path)?);
        let policy = watch::Sender::new(Arc::new(parse(path, &bytes)?));
        Ok(Self { path: path.into(), seen: Mutex::new(Seen { stamp, bytes: Some(bytes) }), policy })
    }

    pub fn reread_if_touched(&self) {
        let stamp = stamp(&self.path);
        if self.seen.lock().unwrap().stamp != stamp {
            self.reread();
        }
    }

    /// Says once what has become of each change.
    pub fn reread(&self) {
        let mut seen = self.seen.lock().unwrap();
        seen.stamp = stamp(&self.path);
        let bytes = read(&self.path);
        if bytes.as_ref().ok() == seen.bytes.as_ref() {
            return;
        }
        seen.bytes = bytes.as_ref().ok().cloned();
        match bytes.and_then(|bytes| parse(&self.path, &bytes)) {
            Ok(policy) => {
                tracing::info!(keys = policy.keys.len(), "policy reloaded");
                self.policy.send_replace(Arc::new(policy));
            }
            Err(error) => {
                tracing::error!(cause = error.to_string(), "the last good policy stays in force");
            }
        }
    }
}

fn stamp(path: &Path) -> Option<(SystemTime, u64)> {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn read(path: &Path) -> Result<Vec<u8>, PolicyError> {
    fs::read(path).map_err(|error| PolicyError::reading(path, error))
}

fn parse(path: &Path, bytes: &[u8]) -> Result<Policy, PolicyError> {
    Policy::parse(bytes).map_err(|mistake| PolicyError::Wrong(path.into(), mistake))
}
