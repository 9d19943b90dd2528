//! A change to a file, as lines to show.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::{ChangeTag, TextDiff};

use crate::text;

const CONTEXT_LINES: usize = 2;
/// After this the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(30);
/// What the timeline keeps of a diff. An approval shows all of it.
const KEPT_LINES: usize = 120;
const KEPT_LINE_CHARS: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diff {
    pub added: u32,
    pub removed: u32,
    pub lines: Vec<Line>,
    /// How many more there are.
    pub left_out: u32,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Line {
    Same(String),
    Added(String),
    Removed(String),
    /// The next line has this number in the new file.
    Skip(u32),
}

impl Diff {
    pub fn between(old: &str, new: &str) -> Self {
        let mut diff = Self::default();
        let changes = TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
        for group in changes.grouped_ops(CONTEXT_LINES) {
            let first = group.first().map_or(0, |op| op.new_range().start as u32);
            diff.lines.extend((first > 0).then_some(Line::Skip(first + 1)));
            for change in group.iter().flat_map(|op| changes.iter_changes(op)) {
                let text = change.value().trim_end_matches(['\r', '\n']).to_owned();
                diff.added += u32::from(change.tag() == ChangeTag::Insert);
                diff.removed += u32::from(change.tag() == ChangeTag::Delete);
                diff.lines.push(match change.tag() {
                    ChangeTag::Equal => Line::Same(text),
                    ChangeTag::Insert => Line::Added(text),
                    ChangeTag::Delete => Line::Removed(text),
                });
            }
        }
        diff
    }

    pub fn abridged(&self) -> Self {
        let short = |line: &String| text::start(line, KEPT_LINE_CHARS);
        let lines = self.lines.iter().take(KEPT_LINES).map(|line| match line {
            Line::Same(line) => Line::Same(short(line)),
            Line::Added(line) => Line::Added(short(line)),
            Line::Removed(line) => Line::Removed(short(line)),
            Line::Skip(to) => Line::Skip(*to),
        });
        let left_out = self.lines.len().saturating_sub(KEPT_LINES) as u32;
        Self { lines: lines.collect(), left_out, ..*self }
    }
}
