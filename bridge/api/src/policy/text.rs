//! A policy file as an editor saved it, and the TOML that it means.

use std::ops::Range;

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::Mistake;

const BOM: &str = "\u{feff}";
const CURLY_QUOTES: [char; 6] = ['“', '”', '„', '‘', '’', '«'];
/// Thousands of keys fit.
const MAX_BYTES: usize = 4 << 20;

pub struct Text {
    /// Has the file's lines, each ending in `\n`.
    pub toml: String,
    bom: &'static str,
    line_end: &'static str,
}

impl Text {
    pub fn decode(bytes: &[u8]) -> Result<Self, Mistake> {
        if bytes.len() > MAX_BYTES {
            return Err(Mistake::new(format!("it has over {MAX_BYTES} bytes, so it is no policy")));
        }
        let text = str::from_utf8(bytes).map_err(|error| {
            Mistake::at(bytes, error.valid_up_to(), "this is not UTF-8: save the file as UTF-8")
        })?;
        let bom = if text.starts_with(BOM) { BOM } else { "" };
        let line_end = ["\r\n", "\r"].into_iter().find(|end| text.contains(end)).unwrap_or("\n");
        let lines = text.trim_start_matches(BOM).replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { toml: mend(&lines)?, bom, line_end })
    }

    /// Other TOML, saved as this was.
    pub fn encode(&self, toml: &str) -> Vec<u8> {
        [self.bom, &toml.replace('\n', self.line_end)].concat().into_bytes()
    }
}

/// Outside strings and comments TOML takes only ASCII, but people type accents in names and paste
/// no-break spaces.
fn mend(text: &str) -> Result<String, Mistake> {
    let is_blank = |c: char| c.is_whitespace() || matches!(c, '\u{200b}' | '\u{feff}');
    let (mut mended, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = odd_word(rest) {
        mended += &rest[..at.start];
        let word = rest[at.clone()].split(is_blank).next().unwrap_or_default();
        rest = &rest[at.start + word.len()..];
        if word.contains(CURLY_QUOTES) {
            let cause = "this has curly quotes: use straight ones (\")";
            return Err(Mistake::at(mended.as_bytes(), mended.len(), cause));
        }
        mended += &if word.is_ascii() { word.into() } else { format!("\"{word}\"") };
        if let Some(after) = rest.strip_prefix(|c: char| is_blank(c) && c != '\n') {
            mended.push(' ');
            rest = after;
        }
    }
    Ok(mended + rest)
}

/// The first one outside strings and comments that is not ASCII.
fn odd_word(toml: &str) -> Option<Range<usize>> {
    let words = Source::new(toml).lex().filter(|token| token.kind() == TokenKind::Atom);
    words.map(|word| word.span().start()..word.span().end()).find(|at| !toml[at.clone()].is_ascii())
}
