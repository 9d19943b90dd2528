//! Holds cached files to the hashes that they are named by.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use pooled_protocol::problem::Problem;
use pooled_protocol::view::{Phase, Progress};
use pooled_room::Source;
use sha2::{Digest, Sha256};

use super::unwritable;
use crate::native::LocalFiles;

/// Deletes the blobs that differ from the SHA-256 in their name, and says whether there were any.
pub fn discard_damaged(files: &LocalFiles, progress: &impl Fn(Progress)) -> Result<bool, Problem> {
    let (mut done, total) = (0, files.files().iter().map(|file| file.size).sum());
    let mut hashed = |bytes| {
        done += bytes as u64;
        progress(Progress { phase: Phase::Verifying, done, total });
    };
    let mut any = false;
    for path in files.files().iter().map(|file| files.path_of(file)) {
        any |= discard_if_damaged(&path, &mut hashed).map_err(|error| unwritable(&path, error))?;
    }
    Ok(any)
}

fn discard_if_damaged(path: &Path, hashed: &mut impl FnMut(usize)) -> io::Result<bool> {
    let blob = fs::canonicalize(path)?;
    let name = blob.file_name().unwrap_or_default().as_encoded_bytes();
    let Some(expected) = hex::decode(name).ok().filter(|hash| hash.len() == 32) else {
        return Ok(false);
    };
    let mut reader = BufReader::with_capacity(1 << 20, File::open(&blob)?);
    let mut hash = Sha256::new();
    while let length @ 1.. = reader.fill_buf()?.len() {
        hash.update(reader.buffer());
        reader.consume(length);
        hashed(length);
    }
    if hash.finalize()[..] == expected {
        return Ok(false);
    }
    tracing::warn!("{} is damaged, and is downloaded again", path.display());
    fs::remove_file(blob).map(|()| true)
}
