//! Times SmolLM2-135M as users meet it: through the bridge and a guest's page, hosted natively and
//! in a tab. `EXECUTOR` and `SENTENCES` (of about 15 tokens, for each prompt) change what is run.

use std::env;
use std::time::Instant;

use pooled_engine::bench::sheet::{markdown, rounded, table};
use pooled_tests::{Api, Browser, Home, Pooled, Tab, question};
use serde_json::{Value, json};

use crate::Round;
use crate::contests::{Model, cores};
use crate::score::{Goal, Row};

pub const HOSTS: [(&str, &str); 2] = [("native", "Bridge, native"), ("browser", "Bridge, tab")];

const ANSWER_TOKENS: u32 = 64;
const END_OF_TURN: &str = "2";
/// From here on, a second turn has a target.
const LONG_PROMPT: f64 = 3900.0;

/// A room with SmolLM2-135M loaded, and the host's page.
pub struct Host {
    pub api: Api,
    pooled: Pooled,
    browser: Browser,
    _page: Tab,
    /// Seconds from the command.
    ready: f64,
}

impl Host {
    pub async fn start(home: &Home, run_in: &str, more: &[&str]) -> Self {
        let executor = env::var("EXECUTOR").unwrap_or("auto".into());
        let options = ["--model", "smollm2-135m", "--executor", &executor, "--open-door"];
        let (browser, start) = (Browser::with_webgpu().await, Instant::now());
        let pooled = home.up(run_in, &[&options, more].concat()).await;
        let _page = browser.open(pooled.url("host_url")).await;
        let api = pooled.api().when_reachable().await;
        Self { api, pooled, browser, _page, ready: start.elapsed().as_secs_f64() }
    }

    /// Seconds, and the answer.
    async fn timed(&self, mut request: Value) -> (f64, Value) {
        request["logit_bias"] = json!({END_OF_TURN: -100});
        let start = Instant::now();
        let answer = self.api.answer(&request).await;
        (start.elapsed().as_secs_f64(), answer)
    }
}

impl Round {
    pub async fn interfaces(&mut self) {
        let sizes = env::var("SENTENCES").unwrap_or("1,30,272".into());
        let (mut prompts, mut waits) = (Vec::new(), Vec::new());
        for (run_in, place) in HOSTS {
            // These answers repeat themselves, and the table is of plain decoding.
            let host = Host::start(&self.home, run_in, &["--speculate", "off"]).await;
            for size in sizes.split(',') {
                let prompt = prose(size.trim().parse().expect("SENTENCES holds numbers"));
                prompts.push(self.through_the_bridge(&host, place, &prompt).await);
            }
            let guest = host.browser.open(host.pooled.url("invite")).await;
            waits.push(vec![place.into(), rounded(host.ready), rounded(first_word(guest).await)]);
        }
        let rates = ["Prefill, tok/s", "Decode, tok/s", "Asked again, ms", "Second turn, ms"];
        let columns = [&["Host", "Prompt tokens", "First token, ms"], &rates[..]].concat();
        let waited = ["Host", "From the command to ready, s", "A guest's first word, ms"];
        let tables =
            [table("Through the bridge", &columns, prompts), table("Waits", &waited, waits)];
        println!("\n{}", markdown(&tables));
    }

    async fn through_the_bridge(
        &mut self,
        host: &Host,
        place: &'static str,
        prompt: &str,
    ) -> Vec<String> {
        let (first, answer) = host.timed(question(prompt, 1)).await;
        let (again, _) = host.timed(question(prompt, 1)).await;
        let (whole, reply) = host.timed(question(prompt, 1 + ANSWER_TOKENS)).await;
        let mut next = question(prompt, 1);
        let turns = [
            reply["choices"][0]["message"].clone(),
            json!({"role": "user", "content": "What happened next?"}),
        ];
        next["messages"].as_array_mut().unwrap().extend(turns);
        let (second, _) = host.timed(next).await;

        let tokens = answer["usage"]["prompt_tokens"].as_f64().unwrap();
        let cached = answer["usage"]["prompt_tokens_details"]["cached_tokens"].as_f64().unwrap();
        if tokens >= LONG_PROMPT {
            let row = Row::new(
                place,
                format!("Second turn after {tokens} tokens: first token, ms"),
                1e3 * second,
            );
            self.score.add(row.against("the first turn", Some(1e3 * first), Goal::Under(0.05)));
        }
        let (prefill, decode) =
            ((tokens - cached) / first, f64::from(ANSWER_TOKENS) / (whole - again));
        let figures = [1e3 * first, prefill, decode, 1e3 * again, 1e3 * second].map(rounded);
        [place.into(), tokens.to_string()].into_iter().chain(figures).collect()
    }

    /// Both read the file over loopback, in a new browser. Only our time includes opening the page.
    pub async fn ready(&mut self) {
        let model = Model::all(self.peers.as_ref()).into_iter().find(Model::is_small_q8);
        let model = model.expect("the peers have SmolLM2-135M in Q8_0");
        let mut args: Vec<_> = model.args.iter().map(String::as_str).collect();
        args.extend(["--executor", "cpu"]);
        let (mut ours, mut theirs) = (f64::MAX, Vec::new());
        for _ in 0..3 {
            let (pooled, browser) =
                (self.home.up("browser", &args).await, Browser::with_webgpu().await);
            browser.open("about:blank").await;
            let start = Instant::now();
            browser.open(pooled.url("host_url")).await.when_ready().await;
            ours = ours.min(start.elapsed().as_secs_f64());
            drop((pooled, browser));
            if let Some((peers, file)) = self.peers.as_ref().zip(model.file.as_ref()) {
                let options = [("prompt", 1), ("decode", 1), ("threads", cores())];
                let line = peers.run("wllama-cpu", file, &options).await;
                theirs.extend(line.and_then(|line| line["load_s"].as_f64()));
            }
        }
        let row = Row::new("Tab, CPU", "SmolLM2-135M-Q8_0: page open to ready, s".into(), ours);
        self.score.add(row.against(
            "wllama-cpu",
            theirs.into_iter().reduce(f64::min),
            Goal::Under(1.0),
        ));
    }
}

/// Texts of different sizes share no start, so none finds another in the cache.
fn prose(sentences: usize) -> String {
    let sentence = |n| format!("Lighthouse {n} stands on a rock above the grey northern sea. ");
    (1..=sentences).rev().map(sentence).collect::<String>() + "Tell a story about them."
}

/// Milliseconds from a guest's Send.
async fn first_word(guest: Tab) -> f64 {
    guest.fill("#name", "Guest").await;
    guest.click("#join").await;
    let guest = guest.when_ready().await;
    guest.fill("#question", "What is the capital of France?").await;
    let first_word = "new Promise((done) => {
        const start = performance.now();
        const look = () => document.querySelector('.answer')?.textContent && done(performance.now() - start);
        new MutationObserver(look).observe(document.body, { subtree: true, childList: true, characterData: true });
        document.querySelector('#send').click();
    })";
    guest.evaluate(first_word).await
}
