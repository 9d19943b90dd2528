//! What the host knows of each device.

use std::ops::Range;

use pooled_protocol::Millis;
use pooled_protocol::link::LinkId;
use pooled_protocol::pool::{DeviceId, Needs, Pledge};
use pooled_protocol::problem::Problem;
use pooled_protocol::view::MemberId;

use super::Pool;
use crate::dealer::Player;

/// Until a device is timed: the bytes that a computer's GPU reads in a microsecond, and how many
/// times slower a CPU or a phone is.
const GPU_RATE: u64 = 200_000;
const SLOW: u64 = 20;
/// What a hop costs beside the network's delay.
const HOP_MICROS: u64 = 500;

pub struct Device {
    pub link: LinkId,
    pub member: MemberId,
    pub pledge: Pledge,
    pub standing: Standing,
    /// Its silence counts from here at the earliest.
    pub since: Millis,
    /// When its socket closed while the relay was up.
    pub dropped_at: Option<Millis>,
    /// Whether it has been dealt layers, and not released since.
    pub is_seated: bool,
    pub history: History,
}

#[derive(PartialEq)]
pub enum Standing {
    Asking,
    Able,
    /// From this moment until it is heard again.
    Lost(Millis),
    /// Its links in the mesh have ended. Approval brings it back under a new id.
    Out(Problem),
}

/// What outlasts a device's link.
#[derive(Clone, Default)]
pub struct Record {
    pub verdict: Option<Result<(), Problem>>,
    pub pledged: u64,
    pub history: History,
}

/// With the present model.
#[derive(Clone, Default)]
pub struct History {
    pub held: Range<u32>,
    pub layer_micros: Option<u64>,
    /// Less than its pledge, after a load that failed.
    pub ceiling: Option<u64>,
}

impl Device {
    pub fn new(link: LinkId, member: MemberId, pledge: Pledge) -> Self {
        let (since, dropped_at, is_seated, history) = Default::default();
        Self {
            link,
            member,
            pledge,
            standing: Standing::Asking,
            since,
            dropped_at,
            is_seated,
            history,
        }
    }

    /// Whether its parcels are passed on.
    pub fn is_trusted(&self) -> bool {
        matches!(self.standing, Standing::Able | Standing::Lost(_))
    }

    pub fn bytes(&self) -> u64 {
        self.pledge.bytes.min(self.history.ceiling.unwrap_or(u64::MAX))
    }
}

impl Pool {
    /// The host first.
    pub(super) fn able(&self) -> impl Iterator<Item = (DeviceId, &Device)> {
        let devices = self.devices.iter().map(|(&id, device)| (id, device));
        devices.filter(|(_, device)| device.standing == Standing::Able)
    }

    /// The sum of the pledges of the lenders that can be dealt to.
    pub fn lent(&self) -> u64 {
        self.able()
            .filter(|&(id, _)| id != DeviceId::HOST)
            .fold(0, |sum, (_, d)| sum.saturating_add(d.bytes()))
    }

    pub(super) fn players(&self, needs: &Needs) -> Vec<Player> {
        let player = |(id, device): (DeviceId, &Device)| {
            let slowness = if device.pledge.is_slow { SLOW } else { 1 };
            let assumed = (needs.read_per_layer / GPU_RATE).max(1) * slowness;
            let one_way = self.mesh.link(id).map_or(0, |link| 500 * link.round_trip);
            Player {
                id,
                pledge: device.bytes(),
                layer_micros: device.history.layer_micros.unwrap_or(assumed),
                hop_micros: if id == DeviceId::HOST { 0 } else { one_way + HOP_MICROS },
                held: device.history.held.clone(),
            }
        };
        self.able().map(player).collect()
    }

    pub(super) fn on_link(&self, link: LinkId) -> Option<DeviceId> {
        let mut lenders = self.devices.iter().filter(|&(&id, _)| id != DeviceId::HOST);
        lenders.find(|(_, device)| device.link == link).map(|(&id, _)| id)
    }
}
