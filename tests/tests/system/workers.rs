//! The CPU executor in a tab: its Workers, and the kernels of both its modules.

use pooled_engine::WeightType;
use pooled_engine::fixtures::{self, Arch, Gguf};
use pooled_tests::models::letters;
use pooled_tests::{Api, Browser, Home, Pooled, Tab, eventually};
use serde_json::{Value, json};

async fn up(home: &Home, run_in: &str, model: &str, threads: &str) -> Pooled {
    let options = ["--executor", "cpu", "--ctx", "2048", "--threads", threads];
    home.up(run_in, &[&["--model", model], &options[..]].concat()).await
}

async fn host(browser: &Browser, pooled: &Pooled) -> (Tab, Api) {
    let tab = browser.open(pooled.url("host_url")).await.when_ready().await;
    (tab, pooled.api().when_reachable().await)
}

/// Each token's log-probability, and the likeliest tokens'. The tokens are fixed, so that rounding
/// cannot part two answers.
async fn logprobs(api: &Api, prompt: &str) -> Value {
    let mut request = letters(prompt, 4);
    (request["logprobs"], request["top_logprobs"]) = (json!(true), json!(3));
    let mut answer = api.answer(&request).await;
    let logprobs = answer["choices"][0]["logprobs"]["content"].take();
    assert_eq!(logprobs.as_array().map(Vec::len), Some(4), "{answer}");
    logprobs
}

#[tokio::test]
async fn one_worker_and_three_give_the_same_bits() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    for (arch, repeats) in [(Arch::Qwen3, 220), (Arch::Qwen35Moe, 50)] {
        let model = home.write("tiny.gguf", fixtures::gguf(arch, WeightType::Q8_0, 1));
        let long = "words ".repeat(repeats);
        let mut answers = Vec::new();
        for threads in [1, 3] {
            let pooled = up(&home, "browser", &model, &threads.to_string()).await;
            let (tab, api) = host(&browser, &pooled).await;
            // The last comes back from slots and, in the hybrid, from a checkpoint.
            for prompt in [&long, "Hello", &long] {
                answers.push(logprobs(&api, prompt).await);
            }
            assert_eq!(browser.workers().await, 1 + threads, "the room's, and one for each thread");
            tab.close().await;
            let ended = async || (browser.workers().await == 0).then_some(());
            eventually("the Workers to end", ended).await;
        }
        assert_eq!(answers[..3], answers[3..], "{arch:?}");
        assert_eq!(answers[0], answers[2]);
        assert_ne!(answers[0], answers[1]);
    }
}

/// A hybrid whose matrices take every type in turn.
fn of_every_type() -> Vec<u8> {
    let files = WeightType::ALL.map(|weight_type| Gguf::new(Arch::Qwen35, weight_type, 1));
    let mut mixed = Gguf::new(Arch::Qwen35, WeightType::Q8_0, 1);
    let quantized = WeightType::Q8_0.ggml_id();
    let matrices = mixed.tensors.iter_mut().enumerate().filter(|(_, it)| it.ggml_id == quantized);
    for ((index, tensor), file) in matrices.zip(files.iter().cycle()) {
        *tensor = file.tensors[index].clone();
    }
    let has = |kind: &WeightType| mixed.tensors.iter().any(|it| it.ggml_id == kind.ggml_id());
    assert!(WeightType::ALL.iter().all(has));
    mixed.to_bytes()
}

#[tokio::test]
async fn each_set_of_kernels_agrees_with_the_native_executor() {
    /// Where a sum differs in its last bit, an activation may round to the next byte.
    const TOLERANCE: f64 = 0.15;
    let home = Home::offline();
    let model = home.write("mixed.gguf", of_every_type());
    let figures = async |api: Api| {
        let mut figures = Vec::new();
        // Their lengths leave every size of tile.
        for prompt in ["", "a", "to", "the", &"long ".repeat(60)] {
            for token in logprobs(&api, &format!("{prompt}?")).await.as_array().unwrap() {
                figures.extend(
                    [token, &token["top_logprobs"][0]].map(|it| it["logprob"].as_f64().unwrap()),
                );
            }
        }
        figures
    };
    let native = up(&home, "native", &model, "2").await;
    let expected = figures(native.api().when_reachable().await).await;

    let browsers = [
        ("relaxed SIMD", Browser::without_webgpu().await),
        ("relaxed SIMD that saturates", Browser::without_vnni().await),
        ("plain SIMD", Browser::without_relaxed_simd().await),
    ];
    let mut seen = Vec::new();
    for (kernels, browser) in browsers {
        let pooled = up(&home, "browser", &model, "1").await;
        let (_tab, api) = host(&browser, &pooled).await;
        let got = figures(api).await;
        let errors = got.iter().zip(&expected).map(|(got, expected)| (got - expected).abs());
        let error = errors.max_by(f64::total_cmp).unwrap();
        assert!(error < TOLERANCE, "{kernels} is off by {error}");
        seen.push(got);
    }
    assert_eq!(seen[0], seen[1], "integer sums are exact either way");
    assert_ne!(seen[0], seen[2], "only relaxed SIMD fuses its multiply-adds");
}
