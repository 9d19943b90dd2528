//! Small things done to text. Sizes are in characters.

/// The start of `text`, with a mark where it goes on.
pub fn start(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.into(),
    }
}

pub fn end(text: &str, most: usize) -> &str {
    &text[text.char_indices().rev().take(most).last().map_or(text.len(), |(cut, _)| cut)..]
}

/// At most `most` characters, which must leave room for the line that stands for the middle.
pub fn both_ends(text: String, most: usize) -> String {
    const MARK: usize = 48;
    let length = text.chars().count();
    if length <= most {
        return text;
    }
    let each = (most - MARK) / 2;
    format!(
        "{}\n[{} characters left out]\n{}",
        start(&text, each),
        length - 2 * each,
        end(&text, each)
    )
}

/// Such as "1 line" and "2 lines".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A file's content, unless it is binary.
pub fn of(content: &[u8]) -> Option<&str> {
    str::from_utf8(content).ok().filter(|text| !text.contains('\0'))
}
