//! Messages in order and once, over paths that may be changed at any moment.
//!
//! A message is cut into numbered pieces, which are kept until acknowledged. A new path starts
//! again from the first of those, so whatever comes by any path is either next or known.

use std::collections::VecDeque;

use pooled_protocol::Malformed;
use pooled_protocol::limits::CHUNK_BYTES;
use serde::{Deserialize, Serialize};

/// A lap of 256 rows of 8,192 values in f32, with room to spare.
const LONGEST_MESSAGE: usize = 9 << 20;
/// Leaves room in a chunk for what is wrapped around a piece.
const PIECE_BYTES: usize = CHUNK_BYTES - 64;
/// Acknowledged at once, rather than with the next heartbeat. It is well within every window.
const ACKNOWLEDGE_AFTER: usize = 64 << 10;

#[derive(Default)]
pub struct Lane {
    /// From piece `acknowledged` on.
    outgoing: VecDeque<Piece>,
    acknowledged: u64,
    /// The pieces of `outgoing` that the present path has been given, and their bytes.
    sent: usize,
    in_flight: usize,
    incoming: Vec<u8>,
    received: u64,
    unreported: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Piece {
    seq: u64,
    is_last: bool,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl Lane {
    pub fn push(&mut self, message: &[u8]) {
        let count = message.len().div_ceil(PIECE_BYTES);
        for (index, bytes) in message.chunks(PIECE_BYTES).enumerate() {
            let seq = self.acknowledged + self.outgoing.len() as u64;
            self.outgoing.push_back(Piece {
                seq,
                is_last: index + 1 == count,
                bytes: bytes.into(),
            });
        }
    }

    /// The most bytes that can be waiting to be sent or acknowledged.
    pub fn backlog(&self) -> usize {
        self.outgoing.len() * PIECE_BYTES
    }

    /// The next piece to send, while fewer than `window` bytes are in flight.
    pub fn poll(&mut self, window: usize) -> Option<Piece> {
        let piece = self.outgoing.get(self.sent).filter(|_| self.in_flight < window)?;
        self.sent += 1;
        self.in_flight += piece.bytes.len();
        Some(piece.clone())
    }

    pub fn change_path(&mut self) {
        (self.sent, self.in_flight) = (0, 0);
    }

    /// The message that `piece` completes.
    pub fn receive(&mut self, piece: Piece) -> Result<Option<Vec<u8>>, Malformed> {
        self.unreported += piece.bytes.len();
        if piece.seq != self.received {
            return Ok(None);
        }
        if self.incoming.len() + piece.bytes.len() > LONGEST_MESSAGE {
            return Err(Malformed);
        }
        self.received += 1;
        self.incoming.extend(piece.bytes);
        Ok(piece.is_last.then(|| std::mem::take(&mut self.incoming)))
    }

    pub fn owes_report(&self) -> bool {
        self.unreported >= ACKNOWLEDGE_AFTER
    }

    /// How many pieces have come, for the other side's [`Self::acknowledge`].
    pub fn report(&mut self) -> u64 {
        self.unreported = 0;
        self.received
    }

    /// A report may be overtaken by a later one on the other path.
    pub fn acknowledge(&mut self, received: u64) -> Result<(), Malformed> {
        if received > self.acknowledged + self.outgoing.len() as u64 {
            return Err(Malformed);
        }
        for piece in self.outgoing.drain(..received.saturating_sub(self.acknowledged) as usize) {
            self.acknowledged += 1;
            if self.sent > 0 {
                self.sent -= 1;
                self.in_flight -= piece.bytes.len();
            }
        }
        Ok(())
    }
}
