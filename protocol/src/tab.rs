//! Messages between a page and its Worker, and what the page's server tells both.

use serde::{Deserialize, Serialize};

use crate::agents::ApiAddress;
use crate::direct::DirectOptions;
use crate::frame::ToHost;
use crate::invite::{DeviceKey, HostSecret, Invite};
use crate::link::LinkEvent;
use crate::options::{ExecutorChoice, ModelName, ModelOptions};
use crate::pool::{Needs, Pledge};
use crate::problem::{Code, Problem};
use crate::saved::SavedRoom;
use crate::sharing::PostedCard;
use crate::view::MemberId;

/// `GET /site.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub mode: SiteMode,
    /// The hub that tabs download from where no binary does it for them.
    pub hub: String,
    /// The origin for invites, where it is not the page's own: the address under `--lan`.
    pub invite_origin: Option<String>,
    /// The bridge of `pooled up`.
    pub api: Option<ApiAddress>,
}

impl Site {
    pub fn unreachable() -> Problem {
        let message =
            "The server of this page does not answer: check that `pooled` runs, and reload.";
        Problem::new(Code::RelayUnreachable, message)
    }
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

/// From the page. The first is `Host`, `Lend`, `Bench` or `Survey`.
#[derive(Clone, Serialize, Deserialize)]
pub enum ToWorker {
    Host {
        site: Site,
        secret: HostSecret,
        name: String,
        open_door: bool,
        open_lending: bool,
        direct: DirectOptions,
        /// Its switches hold over those above.
        saved: Option<Box<SavedRoom>>,
    },
    /// The page is a member with the host's role, on a link that needs no relay.
    Frame(ToHost),
    Lend(Box<Loan>),
    /// Ends the loan with a goodbye.
    Leave,
    Bench {
        site: Site,
        secret: Option<HostSecret>,
        options: ModelOptions,
        sizes: BenchSizes,
    },
    /// Appraises the catalogue, and `options.model` too. A later one replaces it.
    Survey {
        site: Site,
        secret: Option<HostSecret>,
        options: ModelOptions,
        /// To delete from the browser's storage first.
        remove: Option<ModelName>,
        /// As in a [`Loan`].
        has_touch: bool,
        /// While one is loaded, no memory is allocated on trial.
        has_model: bool,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum FromWorker {
    /// Frames for the page, and how the room's own socket to the relay fares.
    Link(LinkEvent),
    /// A lender's device is open, and is offered next.
    Pledged(Pledged),
    BenchProgress(crate::view::Progress),
    Bench(Result<BenchSheet, Problem>),
    Survey(Survey),
    /// Why a model could not be removed.
    NotRemoved(Problem),
}

/// From the page to Code mode's module, which answers with [`ToHost`] frames.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum ToCode {
    /// What the page hears from its link, but for the chat and the replies that are its own.
    Link(LinkEvent),
    /// Whether Code mode is on screen.
    Shown(bool),
    Watch(MemberId),
    OpenCard(PostedCard),
    DownloadCard(PostedCard),
}

/// A member's wish to lend its device, on a second link with its key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Loan {
    pub invite: Invite,
    pub key: DeviceKey,
    pub name: String,
    /// Without it, the device's default.
    pub gb: Option<f32>,
    pub executor: ExecutorChoice,
    pub threads: Option<u32>,
    pub direct: DirectOptions,
    /// Only the page knows it, and an iPad differs from a Mac in nothing else.
    pub has_touch: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pledged {
    pub pledge: Pledge,
    /// The largest pledge that this device may make.
    pub most: u64,
    /// What was decided for the member, such as a smaller pledge or the CPU.
    pub notices: Vec<String>,
}

/// What the picker shows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    pub models: Vec<(ModelName, Result<Appraisal, Problem>)>,
    /// In the browser's storage.
    pub cached: Vec<CachedModel>,
}

/// What it takes to run a model, in bytes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Appraisal {
    pub download: u64,
    /// The part of `download` that is there already.
    pub cached: u64,
    /// What the disk or the browser's quota lacks for the rest.
    pub storage_missing: u64,
    /// In tokens.
    pub context: u32,
    /// With the cache of other conversations, which gives way to `gb`.
    pub memory: u64,
    pub least_memory: u64,
    /// What the host may use: `gb`, or the CPU's limit where the model is beyond it.
    pub allowed: Option<u64>,
    /// Layer by layer, where the host cannot hold it alone.
    pub pooled: Option<Needs>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CachedModel {
    pub name: ModelName,
    pub bytes: u64,
    /// Still to be downloaded.
    pub missing: u64,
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

/// A benchmark's report in words, so that the page need not know its figures.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BenchSheet {
    pub tables: Vec<Table>,
    /// The same, to copy.
    pub markdown: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Table {
    pub title: String,
    pub columns: Vec<String>,
    /// The first cell of each names it.
    pub rows: Vec<Vec<String>>,
}
