//! `edit_file`: finding what the model means by `old`.

use std::ops::Range;

use super::look::numbered;
use super::{Outcome, Rewrite, admit, text_of};
use crate::files::Files;
use crate::text;

/// Longer lines are not weighed as the nearest, since that takes their length squared.
const NEAR_LINE_BYTES: usize = 300;
const MAX_NEAR_LINES: usize = 12;
const MAX_PLACES: usize = 5;

pub fn edit_file(files: &Files, path: &str, old: &str, new: &str) -> Outcome<Rewrite> {
    let (path, text) = text_of(files, path)?;
    if old.is_empty() {
        return Err(
            "`old` is empty: give the text to replace, or use write_file with append.".into()
        );
    }
    let mut found = find(text, old, new);
    if let (true, Some(old)) = (found.is_empty(), unnumbered(old)) {
        found = find(text, &old, &unnumbered(new).unwrap_or(new.into()));
    }
    let (range, new) = match &found[..] {
        [only] => only,
        [] => return Err(format!("`old` is not in {path}. {}", nearest(text, old))),
        several => {
            let line = |(range, _): &(Range<usize>, _)| {
                (text[..range.start].matches('\n').count() + 1).to_string()
            };
            let lines = several.iter().map(line).collect::<Vec<_>>().join(", ");
            return Err(format!(
                "`old` is in {path} more than once (lines {lines}): add the lines around the one you mean."
            ));
        }
    };
    let new = if text.contains("\r\n") {
        new.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        new.clone()
    };
    // An `old` that starts at a line break has matched only the second half of a Windows one.
    let head = &text[..range.start];
    let head =
        head.strip_suffix('\r').filter(|_| text[range.start..].starts_with('\n')).unwrap_or(head);
    let content = [head, &new, &text[range.end..]].concat();
    admit(files, &path, content.len())?;
    Ok(Rewrite { path, content })
}

/// The first few places, each with what to put there.
fn find(text: &str, old: &str, new: &str) -> Vec<(Range<usize>, String)> {
    let exact: Vec<_> = places(text, old).map(|at| (at..at + old.len(), new.into())).collect();
    if !exact.is_empty() || old.trim().is_empty() {
        return exact;
    }
    let ((plain, origins), (wanted, _)) = (loosen(text), loosen(old.trim()));
    let place = |at: usize| {
        let last = origins[at + wanted.len() - 1];
        let range = origins[at]..text.ceil_char_boundary(last + 1);
        let found = last_indent(&text[..range.end]);
        (range, reindent(new.trim(), last_indent(old.trim_end()), found))
    };
    places(&plain, &wanted).map(place).collect()
}

/// Overlapping ones too.
fn places(text: &str, wanted: &str) -> impl Iterator<Item = usize> {
    let next = move |&last: &usize| {
        let from = text.ceil_char_boundary(last + 1);
        Some(from + text[from..].find(wanted)?)
    };
    std::iter::successors(text.find(wanted), next).take(MAX_PLACES)
}

/// Without the space around each line and with one kind of quote, and where each byte came from.
fn loosen(text: &str) -> (String, Vec<usize>) {
    let (mut plain, mut origins, mut start) = (String::new(), Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        let chars = line.trim().char_indices().map(|(at, c)| (start + indent(line).len() + at, c));
        for (at, c) in chars.chain(line.ends_with('\n').then(|| (start + line.len() - 1, '\n'))) {
            plain.push(if "'`‘’“”".contains(c) { '"' } else { c });
            origins.resize(plain.len(), at);
        }
        start += line.len();
    }
    (plain, origins)
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

fn last_indent(text: &str) -> &str {
    indent(text.lines().next_back().unwrap_or_default())
}

/// Shifts all lines but the first, which goes on from the file's own indentation.
fn reindent(new: &str, from: &str, to: &str) -> String {
    let shift = |(number, line): (usize, &str)| match line.strip_prefix(from) {
        Some(rest) if number > 0 && !rest.is_empty() => [to, rest].concat(),
        _ => line.into(),
    };
    new.lines().enumerate().map(shift).collect::<Vec<_>>().join("\n")
}

/// Text that was copied from `read_file` with its line numbers, without them.
fn unnumbered(text: &str) -> Option<String> {
    let lines = text.lines().map(|line| {
        let (number, rest) = line.split_once('|')?;
        number.trim().parse::<usize>().ok().map(|_| rest.strip_prefix(' ').unwrap_or(rest))
    });
    Some(lines.collect::<Option<Vec<_>>>()?.join("\n")).filter(|text| !text.is_empty())
}

fn nearest(text: &str, old: &str) -> String {
    let weighed = |line: &&str| line.len() <= NEAR_LINE_BYTES;
    let old_lines = old.lines().map(str::trim).enumerate().filter(|(_, line)| weighed(line));
    let (above, longest) = old_lines.max_by_key(|(_, line)| line.len()).unwrap_or_default();
    let lines: Vec<_> = text.lines().map(str::trim).filter(weighed).collect();
    let close = similar::get_close_matches(longest, &lines, 1, 0.5);
    let Some(at) = text.lines().position(|line| close.contains(&line.trim())) else {
        return "Nothing is like it: read the file, and copy `old` from it.".into();
    };
    let shown = (old.lines().count() + 2).min(MAX_NEAR_LINES);
    let near = numbered(text).skip(at.saturating_sub((above + 1).min(shown - 2))).take(shown);
    let near: Vec<_> = near.map(|line| text::start(&line, NEAR_LINE_BYTES)).collect();
    format!("The nearest lines are:\n{}", near.join("\n"))
}
