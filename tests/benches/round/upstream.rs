//! What a room adds to calling `llama-server` directly.

use std::env;
use std::time::Instant;

use futures::future::join_all;
use pooled_engine::bench::sheet::{markdown, rounded, table};
use pooled_tests::{Api, LlamaServer, question};
use serde_json::json;

use crate::Round;

const ANSWER_TOKENS: u32 = 32;
const END_OF_TURN: &str = "2";
const REPEATS: usize = 9;

impl Round {
    pub async fn upstream(&mut self) {
        if env::var_os("POOLED_TEST_GGUF").is_none() {
            return eprintln!("The upstream is not measured: `./dev upstream bench` does that.");
        }
        // One thread, so that the room has a core.
        let server = LlamaServer::start(&["--threads", "1", "--parallel", "4"]).await;
        let args = ["--upstream", &server.api.origin, "--parallel", "4"];
        let pooled = self.home.up("auto", &args).await;
        let ways = [
            ("Directly", server.api.clone()),
            ("Through the room", pooled.api().when_reachable().await),
        ];
        let mut rows = Vec::new();
        for at_once in [1, 4] {
            let mut samples = [Vec::new(), Vec::new()];
            // By turns, so that both meet the same machine.
            for repeat in 0..2 * REPEATS {
                samples[repeat % 2].push(volley(&ways[repeat % 2].1, at_once, repeat).await);
            }
            for ((way, _), samples) in ways.iter().zip(samples) {
                let [first, rate] =
                    [0, 1].map(|figure| median(samples.iter().map(|it| it[figure])));
                rows.push(vec![at_once.to_string(), (*way).into(), rounded(first), rounded(rate)]);
            }
        }
        let columns = ["At once", "Asked", "First token, ms", "All together, tok/s"];
        println!("\n{}", markdown(&[table("llama-server", &columns, rows)]));
    }
}

/// The mean milliseconds to a first token, and the tokens a second of all requests together.
async fn volley(api: &Api, at_once: usize, repeat: usize) -> [f64; 2] {
    let start = Instant::now();
    let firsts = join_all((0..at_once).map(async |lane| {
        // A new prompt, so that no count is remembered.
        let prompt = format!("Tell story {}{lane}{at_once}.", 10 + repeat);
        let mut request = question(&prompt, ANSWER_TOKENS);
        request["logit_bias"] = json!({END_OF_TURN: -100});
        let stream = api.stream(&request).await.past(1).await;
        let first = start.elapsed().as_secs_f64();
        stream.finish().await;
        first
    }));
    let first = firsts.await.iter().sum::<f64>() / at_once as f64;
    [1e3 * first, f64::from(ANSWER_TOKENS) * at_once as f64 / start.elapsed().as_secs_f64()]
}

fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
