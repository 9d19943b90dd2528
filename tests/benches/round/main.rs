//! Holds Pooled to its targets, beside other engines where they are installed. The arguments name
//! the parts to run, and `full` adds the slow cases. See `docs/performance.md`.

mod admission;
mod contests;
mod interfaces;
mod page;
mod peers;
mod pooling;
mod relays;
mod score;
mod speculation;
mod upstream;

use std::env;
use std::process::ExitCode;
use std::time::Instant;

use pooled_engine::bench::sheet::percent;
use pooled_tests::{Browser, Home};
use serde_json::Value;

use self::contests::Place;
use self::peers::Peers;
use self::score::{Goal, Row, Score};

const PARTS: [&str; 19] = [
    "native",
    "tab",
    "vulkan",
    "webgpu",
    "speculation",
    "interfaces",
    "admission",
    "ready",
    "sizes",
    "long-chat",
    "hidden-tab",
    "hops",
    "slow-ring",
    "pipelining",
    "pauses",
    "idle-rooms",
    "failover",
    "upstream",
    "gpu",
];

/// What a tab fetches when it starts its Worker.
const RUNTIME: [&str; 3] = ["worker.js", "pooled_room_wasm.js", "pooled_room_wasm_bg.wasm"];

pub struct Round {
    home: Home,
    peers: Option<Peers>,
    is_full: bool,
    score: Score,
}

#[tokio::main]
async fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let mut parts: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").collect();
    let is_full = parts.extract_if(.., |word| word == "full").count() > 0;
    if let Some(unknown) = parts.iter().find(|part| !PARTS.contains(&part.as_str())) {
        eprintln!("There is no part `{unknown}`: name `full`, or any of {}.", PARTS.join(", "));
        return ExitCode::from(2);
    }
    let home = Home::with_smollm2();
    let mut round = Round { home, peers: Peers::find(), is_full, score: Score::default() };
    for part in PARTS.into_iter().filter(|part| parts.is_empty() || parts.iter().any(|p| p == part))
    {
        let start = Instant::now();
        match part {
            "native" => round.contests(Place::Native).await,
            "tab" => round.contests(Place::Tab).await,
            "vulkan" => round.contests(Place::Vulkan).await,
            "webgpu" => round.contests(Place::WebGpu).await,
            "speculation" => round.speculation().await,
            "interfaces" => round.interfaces().await,
            "admission" => round.admission().await,
            "ready" => round.ready().await,
            "sizes" => round.sizes().await,
            "long-chat" => round.long_chat().await,
            "hidden-tab" => round.hidden_tab().await,
            "hops" => round.hops().await,
            "slow-ring" => round.slow_ring().await,
            "pipelining" => round.pipelining().await,
            "pauses" => round.pauses().await,
            "idle-rooms" => round.idle_rooms().await,
            "failover" => round.failover().await,
            "upstream" => round.upstream().await,
            _ => round.real_gpu().await,
        }
        eprintln!("`{part}` took {:.0} s", start.elapsed().as_secs_f64());
    }
    println!("\n{}", round.score.markdown());
    if round.peers.is_none() {
        println!("No other engine was run: set PEERS to the folder of their scripts.");
    }
    ExitCode::SUCCESS
}

impl Round {
    /// What a browser fetches: for a guest's page, and beyond that to host.
    async fn sizes(&mut self) {
        const FETCHED: &str =
            "performance.getEntries().reduce((sum, e) => sum + (e.encodedBodySize ?? 0), 0)";
        let (pooled, browser) =
            (self.home.up("browser", &[]).await, Browser::without_webgpu().await);
        let guest = browser.open(pooled.url("invite")).await;
        guest.read("#name").await;
        let page: f64 = guest.evaluate(FETCHED).await;
        let fetch = "(name) => fetch(`/assets/${name}`).then((reply) => reply.blob())";
        let all = format!("Promise.all({RUNTIME:?}.map({fetch})).then(() => {FETCHED})");
        let runtime = guest.evaluate::<f64>(&all).await - page;
        for (what, bytes, limit) in [("Guest page", page, 400.0), ("Host runtime", runtime, 2500.0)]
        {
            let row = Row::new("Download", format!("{what}, gzipped KB"), bytes / 1e3);
            self.score.add(row.against("the limit", Some(limit), Goal::Under(1.0)));
        }
    }

    /// The binary judges these itself, since a machine with a GPU may have nothing else.
    async fn real_gpu(&mut self) {
        let exit = self.home.run_however_long(&["bench", "--targets", "--json"]).await;
        if exit.code != Some(0) {
            return eprintln!("The targets of a real GPU are not measured. {}", exit.stderr);
        }
        let outcome: Value = serde_json::from_str(exit.result()).unwrap();
        for row in outcome["targets"].as_array().unwrap() {
            let text = |key: &str| row[key].as_str().unwrap().to_owned();
            let share = |key: &str| row[key].as_f64().map(percent).unwrap_or_default();
            let measure = format!("{}: {}", text("model"), text("measure"));
            let wall =
                row["by_wall"].as_f64().map(|wall| format!("{} by wall time", percent(wall)));
            let (ours, goal) = (share("by_device"), format!("≥ {}", share("target")));
            let (beside, ratio) = (wall.unwrap_or_default(), String::new());
            self.score.add([
                "Real GPU".into(),
                measure,
                ours,
                beside,
                ratio,
                goal,
                text("verdict"),
            ]);
        }
    }
}
