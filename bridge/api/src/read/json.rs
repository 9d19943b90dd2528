//! JSON as clients really write it.

use serde_json::Value;

/// Takes a byte order mark, and reads half a surrogate pair as U+FFFD: JavaScript leaves one behind
/// whenever it cuts a string through an emoji.
pub fn parse_json(bytes: &[u8]) -> serde_json::Result<Value> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).or_else(|_| serde_json::from_slice(&mend_surrogates(bytes)))
}

/// Keeps every position, so that an error's line and column hold for the original.
fn mend_surrogates(json: &[u8]) -> Vec<u8> {
    let mut mended = json.to_vec();
    let mut at = 0;
    while at < json.len() {
        at += match escaped_unit(json, at) {
            Some(0xd800..0xdc00) if matches!(escaped_unit(json, at + 6), Some(0xdc00..0xe000)) => {
                12
            }
            Some(0xd800..0xe000) => {
                mended[at..at + 6].copy_from_slice(br"\ufffd");
                6
            }
            _ if json[at] == b'\\' => 2,
            _ => 1,
        };
    }
    mended
}

/// The value of a `\uXXXX` that starts here.
fn escaped_unit(json: &[u8], at: usize) -> Option<u16> {
    let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
    u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
