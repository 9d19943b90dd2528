//! A project as one file: a `.zip` out or in, or a page that runs by itself.

mod names;
mod page;
mod unzip;
mod zip;

pub use page::single_page;
pub use unzip::{BadZip, MAX_ZIP_BYTES, Unzipped, unzip};
pub use zip::{Zipped, zip};

use crate::paths;

/// Names in one sentence.
const NAMED: usize = 8;

/// Such as "Left out: .env, node_modules/." A hidden folder stands for all that it holds.
pub fn left_out_notice(paths: &[String]) -> Option<String> {
    notice("Left out", paths.iter().map(|path| hidden_part(path)).collect())
}

pub fn guessed_notice(paths: &[String]) -> Option<String> {
    let opening = "The .zip has no Unicode names for these, so check their spelling";
    notice(opening, paths.iter().map(String::as_str).collect())
}

fn notice(opening: &str, mut names: Vec<&str>) -> Option<String> {
    names.sort_unstable();
    names.dedup();
    let more = names.len().saturating_sub(NAMED);
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    names.truncate(NAMED);
    (!names.is_empty()).then(|| format!("{opening}: {}{more}.", names.join(", ")))
}

fn hidden_part(path: &str) -> &str {
    let mut folders = path.match_indices('/').map(|(end, _)| end);
    let end = folders.find(|end| paths::is_hidden_folder(paths::name(&path[..*end])));
    end.map_or(path, |end| &path[..=end])
}

/// A name that every system's downloads accept.
pub fn file_name(title: &str, extension: &str) -> String {
    let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let stem = words.collect::<Vec<_>>().join("-").to_lowercase();
    format!("{}.{extension}", if stem.is_empty() { "project" } else { &stem })
}
