//! `pooled bench` and `/bench`.

use pooled_tests::models::tiny;
use pooled_tests::{Browser, Home, assert_mentions};
use serde_json::Value;

async fn bench(home: &Home, model: &str, executor: &str) -> Value {
    let sizes = ["--prompt", "8", "--decode", "3", "--depth", "4", "--json"];
    let exit = home
        .run(&[&["bench", "--model", model, "--executor", executor], &sizes[..]].concat())
        .await;
    serde_json::from_str(exit.result()).unwrap()
}

#[tokio::test]
async fn a_decode_step_on_the_gpu_stays_within_its_budget() {
    const LAYERS: f64 = 3.0;
    let home = Home::offline();
    let figures = bench(&home, &home.write("tiny.gguf", tiny()), "gpu").await;
    let figure = |name: &str| figures[name].as_f64().unwrap_or_else(|| panic!("no {name}"));
    assert_eq!(figure("submits_per_token"), 1.0);
    assert!((LAYERS..=7.0 * LAYERS + 6.0).contains(&figure("dispatches_per_token")), "{figures}");
    assert!((4.0..=2048.0).contains(&figure("readback_bytes_per_token")), "{figures}");
    assert_eq!(figure("new_buffers_per_token") + figure("new_bind_groups_per_token"), 0.0);
    assert!(figure("bandwidth_fraction").is_normal() && figure("fma_fraction").is_normal());
    assert_mentions(&figures["decode_profile"]["kernels"].to_string(), &["head", "moved_bytes"]);
}

#[tokio::test]
async fn a_dry_run_counts_bytes_and_times_nothing() {
    let exit = Home::offline().run(&["bench", "--dry-run", "--model", "smollm2-135m"]).await;
    exit.result();
    assert_mentions(&exit.stdout, &["Prefill of 128 tokens", "gate and up 1536×576", "Least, MB"]);
    assert!(!exit.stdout.contains("Time"), "{}", exit.stdout);
}

#[tokio::test]
async fn a_model_without_targets_is_refused() {
    let exit = Home::offline().run(&["bench", "--targets", "--model", "smollm2-135m"]).await;
    assert_mentions(exit.error(2), &["smollm2-135m", "qwen3.8-27b"]);
}

#[tokio::test]
async fn a_synthetic_model_needs_no_download() {
    let figures = bench(&Home::offline(), "synthetic:smollm2-135m", "cpu").await;
    assert_eq!(figures["adapter"], "CPU");
    for speed in ["prefill_tok_s", "decode_tok_s"] {
        assert!(figures[speed].as_f64().is_some_and(f64::is_normal), "{figures}");
    }
    assert_eq!(figures.get("dispatches_per_token"), None);
}

#[tokio::test]
async fn the_page_makes_the_same_measurement() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let relay = home.start(&["relay", "--web-port", "0"]).await;
    let query = "model=synthetic:smollm2-135m&prompt=8&decode=3&threads=1";
    let tab = browser.open(&format!("{}/bench?{query}", relay.url("page"))).await;
    tab.click("#start").await;
    assert_mentions(&tab.read("#bench-report").await, &["CPU", "Threads1", "tok/s"]);
}
