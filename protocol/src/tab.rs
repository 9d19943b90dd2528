//! Messages between a page and its Worker, and what the page's server tells both.

use serde::{Deserialize, Serialize};

use crate::frame::ToHost;
use crate::invite::HostSecret;
use crate::link::LinkEvent;
use crate::options::ModelOptions;

/// `GET /site.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub mode: SiteMode,
    /// The hub that tabs download from where no binary does it for them.
    pub hub: String,
    /// The origin for invites, where it is not the page's own: the address under `--lan`.
    pub invite_origin: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum SiteMode {
    /// `pooled relay`: any tab may host, with a secret of its own making.
    Public,
    /// `pooled up --run-in browser`: the tab with the secret from `host_url` hosts.
    TabHosts,
    /// The binary hosts, and the page with its secret steers the room through the relay.
    BinaryHosts,
}

/// From the page. The first is `Host` or `Bench`.
#[derive(Clone, Serialize, Deserialize)]
pub enum ToWorker {
    Host {
        site: Site,
        secret: HostSecret,
        name: String,
        open_door: bool,
    },
    /// The page is a member with the host's role, on a link that needs no relay.
    Frame(ToHost),
    Bench {
        site: Site,
        secret: Option<HostSecret>,
        options: ModelOptions,
        sizes: BenchSizes,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum FromWorker {
    /// Frames for the page, and how the room's own socket to the relay fares.
    Link(LinkEvent),
    BenchProgress(crate::view::Progress),
    Bench(Result<BenchReport, crate::problem::Problem>),
}

/// In tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct BenchSizes {
    pub prompt: u32,
    pub decode: u32,
    /// Already in the cache before the prompt.
    pub depth: u32,
}

impl Default for BenchSizes {
    fn default() -> Self {
        Self { prompt: 128, decode: 32, depth: 0 }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BenchReport {
    pub adapter: String,
    pub prefill_tok_s: f64,
    pub decode_tok_s: f64,
    pub gpu: Option<GpuFigures>,
}

/// Counted while decoding.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct GpuFigures {
    pub dispatches_per_token: f64,
    pub submits_per_token: f64,
    pub readback_bytes_per_token: f64,
    pub new_buffers_per_token: f64,
    pub new_bind_groups_per_token: f64,
    /// The bytes that a token must read, a second, over the device's measured read bandwidth.
    pub bandwidth_fraction: f64,
}
