//! A model that is split answers as it does on one device.

use pooled_engine::WeightType;
use pooled_engine::fixtures::{Arch, gguf};
use pooled_tests::models::scrawl;
use pooled_tests::{Api, Browser, Home, Lender, SHARE_WITH_ALL, assert_mentions};
use serde_json::{Value, json};

use super::{ON_CPU, Ring, alone};

const TOKENS: usize = 24;

/// Each token of a greedy answer with its logprob. The prompt takes several laps.
async fn greedy(api: &Api) -> Vec<(String, f64)> {
    let mut request = scrawl(&"Pack my box with five dozen liquor jugs. ".repeat(3), TOKENS as u32);
    (request["temperature"], request["logprobs"]) = (json!(0), json!(true));
    let answer = api.answer(&request).await;
    let tokens = answer["choices"][0]["logprobs"]["content"].as_array().unwrap();
    assert_eq!(tokens.len(), TOKENS);
    let read = |it: &Value| (it["token"].as_str().unwrap().into(), it["logprob"].as_f64().unwrap());
    tokens.iter().map(read).collect()
}

/// Up to the first token that differs, which only a near tie then explains.
#[track_caller]
fn assert_close(split: &[(String, f64)], whole: &[(String, f64)]) {
    for ((token, logprob), (right_token, right_logprob)) in split.iter().zip(whole) {
        assert!((logprob - right_logprob).abs() < 0.05, "{split:?} against {whole:?}");
        if token != right_token {
            break;
        }
    }
}

async fn check(arch: Arch) {
    let home = Home::offline();
    let model = home.write("tiny.gguf", gguf(arch, WeightType::F16, 1));
    let model = ["--model", &model, "--ctx", "2048"];
    let whole = greedy(&alone(&home, &model).await.1).await;
    for devices in [2, 3] {
        let exact = Ring::of(devices, &home, &[&model[..], &["--wire", "f32"]].concat()).await;
        assert_eq!(greedy(&exact.api).await, whole, "over {devices} devices");
        let rounded = greedy(&Ring::of(devices, &home, &model).await.api).await;
        assert_close(&rounded, &whole);
        assert_ne!(rounded, whole, "f16 leaves its trace");
    }
}

#[tokio::test]
async fn llama() {
    check(Arch::Llama).await;
}

#[tokio::test]
async fn qwen3() {
    check(Arch::Qwen3).await;
}

#[tokio::test]
async fn qwen35() {
    check(Arch::Qwen35).await;
}

#[tokio::test]
async fn qwen35_moe() {
    check(Arch::Qwen35Moe).await;
}

#[tokio::test]
async fn a_gpu_lends_to_a_cpu() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", gguf(Arch::Llama, WeightType::F16, 1));
    let model = ["--model", &model, "--ctx", "2048"];
    let whole = greedy(&alone(&home, &model).await.1).await;

    let args = [&model[..], &ON_CPU, &SHARE_WITH_ALL, &["--devices", "2"]].concat();
    let host = home.up("native", &args).await;
    let _lender = Lender::at(Home::offline(), host.url("invite"), &["--executor", "gpu"]).await;
    let pool = host.api().when_dealt_to(2).await;
    assert_mentions(pool["devices"][1]["adapter"].as_str().unwrap(), &["GPU: "]);
    assert_close(&greedy(&host.api()).await, &whole);
}

/// A tab has other SIMD kernels than a native CPU, so only the text is held to be exact.
#[tokio::test]
async fn tabs_and_terminals_mix() {
    let (home, browser) = (Home::offline(), Browser::without_webgpu().await);
    let hosts = ["browser", "native"].into_iter().cycle();
    for (arch, run_in) in
        [Arch::Llama, Arch::Qwen3, Arch::Qwen35, Arch::Qwen35Moe].into_iter().zip(hosts)
    {
        let model = home.write(&format!("{arch:?}.gguf"), gguf(arch, WeightType::F16, 1));
        let model = ["--model", &model, "--ctx", "2048"];
        let whole = greedy(&alone(&home, &model).await.1).await;

        let args =
            [&model[..], &ON_CPU, &SHARE_WITH_ALL, &["--devices", "3", "--wire", "f32"]].concat();
        let host = home.up(run_in, &args).await;
        let hosts_page = browser.open(host.url("host_url")).await;
        hosts_page.read("#invite").await;
        let _terminal = Lender::join(host.url("invite"), "Ann", &[]).await;
        let tab = browser.lend(host.url("invite"), "name=Bob").await;
        host.api().when_dealt_to(3).await;
        let split = greedy(&host.api()).await;
        assert_close(&split, &whole);
        assert!(split.iter().zip(&whole).all(|(a, b)| a.0 == b.0), "{split:?} against {whole:?}");
        tokio::join!(tab.close(), hosts_page.close());
    }
}
