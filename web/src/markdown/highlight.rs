//! Colours code by its words, strings, numbers and comments. It knows no grammar, so that it is
//! small, and right about code that is only half written.

use super::languages::{self, Language, Shape};
use super::push_escaped;

/// Lines in one part. The style sheet knows it as the height of a part that is off screen.
const PART_LINES: usize = 32;

/// The style sheet's classes.
const PLAIN: &str = "";
const KEYWORD: &str = "hl-key";
const STRING: &str = "hl-string";
const COMMENT: &str = "hl-comment";
const NUMBER: &str = "hl-number";
const NAME: &str = "hl-name";

/// The HTML of `code`, in parts of whole lines.
pub fn parts(language: &str, code: &str) -> Vec<String> {
    let (language, mut writer) = (languages::find(language), Writer::default());
    let mut at = 0;
    while at < code.len() {
        let (before, rest) = code.split_at(at);
        let (class, length) = match language {
            Some(language) => token(language, before, rest),
            None => (PLAIN, rest.len()),
        };
        rest[..length].split_inclusive('\n').for_each(|piece| writer.write(class, piece));
        at += length;
    }
    writer.end_part();
    writer.parts
}

#[derive(Default)]
struct Writer {
    parts: Vec<String>,
    part: String,
    lines: usize,
}

impl Writer {
    /// `piece` has no line break but at its end.
    fn write(&mut self, class: &str, piece: &str) {
        if class == PLAIN {
            push_escaped(&mut self.part, piece);
        } else {
            self.part.extend(["<span class=\"", class, "\">"]);
            push_escaped(&mut self.part, piece);
            self.part.push_str("</span>");
        }
        self.lines += usize::from(piece.ends_with('\n'));
        if self.lines == PART_LINES {
            self.end_part();
        }
    }

    fn end_part(&mut self) {
        if !self.part.is_empty() {
            self.parts.push(format!("<span>{}</span>", std::mem::take(&mut self.part)));
        }
        self.lines = 0;
    }
}

/// The class and the length of the token that `rest` begins with.
fn token(language: &Language, before: &str, rest: &str) -> (&'static str, usize) {
    let line = || rest.find('\n').unwrap_or(rest.len());
    let first = rest.chars().next().expect("some code is left");
    let last = before.chars().next_back().unwrap_or('\n');
    if language.shape == Shape::Diff {
        let class =
            [('+', STRING), ('-', KEYWORD), ('@', COMMENT)].into_iter().find(|it| it.0 == first);
        return (class.map_or(PLAIN, |it| it.1), line().max(1));
    }
    // In `$#` and in `https://`, no comment begins.
    let opens = |mark: &str| !mark.is_empty() && rest.starts_with(mark);
    if opens(language.line_comment) && !matches!(last, '$' | ':' | '{') {
        return (COMMENT, line());
    }
    if let Some((open, close)) = language.block_comment.filter(|(open, _)| opens(open)) {
        return (COMMENT, through(rest, open.len(), close));
    }
    let is_in_prose = language.shape == Shape::Markup && last != '=';
    if language.quotes.contains(first)
        && !is_in_prose
        && let Some(length) = string(language, rest)
    {
        return (STRING, length);
    }
    let is_word = |char: char| char.is_alphanumeric() || char == '_';
    match rest.split_at(rest.find(|char| !is_word(char)).unwrap_or(rest.len())) {
        ("", _) => (PLAIN, first.len_utf8()),
        (word, after) => (word_class(language, before, word, after), word.len()),
    }
}

fn word_class(language: &Language, before: &str, word: &str, after: &str) -> &'static str {
    let is_keyword = |known: &str| match language.shape {
        Shape::AnyCase => known.eq_ignore_ascii_case(word),
        _ => known == word,
    };
    match language.shape {
        Shape::Markup if before.ends_with('<') || before.ends_with("</") => KEYWORD,
        Shape::Markup if after.starts_with('=') => NAME,
        Shape::Markup => PLAIN,
        _ if word.starts_with(|char: char| char.is_ascii_digit()) => NUMBER,
        Shape::Settings if after.trim_start_matches(' ').starts_with([':', '=']) => NAME,
        _ if !before.ends_with('.') && language.keywords.split(' ').any(is_keyword) => KEYWORD,
        _ if after.starts_with('(') || after.starts_with("!(") => NAME,
        _ => PLAIN,
    }
}

/// `None` for a quote that its line does not close, such as an apostrophe.
fn string(language: &Language, rest: &str) -> Option<usize> {
    let (bytes, quote) = (rest.as_bytes(), rest.as_bytes()[0]);
    if bytes.starts_with(&[quote; 3]) {
        return Some(through(rest, 3, &rest[..3]));
    }
    // Any other is a lifetime.
    let is_char = || rest[1..].starts_with('\\') || rest[1..].chars().nth(1) == Some('\'');
    if language.shape == Shape::Lifetimes && quote == b'\'' && !is_char() {
        return None;
    }
    let mut at = 1;
    loop {
        match *bytes.get(at)? {
            byte if byte == quote => return Some(at + 1),
            b'\n' if quote != b'`' => return None,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// The length up to and with the first `close` after `from`, or all.
fn through(rest: &str, from: usize, close: &str) -> usize {
    rest[from..].find(close).map_or(rest.len(), |at| from + at + close.len())
}
