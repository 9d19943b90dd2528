//! The host's choices. Each is both a URL option of `/room` and a flag of `up` and `host`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::catalogue;
use crate::limits::MAX_LINKS;
use crate::pass::Wire;
use crate::problem::{Code, Problem};

const MAX_THREADS: u32 = 256;

/// What to run, and how.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ModelOptions {
    pub model: ModelName,
    /// As typed; the room rounds it and holds it to the model's maximum.
    pub ctx: Option<u32>,
    pub executor: ExecutorChoice,
    pub quant: Quant,
    /// The most memory to use, in 10⁹ bytes.
    pub gb: Option<f32>,
    /// For the CPU executor, which otherwise takes the machine's cores.
    pub threads: Option<u32>,
    pub speculate: Speculate,
    pub split: Split,
    pub wire: Wire,
    /// The first deal waits for so many, the host included.
    pub devices: u32,
}

/// How layers are dealt to several devices.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Split {
    /// For the shortest time a token. A device that does not help stays a spare.
    #[default]
    Speed,
    /// To every lender, in proportion to its pledge.
    Memory,
}

/// Whether tokens are guessed and checked several at a time. Answers are the same either way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Speculate {
    /// While it is faster.
    #[default]
    Auto,
    Off,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum ModelName {
    Catalogue(String),
    Hub {
        repo: String,
        file: Option<String>,
    },
    /// A GGUF file or a safetensors folder on the machine that runs `pooled`.
    Path(String),
    /// The name of a file or folder that the host has picked in its page.
    Picked(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExecutorChoice {
    /// The GPU, unless the adapter is absent or software.
    #[default]
    Auto,
    Gpu,
    Cpu,
}

/// What safetensors weights become at load. GGUF runs as stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Quant {
    #[default]
    Q8_0,
    Q4_0,
    None,
}

impl ModelOptions {
    pub fn new(model: ModelName) -> Self {
        let (ctx, executor, quant, gb, threads, speculate, split, wire) = Default::default();
        Self { model, ctx, executor, quant, gb, threads, speculate, split, wire, devices: 1 }
    }

    /// Takes one URL option. A key that is not ours is left alone.
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Problem> {
        match key {
            "model" => self.model = value.parse()?,
            "ctx" => self.ctx = Some(parse_ctx(value)?),
            "executor" => self.executor = value.parse()?,
            "quant" => self.quant = value.parse()?,
            "gb" => self.gb = Some(parse_gb(value)?),
            "threads" => self.threads = Some(parse_threads(value)?),
            "speculate" => self.speculate = value.parse()?,
            "split" => self.split = value.parse()?,
            "wire" => self.wire = value.parse()?,
            "devices" => self.devices = parse_devices(value)?,
            _ => {}
        }
        Ok(())
    }

    /// The URL options that [`Self::set`] reads back, defaults left out.
    pub fn pairs(&self) -> Vec<(&'static str, String)> {
        let pairs = [
            ("model", Some(self.model.to_string())),
            ("ctx", self.ctx.map(|ctx| ctx.to_string())),
            ("executor", unless_default(self.executor)),
            ("quant", unless_default(self.quant)),
            ("gb", self.gb.map(|gb| gb.to_string())),
            ("threads", self.threads.map(|threads| threads.to_string())),
            ("speculate", unless_default(self.speculate)),
            ("split", unless_default(self.split)),
            ("wire", unless_default(self.wire)),
            ("devices", (self.devices > 1).then(|| self.devices.to_string())),
        ];
        pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}

fn unless_default<T: Default + PartialEq + fmt::Display>(value: T) -> Option<String> {
    (value != T::default()).then(|| value.to_string())
}

pub fn parse_ctx(text: &str) -> Result<u32, Problem> {
    let tokens = text.trim().parse().ok().filter(|&tokens| tokens > 0);
    tokens.ok_or_else(|| bad_option("ctx", text, "a number of tokens, such as 8192"))
}

pub fn parse_gb(text: &str) -> Result<f32, Problem> {
    let gb = text.trim().parse().ok().filter(|gb: &f32| gb.is_finite() && *gb > 0.0);
    gb.ok_or_else(|| bad_option("gb", text, "a number of gigabytes, such as 4 or 0.5"))
}

pub fn parse_threads(text: &str) -> Result<u32, Problem> {
    let threads = text.trim().parse().ok().filter(|threads| (1..=MAX_THREADS).contains(threads));
    threads.ok_or_else(|| bad_option("threads", text, &format!("a number from 1 to {MAX_THREADS}")))
}

pub fn parse_devices(text: &str) -> Result<u32, Problem> {
    let most = MAX_LINKS as u32;
    let devices = text.trim().parse().ok().filter(|devices| (1..most).contains(devices));
    devices.ok_or_else(|| bad_option("devices", text, &format!("a number from 1 to {}", most - 1)))
}

/// `HOST:PORT`, also as the `stun:` URL that servers are listed by.
pub fn parse_stun(text: &str) -> Result<String, Problem> {
    let server = text.trim().trim_start_matches("stun:");
    let is_host =
        |host: &str| host.chars().all(|c| c.is_ascii_alphanumeric() || ".-[]:".contains(c));
    match server.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && is_host(host) && port.parse::<u16>().is_ok() => {
            Ok(server.into())
        }
        _ => Err(bad_option("stun", text, "a server's HOST:PORT")),
    }
}

pub fn bad_option(key: &str, value: &str, expected: &str) -> Problem {
    Problem::new(Code::BadOption, format!("`{key}` cannot be \"{value}\": use {expected}."))
}

impl ModelName {
    pub fn entry(&self) -> Option<&'static catalogue::Entry> {
        match self {
            Self::Catalogue(id) => catalogue::find(id),
            Self::Hub { .. } | Self::Path(_) | Self::Picked(_) => None,
        }
    }

    /// What members and API clients call the model. It reveals none of the host's folders.
    pub fn id(&self) -> String {
        let name = self.to_string();
        let is_telling = |part: &&str| !part.is_empty() && !part.ends_with(".safetensors");
        let parts: Vec<_> = name.split(['/', '\\']).filter(is_telling).collect();
        match parts[..] {
            // The hub's cache names a folder `models--OWNER--REPO/snapshots/COMMIT`.
            [.., repo, "snapshots", _] => repo.rsplit("--").next().unwrap_or(repo),
            [.., last] => last.strip_suffix(".gguf").map_or(last, without_part_number),
            [] => &name,
        }
        .to_owned()
    }
}

/// The files of a split model end as `-00001-of-00003` does.
fn without_part_number(name: &str) -> &str {
    match name.rsplitn(4, '-').collect::<Vec<_>>()[..] {
        [parts, "of", part, whole] if parts.len() == 5 && part.len() == 5 => whole,
        _ => name,
    }
}

impl Default for ModelName {
    fn default() -> Self {
        Self::Catalogue(catalogue::DEFAULT_MODEL.into())
    }
}

impl FromStr for ModelName {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let text = text.trim();
        if let Some(entry) = catalogue::find(text) {
            return Ok(Self::Catalogue(entry.id.into()));
        }
        let bad = || bad_option("model", text, "a catalogue id, hf:OWNER/REPO[/FILE] or a path");
        let Some(address) = text.strip_prefix("hf:") else {
            return if text.is_empty() { Err(bad()) } else { Ok(Self::Path(text.into())) };
        };
        let parts: Vec<_> = address.trim_end_matches('/').split('/').collect();
        if parts.len() < 2 || !parts.iter().all(|part| is_plain_segment(part)) {
            return Err(bad());
        }
        let file = (parts.len() > 2).then(|| parts[2..].join("/"));
        Ok(Self::Hub { repo: parts[..2].join("/"), file })
    }
}

/// Whether `part` means only itself in a URL's path and in a folder.
pub fn is_plain_segment(part: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
    part.chars().all(plain) && part.chars().any(|c| c != '.')
}

impl fmt::Display for ModelName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Catalogue(name) | Self::Path(name) | Self::Picked(name) => f.write_str(name),
            Self::Hub { repo, file: None } => write!(f, "hf:{repo}"),
            Self::Hub { repo, file: Some(file) } => write!(f, "hf:{repo}/{file}"),
        }
    }
}

/// Gives a plain enum its words, for reading and for writing.
macro_rules! words {
    ($kind:ty, $key:literal, $($variant:ident = $word:literal),+) => {
        impl FromStr for $kind {
            type Err = Problem;

            fn from_str(text: &str) -> Result<Self, Problem> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(bad_option($key, text, &[$($word),+].join(" or "))),
                }
            }
        }

        impl fmt::Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(match self { $(Self::$variant => $word),+ })
            }
        }
    };
}

words!(ExecutorChoice, "executor", Auto = "auto", Gpu = "gpu", Cpu = "cpu");
words!(Speculate, "speculate", Auto = "auto", Off = "off");
words!(Split, "split", Speed = "speed", Memory = "memory");
words!(Wire, "wire", F16 = "f16", F32 = "f32");
words!(Quant, "quant", Q8_0 = "q8_0", Q4_0 = "q4_0", None = "none");
