//! The tokens of passes that are on their way round the ring. The draft layer reads them when their
//! rows come back.

use std::collections::VecDeque;

/// One run of positions, so never more than the context.
#[derive(Default)]
pub struct Away {
    start: u32,
    tokens: VecDeque<u32>,
}

impl Away {
    /// A pass that does not go on from the last one gives up those before it, as after a lost lap.
    pub fn leave(&mut self, pos: u32, tokens: &[u32]) {
        if pos != self.start + self.tokens.len() as u32 {
            self.start = pos;
            self.tokens.clear();
        }
        self.tokens.extend(tokens);
    }

    /// The tokens of these rows, unless they were given up. Any before them are given up now.
    pub fn come_back(&mut self, pos: u32, rows: u32) -> Option<Vec<u32>> {
        let skipped = pos.checked_sub(self.start)? as usize;
        let end = Some(skipped + rows as usize).filter(|&end| end <= self.tokens.len())?;
        self.start = pos + rows;
        Some(self.tokens.drain(..end).skip(skipped).collect())
    }
}
