//! Prefill and decode beside the peers: the same file, threads and tokens, in turns.

use std::path::{Path, PathBuf};

use pooled_engine::bench::Gpu;
use pooled_tests::Browser;
use serde_json::Value;

use crate::Round;
use crate::peers::Peers;
use crate::score::{Goal, Row};

/// transformers.js runs its own graph, which has this file's weights.
const ONNX: (&str, &str) = ("SmolLM2-135M-Instruct-Q4_0", "SmolLM2-135M-Instruct-onnx");

/// Peers decode right after their prompt, so a prompt's length is also decode's depth.
const SHORT: Tokens = Tokens { prompt: 128, decode: 32 };
const LONG: Tokens = Tokens { prompt: 4096, decode: 32 };
const SOFTWARE_SHORT: Tokens = Tokens { prompt: 64, decode: 8 };
const SOFTWARE_LONG: Tokens = Tokens { prompt: 256, decode: 8 };

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Native,
    Tab,
    Vulkan,
    WebGpu,
}

#[derive(Clone, Copy)]
struct Tokens {
    prompt: u32,
    decode: u32,
}

#[derive(Clone)]
pub struct Model {
    name: String,
    /// Our command's words for it.
    pub args: Vec<String>,
    pub file: Option<PathBuf>,
}

struct Contest {
    place: Place,
    model: Model,
    tokens: Tokens,
    threads: u32,
    /// Each engine's best counts.
    turns: usize,
}

/// Of prefill and of decode, in tokens a second.
type Rates = [f64; 2];

impl Model {
    /// The peers' files, or without them what needs no more downloads. SmolLM2-135M comes first.
    pub fn all(peers: Option<&Peers>) -> Vec<Self> {
        let of_file = |file: PathBuf| Self {
            name: file.file_stem().unwrap().to_string_lossy().into(),
            args: vec!["--model".into(), file.display().to_string()],
            file: Some(file),
        };
        let own = |name: &str, model: &str, quant: &str| Self {
            name: name.into(),
            args: ["--model", model, "--quant", quant].map(String::from).into(),
            file: None,
        };
        let mut all: Vec<_> = match peers {
            Some(peers) => peers.models().into_iter().map(of_file).collect(),
            None => vec![
                own("SmolLM2-135M-Q4_0", "smollm2-135m", "q4_0"),
                own("SmolLM2-135M-Q8_0", "smollm2-135m", "q8_0"),
                own("Shapes of SmolLM2-360M", "synthetic:smollm2-360m", "q8_0"),
                own("Shapes of Qwen3-1.7B", "synthetic:qwen3-1.7b", "q8_0"),
            ],
        };
        all.sort_by_key(|model| !model.is_small());
        all
    }

    fn is_small(&self) -> bool {
        self.name.starts_with("SmolLM2-135M")
    }

    pub fn is_small_q8(&self) -> bool {
        self.is_small() && self.name.ends_with("Q8_0")
    }
}

impl Place {
    fn title(self) -> &'static str {
        match self {
            Self::Native => "Native, CPU",
            Self::Tab => "Tab, CPU",
            Self::Vulkan => "Native, GPU",
            Self::WebGpu => "Tab, WebGPU",
        }
    }

    fn executor(self) -> &'static str {
        if matches!(self, Self::Native | Self::Tab) { "cpu" } else { "gpu" }
    }

    /// Each with the least ratios of prefill and decode.
    fn peers(self) -> &'static [(&'static str, [Option<f64>; 2])] {
        match self {
            Self::Native => &[("llama-cpp", [Some(0.7), Some(1.0)])],
            Self::Tab => &[("wllama-cpu", [Some(2.0); 2]), ("transformers-cpu", [Some(1.0), None])],
            Self::Vulkan => &[("llama-cpp-vulkan", [Some(1.0), Some(2.0)])],
            Self::WebGpu => {
                &[("wllama-webgpu", [Some(2.0); 2]), ("transformers-webgpu", [Some(2.0); 2])]
            }
        }
    }
}

pub fn cores() -> u32 {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32)
}

impl Round {
    pub async fn contests(&mut self, place: Place) {
        let is_software = match place.executor() {
            "cpu" => false,
            _ => match Gpu::open().await {
                Ok(gpu) => gpu.is_software(),
                Err(problem) => return eprintln!("{} is not measured. {problem}", place.title()),
            },
        };
        for model in Model::all(self.peers.as_ref()) {
            for contest in self.choose(place, &model, is_software) {
                self.hold(&contest).await;
            }
        }
    }

    /// A default round leaves out what takes the peers minutes.
    fn choose(&self, place: Place, model: &Model, is_software: bool) -> Vec<Contest> {
        let (is_full, is_small, is_q8) = (self.is_full, model.is_small(), model.is_small_q8());
        let in_tab = is_small || (is_full && model.name.contains("SmolLM2"));
        // Whether to run the short prompt, the same on one thread, and the long prompt.
        let wanted = match place {
            Place::Vulkan if is_software => [is_q8, false, is_q8],
            // Only transformers.js runs on SwiftShader, and only in four bits.
            Place::WebGpu if is_software => {
                [is_small && !is_q8, false, is_small && !is_q8 && is_full]
            }
            Place::Native => [true, is_full, is_q8 || is_full],
            Place::Tab => [in_tab, in_tab, is_small && is_full],
            Place::Vulkan => [true, false, true],
            Place::WebGpu => [in_tab, false, in_tab],
        };
        let [short, long] =
            if is_software { [SOFTWARE_SHORT, SOFTWARE_LONG] } else { [SHORT, LONG] };
        let turns = if is_full || (place == Place::Native && is_small) { 2 } else { 1 };
        let cases = [(short, cores(), turns), (short, 1, turns), (long, cores(), 1)];
        let contest = |((tokens, threads, turns), is_wanted): (_, bool)| {
            is_wanted.then(|| Contest { place, model: model.clone(), tokens, threads, turns })
        };
        cases.into_iter().zip(wanted).filter_map(contest).collect()
    }

    async fn hold(&mut self, contest: &Contest) {
        let Contest { place, model, tokens: Tokens { prompt, .. }, threads, turns } = contest;
        let best = |a: Rates, b: Rates| [a[0].max(b[0]), a[1].max(b[1])];
        let (mut ours, mut theirs) = ([0.0; 2], vec![None; place.peers().len()]);
        for _ in 0..*turns {
            ours = best(ours, self.ours(contest).await);
            for ((peer, _), so_far) in place.peers().iter().zip(&mut theirs) {
                *so_far = self.theirs(peer, contest).await.into_iter().chain(*so_far).reduce(best);
            }
        }
        let threads = match (place.executor(), threads) {
            ("gpu", _) => String::new(),
            (_, 1) => ", 1 thread".into(),
            _ => format!(", {threads} threads"),
        };
        let name = model.name.replace("-Instruct", "");
        let none_ran = theirs.iter().all(Option::is_none);
        let measures = [format!("prefill of {prompt}"), format!("decode at depth {prompt}")];
        for (index, ((peer, goals), theirs)) in place.peers().iter().zip(theirs).enumerate() {
            for (phase, measure) in measures.iter().enumerate() {
                if let Some(goal) =
                    goals[phase].filter(|_| theirs.is_some() || (none_ran && index == 0))
                {
                    let row =
                        Row::new(place.title(), format!("{name}{threads}: {measure}"), ours[phase]);
                    let theirs = theirs.map(|rates| rates[phase]);
                    self.score.add(row.against(peer, theirs, Goal::AtLeast(goal)));
                }
            }
        }
    }

    async fn ours(&self, contest: &Contest) -> Rates {
        let Contest { place, model, tokens: Tokens { prompt, decode }, threads, .. } = contest;
        let [prompt, decode, threads] = [prompt, decode, threads].map(u32::to_string);
        let mut args: Vec<_> = model.args.iter().map(String::as_str).collect();
        args.extend(["--executor", place.executor(), "--threads", &threads]);
        if matches!(place, Place::Native | Place::Vulkan) {
            let command = ["bench", "--json", "--prompt", &prompt, "--decode", &decode];
            let exit = self.home.run_however_long(&[&command, &args[..]].concat()).await;
            return rates(&serde_json::from_str(exit.result()).unwrap());
        }
        let (pooled, browser) =
            (self.home.up("browser", &args).await, Browser::with_webgpu().await);
        let page = format!("/bench?run=1&prompt={prompt}&decode={decode}&");
        let tab = browser.open(&pooled.url("host_url").replacen("/room?", &page, 1)).await;
        tab.read("#bench-report").await;
        let rows = tab.all("#bench-report tr").await;
        ["Prefill", "Decode"].map(|label| {
            let rate = |row: &String| row.strip_prefix(label)?.strip_suffix(" tok/s")?.parse().ok();
            rows.iter().find_map(rate).expect("the report has both rates")
        })
    }

    async fn theirs(&self, peer: &str, contest: &Contest) -> Option<Rates> {
        let Contest { model, tokens: Tokens { prompt, decode }, threads, .. } = contest;
        let (peers, file) = self.peers.as_ref().zip(model.file.as_ref())?;
        let onnx = peers.model(ONNX.1);
        let file: &Path = match peer.starts_with("transformers") {
            true => (model.name == ONNX.0).then_some(&onnx)?,
            false => file,
        };
        let options = [("prompt", *prompt), ("decode", *decode), ("threads", *threads)];
        peers.run(peer, file, &options).await.as_ref().map(rates)
    }
}

fn rates(figures: &Value) -> Rates {
    ["prefill_tok_s", "decode_tok_s"].map(|name| figures[name].as_f64().expect("a rate"))
}
