//! Guesses that the text goes on as it did where it last read the same (Saxena, 2023, "Prompt
//! Lookup Decoding").

use pooled_protocol::pass::MAX_DRAFTS;

/// A longer match is no surer, and the search ends at the first of this length.
pub const LONGEST: usize = 64;

#[derive(Default)]
pub struct Echo {
    /// How many of the text's last tokens stand earlier in it too.
    pub length: usize,
    /// What followed them there. Empty where the last token is new.
    pub next: Vec<u32>,
}

/// The longest echo of the end of `text`, and the latest of equals. A scan needs no index to build
/// or keep, and costs a long context far less than its attention does.
pub fn find(text: &[u32]) -> Echo {
    let Some((last, earlier)) = text.split_last() else { return Echo::default() };
    let (mut length, mut source) = (0, text.len());
    for (at, _) in earlier.iter().enumerate().rev().filter(|&(_, token)| token == last) {
        let pairs = text[..=at].iter().rev().zip(text.iter().rev());
        let shared = pairs.take(LONGEST).take_while(|(a, b)| a == b).count();
        if shared > length {
            (length, source) = (shared, at + 1);
        }
        if length == LONGEST {
            break;
        }
    }
    // An echo that runs into the end of the text is a loop.
    Echo { length, next: text[source..].iter().cycle().take(MAX_DRAFTS).copied().collect() }
}
