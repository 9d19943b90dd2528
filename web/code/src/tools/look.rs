//! The tools that list and read.

use std::collections::BTreeSet;

use super::{Outcome, text_of};
use crate::files::Files;
use crate::{paths, text};

const MAX_ENTRIES: usize = 200;
const MAX_LINES: usize = 200;
const INVENTORY_FILES: usize = 20;
/// Room for the line that says where to go on.
const FOOT_CHARS: usize = 80;

/// A sentence that spares the model its first call.
pub fn inventory(files: &Files) -> String {
    let mut paths: Vec<_> = files.keys().map(String::as_str).collect();
    paths.sort_by_key(|path| path.matches('/').count());
    match paths.len() {
        0 => "The project has no files yet.".into(),
        1..=INVENTORY_FILES => format!("The project's files: {}.", paths.join(", ")),
        all => format!(
            "The project's files: {} and {} more.",
            paths[..INVENTORY_FILES].join(", "),
            all - INVENTORY_FILES
        ),
    }
}

pub fn list_dir(files: &Files, folder: &str) -> Outcome {
    let folder = paths::folder(folder)?;
    let entries = files.iter().filter_map(|(path, content)| {
        let rest = paths::within(&folder, path)?;
        Some(match rest.split_once('/') {
            Some((child, _)) => format!("{child}/"),
            None => format!("{rest} ({})", text::counted(content.len(), "byte")),
        })
    });
    let mut lines = Vec::from_iter(BTreeSet::from_iter(entries));
    match lines.len() {
        0 if folder.is_empty() => return Ok(inventory(files)),
        0 if files.contains_key(&folder) => {
            return Err(format!("{folder} is a file: use read_file."));
        }
        0 => return Err(format!("There is no folder {folder}. {}", inventory(files))),
        1..=MAX_ENTRIES => {}
        all => {
            lines.truncate(MAX_ENTRIES);
            lines.push(format!("({} more: use search to find one.)", all - MAX_ENTRIES));
        }
    }
    Ok(lines.join("\n"))
}

/// It stops early rather than let a result of more than `most_chars` lose its middle.
pub fn read_file(files: &Files, path: &str, from_line: usize, most_chars: usize) -> Outcome {
    let (path, text) = text_of(files, path)?;
    let (first, total) = (from_line.max(1), text.lines().count());
    if total == 0 {
        return Ok(format!("{path} is empty."));
    } else if first > total {
        return Err(format!("{path} has only {}.", text::counted(total, "line")));
    }
    let (mut lines, mut chars) = (Vec::new(), FOOT_CHARS);
    for line in numbered(text).skip(first - 1).take(MAX_LINES) {
        chars += line.chars().count() + 1;
        if chars > most_chars && !lines.is_empty() {
            break;
        }
        lines.push(line);
    }
    let next = first + lines.len();
    if next <= total {
        lines.push(format!("(The file has {total} lines: go on with from_line {next}.)"));
    }
    Ok(lines.join("\n"))
}

pub(super) fn numbered(text: &str) -> impl Iterator<Item = String> {
    (1..).zip(text.lines()).map(|(number, line): (usize, _)| format!("{number}| {line}"))
}
