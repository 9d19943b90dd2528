//! Where this tab stands as a lender.

use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::pool::DeviceId;
use pooled_protocol::problem::Problem;
use pooled_protocol::tab::{FromWorker, Pledged};
use pooled_protocol::view::{DeviceState, PoolView};

use crate::pool;

#[derive(Debug, Clone, Default, PartialEq)]
pub enum LoanState {
    #[default]
    Idle,
    Opening,
    Offered {
        pledged: Pledged,
        /// While the room knows this device.
        device: Option<DeviceId>,
    },
    /// Other than by the member's own wish.
    Ended(Problem),
}

impl LoanState {
    pub fn is_on(&self) -> bool {
        matches!(self, Self::Opening | Self::Offered { .. })
    }

    /// The first failure is the cause, and those after it are its effects.
    pub fn hear(&mut self, message: Result<FromWorker, Problem>) {
        use LinkEvent::{Ended, Frame, Lost};
        match (&mut *self, message) {
            (Self::Idle | Self::Ended(_), _) => {}
            (_, Ok(FromWorker::Pledged(pledged))) => {
                *self = Self::Offered { pledged, device: None }
            }
            (
                _,
                Err(problem)
                | Ok(FromWorker::Link(
                    Ended(problem)
                    | Frame(ToMember::Dismissed(problem) | ToMember::Refused(problem)),
                )),
            ) => *self = Self::Ended(problem),
            (Self::Offered { device, .. }, Ok(FromWorker::Link(event))) => match event {
                Frame(ToMember::Lending(id)) => *device = Some(id),
                Lost(_) => *device = None,
                _ => {}
            },
            _ => {}
        }
    }

    /// What the device is doing, while the loan is on.
    pub fn status(&self, pool: &PoolView) -> Option<String> {
        let device = match self {
            Self::Idle | Self::Ended(_) => return None,
            Self::Opening => return Some("Opening this device".into()),
            Self::Offered { device, .. } => device.and_then(|id| pool::device(pool, id)),
        };
        let Some(device) = device else { return Some("Reaching the room".into()) };
        let layers = pool::layers(&device.layers).to_ascii_lowercase();
        Some(match &device.state {
            DeviceState::Asking => "Waiting for the host's approval".into(),
            DeviceState::Spare => "Ready, and dealt nothing for now".into(),
            DeviceState::Loading(_) => format!("Loading {layers}"),
            DeviceState::Running => format!("Running {layers}"),
            DeviceState::Stalled | DeviceState::Lost => "The host does not hear this device".into(),
            DeviceState::Out(_) => "Out until the host approves it again".into(),
        })
    }
}
