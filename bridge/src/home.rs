//! What the binary stores, under `POOLED_HOME`.

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use pooled_protocol::invite::DeviceKey;

/// This machine's key, so that a room that has admitted it once does so again unasked.
pub fn device_key() -> Result<DeviceKey> {
    let (path, text) = read_or_create("device.key", || Ok(DeviceKey::generate().to_text()))?;
    DeviceKey::from_text(&text).with_context(|| {
        format!(
            "{} is damaged or of a newer Pooled: delete it to join as a new device",
            path.display()
        )
    })
}

/// An empty one counts as not set.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn folder() -> Result<PathBuf> {
    let folder = variable("POOLED_HOME").map(PathBuf::from);
    let folder = folder.or_else(|| Some(dirs::data_local_dir()?.join("pooled")));
    folder.context("there is no home folder: set POOLED_HOME")
}

/// A file that only its owner can read, made at its first use.
pub fn read_or_create(
    name: &str,
    make: impl FnOnce() -> Result<String>,
) -> Result<(PathBuf, String)> {
    let folder = folder()?;
    let path = folder.join(name);
    let create = || -> Result<()> {
        fs::create_dir_all(&folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(make()?.as_bytes())?;
        match draft.persist_noclobber(&path) {
            // Another process was first, and its file serves both.
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.into()),
            _ => Ok(()),
        }
    };
    let remedy = || format!("{} cannot be kept; POOLED_HOME names another folder", path.display());
    if !path.exists() {
        create().with_context(remedy)?;
    }
    let text = fs::read_to_string(&path).with_context(remedy)?;
    Ok((path, text))
}
