//! Between the host's rules and its runner.

use std::ops::Range;

use pooled_generate::{Job, Vocabulary};
use pooled_protocol::event::{Count, Event};
use pooled_protocol::invite::PublicKey;
use pooled_protocol::model::TextAssets;
use pooled_protocol::options::ModelOptions;
use pooled_protocol::pool::{Assignment, DeviceId, Lap, Needs, PeerFrame, Pledge, Shape};
use pooled_protocol::problem::Problem;
use pooled_protocol::request::Request;
use pooled_protocol::view::{ModelView, Progress, TurnId, UpstreamView};
use pooled_protocol::weights::{Manifest, WeightsFrame};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Load {
        /// Numbers the loads, so that a late report of an earlier one is known.
        load: u32,
        options: ModelOptions,
        /// The lenders' pledges in all. A model that they and the host cannot hold is not downloaded.
        lent: u64,
    },
    Unload,
    Begin(Vocabulary),
    Generate(Box<Job>),
    Stop,
    Ring(RingOrder),
    Upstream(UpstreamOrder),
}

/// For a runner that has another server generate. It is sent no other order.
#[derive(Debug, Serialize, Deserialize)]
pub enum UpstreamOrder {
    /// Checks and counts. It is answered with one `Counted`.
    Count { ticket: u64, request: Box<Request> },
    /// Answered with `Event`s after `Started`, up to a last one. Several may run at once.
    Generate {
        turn: TurnId,
        /// With the request's scope, whose cached prefixes it may reuse.
        owner: PublicKey,
        request: Box<Request>,
        /// Whether to wait out a rate limit. A bridge is told of it, and orders its own requests.
        is_patient: bool,
    },
    /// A last event is still owed, unless it has been sent.
    Stop(TurnId),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum UpstreamReport {
    /// The first report, and again whenever the server goes or returns.
    Model(UpstreamView, Result<ModelView, Problem>),
    /// With the warnings of what the server will not be sent. A count may exceed the context.
    Counted {
        ticket: u64,
        outcome: Result<(Count, Vec<String>), Problem>,
    },
    Event(TurnId, Event),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum RingOrder {
    /// The host's own layers. It is answered as a lender answers.
    Assign(Box<Assignment>),
    /// Every device has loaded. `lenders` are in the order of the ring.
    Open {
        epoch: u32,
        shape: Shape,
        lenders: Vec<DeviceId>,
    },
    /// The laps that are out will not come back.
    Break,
    Lap(Lap),
    Weights(DeviceId, WeightsFrame),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Load {
        load: u32,
        news: LoadNews,
    },
    Event(Event),
    /// For a lender, or with `HOST` for the rules.
    Frame(DeviceId, PeerFrame),
    Timed(Timing),
    /// The runner is gone, and owes nothing more.
    Crashed(Problem),
    Upstream(UpstreamReport),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum LoadNews {
    Progress(Progress),
    Text(Box<TextAssets>),
    Opened { view: ModelView, model: Box<Opened> },
    Failed(Problem),
}

/// What the rules need to deal a model.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Opened {
    pub context: u32,
    pub needs: Needs,
    /// The same with what it can do without, the most first.
    pub comforts: Vec<Needs>,
    pub manifest: Manifest,
    /// The host's own.
    pub pledge: Pledge,
    /// The layers that it has loaded already.
    pub held: Range<u32>,
    /// What its device said, if that refused the whole model.
    pub out_of_memory: Option<String>,
}

/// Where the time of a lap with one row went, in microseconds.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Timing {
    pub epoch: u32,
    /// In the order of the ring.
    pub devices: Vec<u32>,
    pub head: u32,
    pub network: u32,
}

impl Timing {
    /// As a running average.
    pub fn updated(self, new: &Self) -> Self {
        let blend = |usual: u32, new: u32| usual - usual / 4 + new / 4;
        Self {
            epoch: self.epoch,
            devices: self.devices.iter().zip(&new.devices).map(|(&a, &b)| blend(a, b)).collect(),
            head: blend(self.head, new.head),
            network: blend(self.network, new.network),
        }
    }
}
