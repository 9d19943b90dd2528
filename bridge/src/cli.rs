//! The command line.

use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use pooled_api::policy::Surface;
use pooled_protocol::direct::DirectOptions;
use pooled_protocol::invite::HostSecret;
use pooled_protocol::options::{
    ExecutorChoice, ModelName, ModelOptions, Quant, Speculate, Split, parse_ctx, parse_devices,
    parse_gb, parse_stun, parse_threads,
};
use pooled_protocol::pass::Wire;
use pooled_protocol::tab::BenchSizes;
use pooled_relay::Network;
use pooled_room::Hosting;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
/// An upstream server decides these itself. Each of its flags names them, since clap waives a
/// `requires` whose target has a conflict.
const OF_A_MODEL_OF_OUR_OWN: [&str; 11] = [
    "model",
    "quant",
    "executor",
    "threads",
    "ctx",
    "gb",
    "speculate",
    "open_lending",
    "devices",
    "split",
    "wire",
];

/// Run a language model on the devices you already own.
#[derive(Parser)]
#[command(name = "pooled", version, propagate_version = true, disable_version_flag = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub output: OutputArgs,
    /// Print the version
    #[arg(short, long, short_alias = 'V', global = true, action = ArgAction::Version)]
    version: (),
}

#[derive(Subcommand)]
pub enum Command {
    /// Open a room: its page, relay and API in one process
    Up(UpArgs),
    /// Serve the OpenAI API for a room elsewhere
    Serve(ServeArgs),
    /// Serve the page and the relay alone, as a public site does
    Relay(RelayArgs),
    /// Host a room from this terminal
    Host(HostArgs),
    /// Lend this machine's memory to a room, for a model that its host cannot hold alone
    Join(JoinArgs),
    /// Download a model, and print where it is
    Pull(PullArgs),
    /// List the downloaded models, or remove some
    Cache(CacheArgs),
    /// Add, list or revoke the API keys of a policy file
    Keys(KeysArgs),
    /// Measure prefill and decode
    Bench(BenchArgs),
}

/// Arguments that parse but cannot work. The exit status is 2, as for those that do not parse.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print one JSON object a line on stdout
    #[arg(long, global = true)]
    pub json_log: bool,
    /// Print only links, questions and errors
    #[arg(long, global = true)]
    pub quiet: bool,
}

#[derive(Args)]
pub struct UpArgs {
    /// Where the model runs; `auto` takes the browser where there is a display
    #[arg(long, value_enum, default_value_t = RunIn::Auto)]
    pub run_in: RunIn,
    /// Print the host's link without opening a browser
    #[arg(long)]
    pub no_open: bool,
    #[command(flatten)]
    pub room: RoomArgs,
    #[command(flatten)]
    pub page: PageArgs,
    #[command(flatten)]
    pub api: ApiArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RunIn {
    Auto,
    Browser,
    Native,
}

#[derive(Args)]
pub struct ServeArgs {
    /// The room's invite link; the variable keeps it out of `ps`
    #[arg(env = "POOLED_INVITE", hide_env_values = true)]
    pub invite: String,
    /// This bridge's name in the room [default: `pooled serve` and four letters]
    #[arg(long)]
    pub name: Option<String>,
    #[command(flatten)]
    pub api: ApiArgs,
}

#[derive(Args)]
pub struct RelayArgs {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value_t = LOOPBACK, conflicts_with = "lan")]
    pub host: IpAddr,
    /// Serve https with this certificate chain (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_key", conflicts_with = "lan")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Count the clients that this proxy names in X-Forwarded-For; an address or range, repeatable
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    pub trusted_proxy: Vec<Network>,
    /// Let this address or range read /metrics, beside this machine; repeatable
    #[arg(long, value_name = "ADDR", value_delimiter = ',')]
    pub metrics_from: Vec<Network>,
    #[command(flatten)]
    pub page: PageArgs,
}

#[derive(Args)]
pub struct HostArgs {
    /// Meet at this relay, such as https://pooled.example, instead of running one
    #[arg(long, value_name = "URL", conflicts_with_all = ["lan", "web_port"])]
    pub relay: Option<url::Url>,
    #[command(flatten)]
    pub room: RoomArgs,
    #[command(flatten)]
    pub page: PageArgs,
}

#[derive(Args)]
pub struct JoinArgs {
    /// The room's invite link; the variable keeps it out of `ps`
    #[arg(env = "POOLED_INVITE", hide_env_values = true)]
    pub invite: String,
    /// The memory to pledge, in 10⁹ bytes [default: what the device can spare]
    #[arg(long, value_name = "N", value_parser = parse_gb)]
    pub gb: Option<f32>,
    /// This device's name in the room [default: `pooled join` and four letters]
    #[arg(long)]
    pub name: Option<String>,
    #[command(flatten)]
    pub device: DeviceArgs,
    #[command(flatten)]
    pub links: LinkArgs,
}

#[derive(Args)]
pub struct PullArgs {
    /// A catalogue id or hf:OWNER/REPO[/FILE] [default: qwen3-1.7b]
    #[arg(value_name = "MODEL", conflicts_with = "model")]
    pub name: Option<ModelName>,
    /// The same, as the other commands take it
    #[arg(long)]
    pub model: Option<ModelName>,
}

#[derive(Args)]
pub struct CacheArgs {
    #[command(subcommand)]
    pub action: Option<CacheAction>,
}

#[derive(Subcommand)]
pub enum CacheAction {
    /// List the models in the Hugging Face cache, partial ones too, and the layers kept from
    /// lending (the default)
    #[command(alias = "ls")]
    List,
    /// Remove models, but no file that anything else in the cache uses
    #[command(alias = "rm")]
    Remove {
        /// As the list names them
        #[arg(value_name = "MODEL", required = true)]
        models: Vec<ModelName>,
    },
}

#[derive(Args)]
pub struct KeysArgs {
    #[command(subcommand)]
    pub action: KeysAction,
    /// The policy file; `add` starts one that does not exist
    #[arg(long, value_name = "FILE", global = true)]
    pub policy: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum KeysAction {
    /// Print a new key once, and keep its hash
    Add {
        /// What it is for, such as `laptop`
        name: String,
        /// Whose allowance it uses; one that does not exist is made
        #[arg(long, value_name = "NAME")]
        workspace: Option<String>,
        /// api, browser for a chat front end, or metrics for Prometheus
        #[arg(long, default_value = "api", value_parser = |word: &str| Surface::try_from(word.to_owned()))]
        surface: Surface,
        /// The plan of a new workspace [default: the only one]
        #[arg(long, value_name = "NAME", requires = "workspace")]
        plan: Option<String>,
    },
    /// List each key's name, workspace, plan and surface
    #[command(alias = "ls")]
    List,
    /// Remove a key; a running bridge refuses it at once, and ends its requests
    Revoke { name: String },
}

#[derive(Args)]
pub struct BenchArgs {
    /// Tokens to prefill
    #[arg(long, value_name = "N", default_value_t = BenchSizes::default().prompt)]
    pub prompt: u32,
    /// Tokens to decode after them
    #[arg(long, value_name = "N", default_value_t = BenchSizes::default().decode)]
    pub decode: u32,
    /// Tokens already in the cache
    #[arg(long, value_name = "N", default_value_t = BenchSizes::default().depth)]
    pub depth: u32,
    /// Count the bytes that each kernel would move on a real GPU, for a catalogue model's shapes
    #[arg(long)]
    pub dry_run: bool,
    /// Hold a real GPU to the engine's targets, on the shapes of three models or of `--model`
    #[arg(long, conflicts_with_all = ["prompt", "decode", "depth", "dry_run", "executor", "quant", "threads"])]
    pub targets: bool,
    /// End with the figures as one JSON object
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// A catalogue id, hf:OWNER/REPO[/FILE], a GGUF file or a safetensors folder
    /// [default: qwen3-1.7b]
    #[arg(long)]
    pub model: Option<ModelName>,
    /// What safetensors weights become: q8_0, q4_0 or none
    #[arg(long, default_value_t)]
    pub quant: Quant,
    #[command(flatten)]
    pub device: DeviceArgs,
}

#[derive(Args)]
pub struct DeviceArgs {
    /// auto, gpu or cpu; `auto` takes the CPU when the adapter is absent or software
    #[arg(long, default_value_t)]
    pub executor: ExecutorChoice,
    /// Threads for a model on the CPU [default: the machine's cores]
    #[arg(long, value_name = "N", value_parser = parse_threads)]
    pub threads: Option<u32>,
}

#[derive(Args)]
#[command(next_help_heading = "Room")]
pub struct RoomArgs {
    /// Tokens of context, rounded to a multiple of 256 within the model's range
    #[arg(long, value_name = "N", value_parser = parse_ctx)]
    pub ctx: Option<u32>,
    /// The most memory that the model may take on the host, in 10⁹ bytes
    #[arg(long, value_name = "N", value_parser = parse_gb)]
    pub gb: Option<f32>,
    /// auto or off; `auto` guesses tokens and checks them together while that is faster
    #[arg(long, default_value_t)]
    pub speculate: Speculate,
    /// The host's name in the room
    #[arg(long, default_value = "Host")]
    pub name: String,
    /// Admit anyone with the invite without asking
    #[arg(long)]
    pub open_door: bool,
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub pool: PoolArgs,
    #[command(flatten)]
    pub links: LinkArgs,
    #[command(flatten)]
    pub upstream: UpstreamArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Upstream")]
pub struct UpstreamArgs {
    /// Have this OpenAI-compatible server answer, such as vLLM, SGLang or llama-server
    #[arg(long, value_name = "URL", conflicts_with_all = OF_A_MODEL_OF_OUR_OWN)]
    pub upstream: Option<String>,
    /// The server's model, where it has several
    #[arg(long, value_name = "ID", requires = "upstream", conflicts_with_all = OF_A_MODEL_OF_OUR_OWN)]
    pub upstream_model: Option<String>,
    /// The server's key is in this file; it wins over POOLED_UPSTREAM_KEY
    #[arg(long, value_name = "FILE", requires = "upstream", conflicts_with_all = OF_A_MODEL_OF_OUR_OWN)]
    pub upstream_key_file: Option<PathBuf>,
    /// Answers that the server is asked for at once
    #[arg(long, value_name = "N", requires = "upstream", conflicts_with_all = OF_A_MODEL_OF_OUR_OWN)]
    #[arg(default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=64))]
    pub parallel: u32,
}

#[derive(Args)]
#[command(next_help_heading = "Pool")]
pub struct PoolArgs {
    /// Let any member lend without asking; a lender can read and steer what it computes
    #[arg(long)]
    pub open_lending: bool,
    /// Wait for so many devices, the host included, before the first deal
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = parse_devices)]
    pub devices: u32,
    /// speed deals for the shortest time a token; memory gives every lender a share
    #[arg(long, default_value_t)]
    pub split: Split,
    /// What activations travel as: f16, or f32 for exactly one device's answers
    #[arg(long, default_value_t)]
    pub wire: Wire,
}

#[derive(Args)]
#[command(next_help_heading = "Links")]
pub struct LinkArgs {
    /// 0 keeps to the relay, so that no member learns this device's address
    #[arg(long, value_name = "0|1", default_value = "1", action = ArgAction::Set)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub direct: bool,
    /// A STUN server, for direct links between networks [default: none]
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_stun)]
    pub stun: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Page")]
pub struct PageArgs {
    /// The port of the page and the relay; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8787)]
    pub web_port: u16,
    /// Open the page and the relay to the local network, with self-signed https on the next port
    #[arg(long)]
    pub lan: bool,
}

#[derive(Args)]
#[command(next_help_heading = "API")]
pub struct ApiArgs {
    /// The API's port; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8080)]
    pub port: u16,
    /// The API's address; one that is not loopback needs a token or a policy
    #[arg(long, value_name = "ADDR", default_value_t = LOOPBACK)]
    pub host: IpAddr,
    /// Require the token in this file; it wins over POOLED_TOKEN, which wins over --token
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Require this token; `ps` shows it to others
    #[arg(long)]
    pub token: Option<String>,
    /// Require this file's keys in place of a token, and hold each to its plan
    #[arg(long, value_name = "FILE")]
    pub policy: Option<PathBuf>,
    /// Let pages of this origin call the API; repeatable
    #[arg(long, value_name = "ORIGIN")]
    pub allow_origin: Vec<String>,
    /// Requests that may wait here [default: 8, or all that a policy admits]
    #[arg(long, value_name = "N")]
    pub max_queue: Option<usize>,
}

impl ModelArgs {
    pub fn options(&self) -> ModelOptions {
        let model = self.model.clone().unwrap_or_default();
        let &Self { quant, device: DeviceArgs { executor, threads }, .. } = self;
        ModelOptions { executor, quant, threads, ..ModelOptions::new(model) }
    }
}

impl RoomArgs {
    pub fn options(&self) -> ModelOptions {
        let &Self { ctx, gb, speculate, .. } = self;
        let PoolArgs { devices, split, wire, .. } = self.pool;
        ModelOptions { ctx, gb, speculate, devices, split, wire, ..self.model.options() }
    }

    /// `origin` is the relay's.
    pub fn hosting(&self, secret: &HostSecret, origin: &str) -> Hosting {
        Hosting {
            secret: secret.clone(),
            origin: origin.into(),
            name: self.name.clone(),
            open_door: self.open_door,
            open_lending: self.pool.open_lending,
            takes_calls: self.links.direct,
            saved: None,
        }
    }
}

impl LinkArgs {
    pub fn options(&self) -> DirectOptions {
        DirectOptions { enabled: self.direct, stun: self.stun.clone() }
    }
}
