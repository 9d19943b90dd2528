//! Frames over an ordered transport that may be replaced at any moment.
//!
//! Frames are laid end to end behind their lengths, and their bytes are numbered. Bytes are kept
//! until acknowledged, so a new transport starts from wherever the other side got to. Many small
//! frames share a chunk, and a large one is held back by the window.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::Malformed;
use crate::limits::{CHUNK_BYTES, MAX_FRAME_BYTES, WINDOW_BYTES};

/// A request at the limit still needs its id and label around it.
const LONGEST_FRAME: usize = MAX_FRAME_BYTES + 1024;

#[derive(Default)]
pub struct FrameStream {
    /// From byte `acknowledged` on.
    outgoing: VecDeque<u8>,
    acknowledged: u64,
    /// How much of `outgoing` the present transport has been given.
    in_flight: usize,
    /// The start of a frame.
    incoming: Vec<u8>,
    received: u64,
    /// What the other side has been told of `received`.
    reported: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    /// Bytes that the sender has received so far.
    received: u64,
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
}

impl FrameStream {
    pub fn push(&mut self, frame: &[u8]) {
        self.outgoing.extend((frame.len() as u32).to_le_bytes());
        self.outgoing.extend(frame);
    }

    /// Bytes not yet acknowledged.
    pub fn backlog(&self) -> usize {
        self.outgoing.len()
    }

    pub fn received(&self) -> u64 {
        self.received
    }

    /// The next chunk to send. With `heartbeat` there is one even when there is nothing to say.
    pub fn poll_chunk(&mut self, heartbeat: bool) -> Option<Chunk> {
        let end = self.outgoing.len().min(WINDOW_BYTES).min(self.in_flight + CHUNK_BYTES);
        let owes_acknowledgement = self.received - self.reported >= WINDOW_BYTES as u64 / 4;
        if end == self.in_flight && !owes_acknowledgement && !heartbeat {
            return None;
        }
        let bytes = self.outgoing.range(self.in_flight..end).copied().collect();
        self.in_flight = end;
        self.reported = self.received;
        Some(Chunk { received: self.received, bytes })
    }

    /// The frames that `chunk` completes.
    pub fn receive(&mut self, chunk: Chunk) -> Result<Vec<Vec<u8>>, Malformed> {
        self.in_flight -= self.acknowledge(chunk.received, self.in_flight)?;
        self.received += chunk.bytes.len() as u64;
        self.incoming.extend(chunk.bytes);

        let mut frames = Vec::new();
        let mut rest = self.incoming.as_slice();
        while let Some((length, body)) = rest.split_first_chunk() {
            let length = u32::from_le_bytes(*length) as usize;
            if length > LONGEST_FRAME {
                return Err(Malformed);
            }
            let Some((frame, after)) = body.split_at_checked(length) else { break };
            frames.push(frame.to_vec());
            rest = after;
        }
        self.incoming.drain(..self.incoming.len() - rest.len());
        Ok(frames)
    }

    /// Starts over on a new transport, whose other side has received `received` bytes.
    pub fn resume(&mut self, received: u64) -> Result<(), Malformed> {
        self.acknowledge(received, self.outgoing.len())?;
        self.in_flight = 0;
        Ok(())
    }

    /// Forgets what the other side has, which cannot be over `at_most` bytes more than before.
    fn acknowledge(&mut self, received: u64, at_most: usize) -> Result<usize, Malformed> {
        let news = received.checked_sub(self.acknowledged).filter(|&n| n <= at_most as u64);
        let news = news.ok_or(Malformed)? as usize;
        self.outgoing.drain(..news);
        self.acknowledged = received;
        Ok(news)
    }
}
