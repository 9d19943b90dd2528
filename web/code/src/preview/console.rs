//! What an app has printed since it last started.

use std::collections::VecDeque;
use std::fmt;

use serde::Deserialize;

use crate::text;

const MAX_LINES: usize = 300;
const MAX_LINE_CHARS: usize = 1_000;
/// What `serve` returns.
pub const MAX_ERRORS: usize = 8;
/// What `preview_logs` returns.
const MAX_REPORTED_LINES: usize = 40;

#[derive(Debug, Default)]
pub struct Console {
    lines: VecDeque<Line>,
    /// The first different ones, which no flood pushes out.
    errors: Vec<String>,
    /// It goes on over restarts, so that an old cursor misses nothing.
    cursor: u64,
    /// The cursor after the newest line that has been pushed out.
    forgotten: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Line {
    /// The cursor after it.
    pub id: u64,
    pub level: Level,
    pub text: String,
    /// How often it came in a row.
    pub times: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Log,
    Warn,
    Error,
}

impl Console {
    pub fn push(&mut self, level: Level, text: &str) {
        let text = text::start(text, MAX_LINE_CHARS);
        if level == Level::Error && self.errors.len() < MAX_ERRORS && !self.errors.contains(&text) {
            self.errors.push(text.clone());
        }
        let same = self.lines.pop_back_if(|last| last.level == level && last.text == text);
        let times = same.map_or(1, |same| same.times.saturating_add(1));
        self.cursor += 1;
        self.lines.push_back(Line { id: self.cursor, level, text, times });
        if self.lines.len() > MAX_LINES {
            self.forgotten = self.lines.pop_front().map_or(0, |line| line.id);
        }
    }

    pub fn clear(&mut self) {
        *self = Self { cursor: self.cursor, ..Self::default() };
    }

    pub fn lines(&self) -> &VecDeque<Line> {
        &self.lines
    }

    pub fn errors(&self) -> &[String] {
        &self.errors
    }

    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    /// The last lines after `cursor`, and always the first error, which often causes the rest.
    pub fn since(&self, cursor: u64) -> Vec<String> {
        // A cursor from before the page's reload may be ahead.
        let cursor = if cursor > self.cursor { 0 } else { cursor };
        let new: Vec<_> = self.lines.iter().filter(|line| line.id > cursor).collect();
        let shown = &new[new.len().saturating_sub(MAX_REPORTED_LINES)..];
        let first =
            self.errors.first().filter(|first| shown.iter().all(|line| line.text != **first));
        let has_gap = shown.len() < new.len() || self.forgotten > cursor;
        let first = first.map(|error| format!("first error: {error}"));
        let gap = has_gap.then(|| "[earlier lines left out]".into());
        first.into_iter().chain(gap).chain(shown.iter().map(ToString::to_string)).collect()
    }
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Log => "log",
            Self::Warn => "warn",
            Self::Error => "error",
        }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.level != Level::Log {
            write!(out, "{}: ", self.level.name())?;
        }
        out.write_str(&self.text)?;
        if self.times > 1 { write!(out, " ({} times)", self.times) } else { Ok(()) }
    }
}
