//! How a model's files reach the devices that lend.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::problem::Problem;

/// The files of the room's model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Drawn anew each time that the host opens a model.
    pub id: u64,
    /// Names and sizes.
    pub files: Vec<(String, u64)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum WeightsFrame {
    Read { request: u64, manifest: u64, file: u32, range: Range<u64> },
    Bytes { request: u64, bytes: Result<serde_bytes::ByteBuf, Problem> },
}

impl WeightsFrame {
    /// Whether it waits behind laps and other frames.
    pub fn is_bulk(&self) -> bool {
        matches!(self, Self::Bytes { .. })
    }
}
