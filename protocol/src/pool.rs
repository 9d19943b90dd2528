//! What the devices that run one model say to each other.
//!
//! ```text
//! host → each device   Assign            its layers in this deal
//! device → host        Loading, Loaded   or Fault
//! host → first lender → … → last lender → host     Lap, once all have loaded
//! ```
//!
//! Each deal has an epoch, and frames of another are dropped.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::options::Quant;
use crate::pass::{Pass, Wire};
use crate::problem::Problem;
use crate::view::{LinkView, Progress};
use crate::weights::{Manifest, WeightsFrame};

/// Given by the host to each offer to lend, and never again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceId(pub u32);

impl DeviceId {
    pub const HOST: Self = Self(0);
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pledge {
    /// No deal exceeds it.
    pub bytes: u64,
    /// Such as "GPU: Apple M3" or "CPU".
    pub adapter: String,
    /// A CPU or a phone.
    pub is_slow: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum PeerFrame {
    Assign(Box<Assignment>),
    /// The device is a spare, and frees its memory.
    Release,
    /// The device has left the room.
    Gone(DeviceId),
    Loading {
        epoch: u32,
        progress: Progress,
    },
    Loaded {
        epoch: u32,
        shape: Shape,
    },
    /// The device can do no more in this deal.
    Fault {
        epoch: u32,
        culprit: Culprit,
        problem: Problem,
    },
    /// From a lender with each heartbeat, so that the host can tell who holds up a lap.
    Status {
        epoch: u32,
        laps_done: u32,
        to_next: Option<LinkView>,
    },
    Lap(Lap),
    Weights(WeightsFrame),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub epoch: u32,
    pub manifest: Manifest,
    pub quant: Quant,
    pub context: u32,
    pub wire: Wire,
    pub layers: Range<u32>,
    /// Its neighbours in the ring. A host alone is its own.
    pub previous: DeviceId,
    pub next: DeviceId,
    /// The other lenders that have held some of these layers, and may still have their weights.
    pub holders: Vec<DeviceId>,
}

/// What a stage's [`Stage`](crate::pass::Stage) methods say.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub max_rows: u32,
    pub slots: u32,
    pub checkpoints: Option<u32>,
    pub can_draft: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Culprit {
    Itself,
    /// It sent a lap that is malformed or not finite.
    Previous,
}

/// A pass on its way round the ring.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lap {
    pub epoch: u32,
    /// From 0 in each epoch.
    pub seq: u32,
    /// `None` from the last lender, where the host wants no rows.
    pub pass: Option<Pass>,
    /// The time that each lender so far has spent on it.
    pub micros: Vec<u32>,
}

/// A model's memory at one context, in bytes and whole layers. Every device's need is that of its
/// role plus its layers'.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    /// The embedding, the head and scratch.
    pub host: u64,
    /// Scratch.
    pub lender: u64,
    pub layers: Vec<u64>,
    /// What a token reads of an average layer.
    pub read_per_layer: u64,
}

impl Needs {
    pub fn of(&self, device: DeviceId, layers: Range<u32>) -> u64 {
        let role = match device {
            DeviceId::HOST => self.host,
            _ if layers.is_empty() => 0,
            _ => self.lender,
        };
        role + self.layers[layers.start as usize..layers.end as usize].iter().sum::<u64>()
    }

    /// What a device is held to after it has failed to load these layers.
    pub fn with_half(&self, device: DeviceId, layers: Range<u32>) -> u64 {
        let role = if device == DeviceId::HOST { self.host } else { self.lender };
        role.midpoint(self.of(device, layers))
    }

    pub fn all_layers(&self) -> Range<u32> {
        0..self.layers.len() as u32
    }

    /// The pledge that one more lender would need, after the host and these lenders in this order.
    pub fn missing(&self, host: u64, lenders: impl IntoIterator<Item = u64>) -> u64 {
        const LENDER: DeviceId = DeviceId(1);
        let end = self.all_layers().end;
        let fill = |start: u32, (device, pledge)| {
            let fits = |&stop: &u32| self.of(device, start..stop) <= pledge;
            (start..=end).take_while(fits).last().unwrap_or(start)
        };
        let lenders = lenders.into_iter().map(|pledge| (LENDER, pledge));
        let dealt = [(DeviceId::HOST, host)].into_iter().chain(lenders).fold(0, fill);
        self.of(LENDER, dealt..end)
    }
}

impl Shape {
    pub fn of(stage: &impl crate::pass::Stage) -> Self {
        Self {
            max_rows: stage.max_rows(),
            slots: stage.slots(),
            checkpoints: stage.checkpoints(),
            can_draft: stage.can_draft(),
        }
    }

    /// What this stage and one after it both allow.
    pub fn followed_by(self, other: Self) -> Self {
        Self {
            max_rows: self.max_rows.min(other.max_rows).max(1),
            slots: self.slots.min(other.slots),
            checkpoints: self.checkpoints.map(|own| own.min(other.checkpoints.unwrap_or(0))),
            ..self
        }
    }
}
