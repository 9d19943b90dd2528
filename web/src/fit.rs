//! Whether a model of the picker fits the room as it stands.

use pooled_protocol::pool::DeviceId;
use pooled_protocol::tab::Appraisal;
use pooled_protocol::view::{DeviceState, DeviceView, PoolView};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// A GPU's memory is not revealed, and the host has set no `gb`.
    Unknown,
    Alone,
    Pooled,
    /// One more lender would have to pledge so many bytes.
    Missing(u64),
    /// The parts that only the host can hold take so many bytes, which is more than it has.
    BeyondHost(u64),
}

impl Fit {
    pub fn of(appraisal: &Appraisal, pledges: &[u64]) -> Self {
        match (appraisal.allowed, &appraisal.pooled) {
            (None, _) => Self::Unknown,
            (Some(_), None) => Self::Alone,
            (Some(host), Some(needs)) if needs.host > host => Self::BeyondHost(needs.host),
            (Some(host), Some(needs)) => match needs.missing(host, pledges.iter().copied()) {
                0 => Self::Pooled,
                missing => Self::Missing(missing),
            },
        }
    }
}

/// Of the lenders that can be dealt to.
pub fn pledges(pool: &PoolView) -> Vec<u64> {
    let lenders = pool.devices.iter().filter(|device| device.id != DeviceId::HOST);
    lenders.filter(|device| is_able(device)).filter_map(|device| device.pledge).collect()
}

pub fn is_able(device: &DeviceView) -> bool {
    !matches!(device.state, DeviceState::Asking | DeviceState::Lost | DeviceState::Out(_))
}
