//! What bridge, relay and room together cost, over loopback, with a model that costs nothing.
//! `MODEL` names a file whose tokenizer and template are used, with a context of 262,144.

use std::time::{Duration, Instant};

use pooled_tests::{Api, Home};
use serde_json::{Value, json};

const ROUTES: [&str; 3] = ["chat/completions", "responses", "messages"];
const TOKENS: u32 = 50_000;

#[tokio::main]
async fn main() {
    let model = std::env::var("MODEL").expect("MODEL names a model file");
    let home = Home::scripted(None);
    let pooled =
        home.up("native", &["--model", &model, "--ctx", "262144", "--executor", "cpu"]).await;
    let api = pooled.api().when_reachable().await;
    let source = include_str!("../../Cargo.lock").repeat(2);
    println!("route            | first token, ms: small | 400 KB | tokens a second");
    for route in ROUTES {
        let small = median(201, async |_| stream(&api, route, "Say hello.", 1).await.0).await;
        // Each is new to the cache.
        let text = |round| format!("{round}{}", &source[..150_000]) + &prose(250_000);
        let large = median(11, async |round| stream(&api, route, &text(round), 1).await.0).await;
        let whole = median(5, async |_| stream(&api, route, "Go on.", TOKENS).await.1).await;
        let [small, large] = [small, large].map(|time| time.as_secs_f64() * 1e3);
        let rate = f64::from(TOKENS) / whole.as_secs_f64();
        println!("{route:<16} | {small:>22.2} | {large:>6.1} | {rate:>15.0}");
    }
}

fn prose(bytes: usize) -> String {
    let text = include_str!("../../docs/architecture.md");
    text.chars().filter(char::is_ascii).cycle().take(bytes).collect()
}

async fn median(rounds: usize, time: impl AsyncFn(usize) -> Duration) -> Duration {
    let mut times = Vec::new();
    for round in 0..rounds {
        times.push(time(round).await);
    }
    times.sort();
    times[rounds / 2]
}

/// The times to the first token and to the end.
async fn stream(api: &Api, route: &str, text: &str, tokens: u32) -> (Duration, Duration) {
    let body: Value = match route {
        "responses" => json!({"input": text, "max_output_tokens": tokens, "stream": true}),
        _ => {
            json!({"messages": [{"role": "user", "content": text}], "max_tokens": tokens, "stream": true})
        }
    };
    let start = Instant::now();
    let mut response = api.post_to(route, &body).await.error_for_status().unwrap();
    let mut first = None;
    while let Some(chunk) = response.chunk().await.unwrap() {
        if first.is_none() && String::from_utf8_lossy(&chunk).contains(r#":"a""#) {
            first = Some(start.elapsed());
        }
    }
    (first.expect("a token has come"), start.elapsed())
}
