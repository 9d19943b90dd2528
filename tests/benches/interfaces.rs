//! Times SmolLM2-135M as users meet it: through the bridge and a guest's page, hosted natively and
//! in a tab. `EXECUTOR` and `SENTENCES` (of about 16 tokens, for each prompt) change what is run.

use std::env;
use std::time::Instant;

use pooled_tests::{Api, Browser, Home, Tab, question};
use serde_json::json;

const ANSWER_TOKENS: u32 = 64;
const END_OF_TURN: &str = "2";

#[tokio::main]
async fn main() {
    let executor = env::var("EXECUTOR").unwrap_or("auto".into());
    let sizes = env::var("SENTENCES").unwrap_or("1,30,250".into());
    let (home, browser) = (Home::with_smollm2(), Browser::with_webgpu().await);
    for run_in in ["native", "browser"] {
        let start = Instant::now();
        let options = ["--model", "smollm2-135m", "--executor", &executor, "--open-door"];
        let pooled = home.up(run_in, &options).await;
        let host = browser.open(pooled.url("host_url")).await;
        let api = pooled.api().when_reachable().await;
        println!("\n{run_in}: ready after {:.2} s", start.elapsed().as_secs_f64());
        println!("prompt tokens | first token, s | prefill tok/s | decode tok/s | asked again, s");
        for size in sizes.split(',') {
            through_the_bridge(&api, &prose(size.parse().expect("SENTENCES holds numbers"))).await;
        }
        through_a_page(browser.open(pooled.url("invite")).await).await;
        host.close().await;
    }
}

/// Texts of different sizes share no start, so none finds another in the cache.
fn prose(sentences: usize) -> String {
    let sentence = |n| format!("Lighthouse {n} stands on a rock above the grey northern sea. ");
    (1..=sentences).rev().map(sentence).collect::<String>() + "Tell a story about them."
}

async fn through_the_bridge(api: &Api, prompt: &str) {
    let timed = async |max_tokens| {
        let mut request = question(prompt, max_tokens);
        request["logit_bias"] = json!({END_OF_TURN: -100});
        let start = Instant::now();
        let usage = api.answer(&request).await["usage"].take();
        (start.elapsed().as_secs_f64(), usage)
    };
    let ((first, usage), (again, _)) = (timed(1).await, timed(1).await);
    let (whole, _) = timed(1 + ANSWER_TOKENS).await;
    let tokens = usage["prompt_tokens"].as_f64().unwrap();
    let cached = usage["prompt_tokens_details"]["cached_tokens"].as_f64().unwrap();
    let (prefill, decode) = ((tokens - cached) / first, f64::from(ANSWER_TOKENS) / (whole - again));
    println!("{tokens:>13} | {first:>14.3} | {prefill:>13.0} | {decode:>12.1} | {again:>14.3}");
}

async fn through_a_page(guest: Tab) {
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
    println!("a guest's first word: {:.0} ms", guest.evaluate::<f64>(first_word).await);
    guest.close().await;
}
