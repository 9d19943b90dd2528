//! Writes a `.zip`.

use std::io::Write;

use flate2::Compression;
use flate2::write::DeflateEncoder;
use rawzip::time::UtcDateTime;
use rawzip::{CompressionMethod, ZipArchiveWriter};

use crate::files::Files;
use crate::paths;

pub struct Zipped {
    pub bytes: Vec<u8>,
    pub left_out: Vec<String>,
}

/// `now` is in seconds since 1970.
pub fn zip(files: &Files, now: i64) -> Zipped {
    let left_out = files.keys().filter(|path| paths::is_hidden(path)).cloned().collect();
    Zipped { bytes: write(files, now).expect("memory takes any archive"), left_out }
}

fn write(files: &Files, now: i64) -> Result<Vec<u8>, rawzip::Error> {
    let mut archive = ZipArchiveWriter::new(Vec::new());
    for (path, bytes) in files.iter().filter(|(path, _)| !paths::is_hidden(path)) {
        let (mut entry, config) = archive
            .new_file(path.as_str())
            .compression_method(CompressionMethod::DEFLATE)
            .last_modified(UtcDateTime::from_unix(now))
            .unix_permissions(0o644)
            .start()?;
        let mut writer = config.wrap(DeflateEncoder::new(&mut entry, Compression::fast()));
        writer.write_all(bytes)?;
        let (encoder, descriptor) = writer.finish()?;
        encoder.finish()?;
        entry.finish(descriptor)?;
    }
    archive.finish()
}
