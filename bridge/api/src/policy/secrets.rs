//! A mistake goes to the log, and a likely one is a key pasted where it does not belong.

/// No word has as many in a row, and a key has 48.
const SECRET_HEX_DIGITS: usize = 12;
/// How serde begins to quote a string that stands in the place of a table or a number.
const MISPLACED: &str = "invalid type: string";

/// An operator's own keys may have any form, so a misplaced string is never quoted.
pub fn without_secrets(cause: &str) -> String {
    if let Some((_, wanted)) = cause.strip_prefix(MISPLACED).and_then(|it| it.rsplit_once("\", ")) {
        return format!("{MISPLACED}, {wanted}");
    }
    let is_hex = |c: char| c.is_ascii_hexdigit();
    let mut safe = String::new();
    for part in cause.split_inclusive(|c| !is_hex(c)) {
        let after = part.trim_start_matches(is_hex);
        let is_secret = part.len() - after.len() >= SECRET_HEX_DIGITS;
        safe.extend(if is_secret { ["…", after] } else { ["", part] });
    }
    safe
}
