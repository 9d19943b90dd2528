//! Reads a `.zip` as people make them. Nothing is inflated before the whole list has passed.

use std::collections::BTreeMap;
use std::io::Read;

use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord, ZipSliceArchive};

use super::names;
use crate::files::Files;
use crate::paths::{self, BadPath};
use crate::tools::{MAX_FILE_BYTES, MAX_FILES, MAX_PROJECT_BYTES};

/// Room for the `node_modules` and `.git` that are left out.
pub const MAX_ZIP_BYTES: usize = 128_000_000;
const MAX_ENTRIES: usize = 100_000;
/// What systems add by themselves, and nobody misses.
const LITTER: [&str; 4] = ["__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini"];

#[derive(Debug, PartialEq, Eq)]
pub struct Unzipped {
    pub files: Files,
    /// Hidden paths, links and files that are too large.
    pub left_out: Vec<String>,
    /// Files whose names were in no known encoding.
    pub guessed: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadZip {
    #[error("The file is not a .zip, or only a part of one.")]
    NotZip,
    #[error("The .zip is larger than 128 MB: make one of the project's own files alone.")]
    TooLong,
    #[error("The .zip has more than {MAX_FILES} files: make one of the project's own files alone.")]
    TooMany,
    #[error("The files of the .zip take more than 32 MB: make one without the large ones.")]
    TooLarge,
    #[error("The .zip has no file that a project can hold.")]
    Empty,
    #[error("The .zip is refused. {0}")]
    Path(BadPath),
    #[error("The .zip has {0} twice, or as both a file and a folder.")]
    Twice(String),
    #[error("{0} is encrypted or not packed with Deflate: make a plain .zip.")]
    Unsupported(String),
    #[error("{0} is damaged in the .zip: make it again.")]
    Damaged(String),
}

pub fn unzip(bytes: &[u8]) -> Result<Unzipped, BadZip> {
    if bytes.len() > MAX_ZIP_BYTES {
        return Err(BadZip::TooLong);
    }
    let archive = ZipArchive::from_slice(bytes).map_err(|_| BadZip::NotZip)?;
    let entries = list(&archive)?;
    let top = top_folders(&entries).len();
    let (mut kept, mut left_out) = (BTreeMap::new(), Vec::new());
    for (name, record) in &entries {
        let is_large = record.uncompressed_size_hint() > MAX_FILE_BYTES as u64;
        match paths::file(&name[top..]) {
            Ok(path) if is_large => left_out.push(format!("{path} (over 2 MB)")),
            Ok(path) if record.mode().is_symlink() => left_out.push(format!("{path} (a link)")),
            Ok(path) if kept.contains_key(&path) => return Err(BadZip::Twice(path)),
            Ok(path) => _ = kept.insert(path, record),
            Err(BadPath::Hidden(path)) => left_out.push(path),
            Err(BadPath::TooLong | BadPath::Unwritable(_)) => {
                left_out.push(crate::text::start(&name[top..], 80).escape_debug().collect());
            }
            Err(bad) => return Err(BadZip::Path(bad)),
        }
    }
    check(&kept)?;
    let guessed = kept.iter().filter(|(_, record)| names::in_unicode(record).is_none());
    let guessed = guessed.map(|(path, _)| path.clone()).collect();
    let read =
        |(path, record): (String, _)| Ok((path.clone(), inflate(&archive, path, record)?.into()));
    Ok(Unzipped { files: kept.into_iter().map(read).collect::<Result<_, _>>()?, left_out, guessed })
}

type Entry<'a> = (String, ZipFileHeaderRecord<'a>);

/// The files, with forward slashes.
fn list<'a>(archive: &'a ZipSliceArchive<&[u8]>) -> Result<Vec<Entry<'a>>, BadZip> {
    let (mut records, mut entries) = (archive.entries(), Vec::new());
    while let Some(record) = records.next_entry().map_err(|_| BadZip::NotZip)? {
        let name = names::in_unicode(&record).unwrap_or_else(|| names::guess(&record));
        let name = name.replace('\\', "/");
        if let Err(bad @ (BadPath::Absolute(_) | BadPath::Climbs(_))) = paths::folder(&name) {
            return Err(BadZip::Path(bad));
        }
        // In some code pages a character's last byte is that of a backslash.
        let is_folder = name.ends_with('/') && record.uncompressed_size_hint() == 0;
        if !is_folder && !name.split('/').any(|part| LITTER.contains(&part)) {
            entries.push((name.trim_start_matches("./").into(), record));
        }
        if entries.len() > MAX_ENTRIES {
            return Err(BadZip::TooMany);
        }
    }
    Ok(entries)
}

/// The folders that all files are in, such as `game-main/`. A zipped `dist/` is one too.
fn top_folders<'a>(entries: &'a [Entry]) -> &'a str {
    let first = entries.first().map_or("", |(name, _)| name);
    let folders = first.match_indices('/').map(|(end, _)| &first[..=end]).take(8);
    folders
        .take_while(|top| entries.iter().all(|(name, _)| name.starts_with(top)))
        .last()
        .unwrap_or("")
}

fn check(kept: &BTreeMap<String, &ZipFileHeaderRecord>) -> Result<(), BadZip> {
    match kept.len() {
        0 => return Err(BadZip::Empty),
        count if count > MAX_FILES => return Err(BadZip::TooMany),
        _ => {}
    }
    if kept.values().map(|record| record.uncompressed_size_hint()).sum::<u64>()
        > MAX_PROJECT_BYTES as u64
    {
        return Err(BadZip::TooLarge);
    }
    let mut folders =
        kept.keys().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
    folders
        .find(|folder| kept.contains_key(*folder))
        .map_or(Ok(()), |it| Err(BadZip::Twice(it.into())))
}

/// Reads no further than the size that the list has promised.
fn inflate(
    archive: &ZipSliceArchive<&[u8]>,
    path: String,
    record: &ZipFileHeaderRecord,
) -> Result<Vec<u8>, BadZip> {
    let size = record.uncompressed_size_hint();
    let entry = archive.get_entry(record.wayfinder()).map_err(|_| BadZip::Damaged(path.clone()))?;
    // Deflate can also spend any number of bytes on nothing.
    let packed = &entry.data()[..entry.data().len().min(2 * size as usize + 1024)];
    let reader: Box<dyn Read> = match record.compression_method() {
        _ if record.flags().is_encrypted() => return Err(BadZip::Unsupported(path)),
        CompressionMethod::STORE => Box::new(packed),
        CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(packed)),
        _ => return Err(BadZip::Unsupported(path)),
    };
    let mut bytes = Vec::new();
    match entry.verifying_reader(reader.take(size + 1)).read_to_end(&mut bytes) {
        Ok(length) if length as u64 == size => Ok(bytes),
        _ => Err(BadZip::Damaged(path)),
    }
}
