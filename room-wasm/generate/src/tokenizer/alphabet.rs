//! GPT-2's spelling of bytes: a visible Latin-1 character stands for its own number, and the other
//! 68 bytes take the characters from U+0100 on.

use std::sync::LazyLock;

/// The byte that each character of the alphabet stands for, by code point.
static BYTES: LazyLock<Vec<Option<u8>>> = LazyLock::new(|| {
    let is_visible = |byte: &u8| matches!(byte, 33..=126 | 161..=172 | 174..=255);
    let latin1 = (0..=u8::MAX).map(|byte| Some(byte).filter(is_visible));
    latin1.chain((0..=u8::MAX).filter(|byte| !is_visible(byte)).map(Some)).collect()
});

/// Appends the bytes that `spelling` stands for. A character outside the alphabet is itself.
pub fn decode(spelling: &str, bytes: &mut Vec<u8>) {
    for character in spelling.chars() {
        match BYTES.get(character as usize) {
            Some(&Some(byte)) => bytes.push(byte),
            _ => bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
}

#[cfg(feature = "fixtures")]
pub fn spell(byte: u8) -> char {
    let found = ('\0'..).zip(BYTES.iter()).find(|&(_, &meaning)| meaning == Some(byte));
    found.expect("every byte has a character").0
}
