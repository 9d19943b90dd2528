//! How much a device pledges unless it is told.

pub mod browser;

use pooled_protocol::pool::Pledge;

use crate::Device;

const GB: u64 = 1_000_000_000;

/// The memory that a native device's layers would live in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NativeMemory {
    /// A discrete GPU's. Not every driver says how much is free.
    Own { free: Option<u64> },
    /// The machine's, for a CPU or a GPU with unified memory.
    Shared { total: u64 },
}

impl NativeMemory {
    /// In bytes. The rest is for the desktop and the owner's other programs.
    pub fn default_pledge(self) -> u64 {
        match self {
            Self::Own { free: Some(free) } => free.saturating_sub(3 * GB / 2),
            // About what the rule above leaves of a small card's 4 GB.
            Self::Own { free: None } => 2 * GB,
            Self::Shared { total } => {
                total.saturating_sub((8 * GB).max(total / 100 * 35)).max(total / 4)
            }
        }
    }
}

/// To whole kilobytes, since 0.7 is a little less as an `f32`.
pub fn bytes(gb: f32) -> u64 {
    ((f64::from(gb) * 1e6).round() as u64).saturating_mul(1000)
}

/// So many bytes of this device.
pub fn of(device: &Device, bytes: u64) -> Pledge {
    Pledge { bytes, adapter: device.describe(), is_slow: device.is_cpu() }
}
