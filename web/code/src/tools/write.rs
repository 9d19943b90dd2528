//! `write_file`, and what any new content must satisfy.

use super::{Outcome, text_of};
use crate::files::Files;
use crate::paths;

pub const MAX_FILE_BYTES: usize = 2_000_000;
/// A project is held in memory, and a folder's is read whole.
pub const MAX_FILES: usize = 2_000;
pub const MAX_PROJECT_BYTES: usize = 32_000_000;

/// A file as a call would leave it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rewrite {
    pub path: String,
    pub content: String,
}

pub fn write_file(files: &Files, path: &str, content: &str, append: bool) -> Outcome<Rewrite> {
    let path = paths::file(path)?;
    let old = if files.contains_key(&path) { text_of(files, &path)?.1 } else { "" };
    let content = if append { [old, content].concat() } else { content.into() };
    let is_html = ["html", "htm"].iter().any(|it| paths::extension(&path).eq_ignore_ascii_case(it));
    if is_html && is_whole_page(old) && !is_whole_page(&content) {
        return Err(format!(
            "Not written: this is a fragment, and {path} is a whole page. Use edit_file to change a \
             part, or write the whole page from <!doctype html>."
        ));
    }
    admit(files, &path, content.len())?;
    Ok(Rewrite { path, content })
}

/// Whether the project can hold so many bytes at a tidy path.
pub fn admit(files: &Files, path: &str, bytes: usize) -> Outcome<()> {
    let others = || files.iter().filter(|(other, _)| *other != path);
    let nested =
        |other: &&String| paths::within(path, other).or(paths::within(other, path)).is_some();
    if bytes > MAX_FILE_BYTES {
        Err(format!("{path} would have {bytes} bytes, and a file may have 2 MB: split it."))
    } else if let Some(other) = files.keys().find(nested) {
        Err(format!("{path} and {other} cannot both be files: choose another name."))
    } else if others().count() >= MAX_FILES {
        Err(format!("The project has {MAX_FILES} files, which is the limit."))
    } else if others().map(|(_, content)| content.len()).sum::<usize>() + bytes > MAX_PROJECT_BYTES
    {
        Err("The project would have more than 32 MB, which is the limit.".into())
    } else {
        Ok(())
    }
}

fn is_whole_page(html: &str) -> bool {
    let html = html.to_ascii_lowercase();
    html.contains("<!doctype") || html.contains("<html")
}
