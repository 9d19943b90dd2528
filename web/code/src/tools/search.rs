//! `search`. It runs on the page's own thread, so its work is bounded.

use regex_lite::{Regex, RegexBuilder};

use super::{Outcome, inventory};
use crate::files::Files;
use crate::{paths, text};

const MAX_HITS: usize = 30;
const HIT_CHARS: usize = 160;
const MAX_PATTERN_CHARS: usize = 500;
/// At worst, a regex takes a step for each of its states at each byte.
const MAX_STEPS: u64 = 64_000_000;
/// `regex-lite` tells a pattern's size only by refusing it, so these are tried in turn.
const STATES: [usize; 7] = [16, 32, 64, 128, 256, 512, 1_024];
const STATE_BYTES: usize = 4 * size_of::<usize>();

enum Pattern<'a> {
    Plain(&'a str),
    Regex { regex: Regex, states: u64 },
}

/// `place` is a folder or a file.
pub fn search(files: &Files, pattern: &str, place: &str) -> Outcome {
    let (place, pattern) = (paths::folder(place)?, Pattern::read(pattern)?);
    let mut inside = files
        .iter()
        .filter(|(path, _)| **path == place || paths::within(&place, path).is_some())
        .peekable();
    if inside.peek().is_none() && !place.is_empty() {
        return Err(format!("There is no {place}. {}", inventory(files)));
    }
    let (mut lines, mut skipped, mut steps) = (Vec::new(), Vec::new(), MAX_STEPS);
    for (path, content) in inside {
        let Some(text) = text::of(content) else { continue };
        let Some(left) = steps.checked_sub(pattern.steps(text)) else {
            skipped.push(path.as_str());
            continue;
        };
        steps = left;
        lines.extend(pattern.hits(path, text).take(MAX_HITS + 1 - lines.len()));
        if let Some(extra) = lines.get_mut(MAX_HITS) {
            *extra = "(There are more: narrow the pattern or the path.)".into();
            break;
        }
    }
    if !skipped.is_empty() {
        lines.push(format!(
            "(Too much text for this regex, so not searched: {}. Search for plain words, or narrow the path.)",
            text::start(&skipped.join(", "), HIT_CHARS)
        ));
    }
    Ok(if lines.is_empty() { "No match.".into() } else { lines.join("\n") })
}

impl<'a> Pattern<'a> {
    fn read(pattern: &'a str) -> Outcome<Self> {
        if pattern.chars().nth(MAX_PATTERN_CHARS).is_some() {
            return Err(format!(
                "The pattern has over {MAX_PATTERN_CHARS} characters: shorten it."
            ));
        } else if !pattern.contains(|c| r"\.+*?()|[]{}^$".contains(c)) {
            return Ok(Self::Plain(pattern));
        }
        let within = |states: usize| {
            let regex = RegexBuilder::new(pattern).size_limit(states * STATE_BYTES).build();
            regex.map(|regex| Self::Regex { regex, states: states as u64 })
        };
        let [least, larger @ ..] = STATES;
        let smallest =
            larger.into_iter().fold(within(least), |last, it| last.or_else(|_| within(it)));
        smallest.map_err(|cause| {
            format!("The pattern is no regex that search takes ({cause}): keep it simple, and put \\ before ( [ * + ? to mean that character.")
        })
    }

    fn steps(&self, text: &str) -> u64 {
        match self {
            Self::Plain(_) => 0,
            Self::Regex { states, .. } => states * text.len() as u64,
        }
    }

    fn hits(&self, path: &str, text: &str) -> impl Iterator<Item = String> {
        (1..).zip(text.lines()).filter_map(move |(number, line): (usize, _)| {
            let (before, rest) = line.split_at(match self {
                Self::Plain(words) => line.find(words)?,
                Self::Regex { regex, .. } => regex.find(line)?.start(),
            });
            let near = text::start(&[text::end(before, HIT_CHARS / 2), rest].concat(), HIT_CHARS);
            Some(format!("{path}:{number}: {}", near.trim()))
        })
    }
}
