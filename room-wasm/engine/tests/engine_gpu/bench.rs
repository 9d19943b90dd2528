//! The benchmark's report on a GPU. Nothing here depends on how long anything takes.

use futures::executor::block_on;
use pooled_engine::bench::targets::TRIALS;
use pooled_engine::bench::{self, BenchReport, KernelFigures, Profile, Profiles};
use pooled_engine::fixtures::{self, Arch, Files};
use pooled_engine::gpu::Gpu;
use pooled_engine::{Device, LoadedStage, Model, StagePlan, WeightType};
use pooled_protocol::options::{ModelName, ModelOptions, Quant};
use pooled_protocol::tab::BenchSizes;

use crate::twins::open;

const SIZES: BenchSizes = BenchSizes { prompt: 8, decode: 2, depth: 0 };

/// At depth 0, and two pages deep.
fn reports(gpu: &Gpu) -> [BenchReport; 2] {
    block_on(async {
        let files = Files::gguf(fixtures::gguf(Arch::Qwen3, WeightType::Q8_0, 0));
        let (model, device) =
            (Model::open(&files, Quant::None).await.unwrap(), Device::Gpu(gpu.clone()));
        let plan = StagePlan::whole(&model, 768);
        let mut stage = LoadedStage::load(&model, &files, &plan, &device, |_, _| {}).await.unwrap();
        let shallow = bench::run(&model, &mut stage, &device, SIZES).await.unwrap();
        let deep =
            bench::run_deep(&model, &mut stage, gpu, BenchSizes { depth: 512, ..SIZES }).await;
        [shallow, deep.unwrap()]
    })
}

fn dry_run(id: &str, depth: u32) -> Profiles {
    block_on(bench::dry_run(id, Quant::Q8_0, BenchSizes { prompt: 256, decode: 1, depth })).unwrap()
}

fn kernel<'a>(profile: &'a Profile, start: &str) -> &'a KernelFigures {
    let found = profile.kernels.iter().find(|kernel| kernel.kernel.starts_with(start));
    found.unwrap_or_else(|| panic!("no {start} in {profile:#?}"))
}

#[track_caller]
fn assert_near(found: Option<f64>, expected: f64, tolerance: f64) {
    assert!((found.unwrap() / expected - 1.0).abs() <= tolerance, "{found:?}, not {expected}");
}

#[test]
fn a_report_accounts_for_every_dispatch_and_is_judged_by_device_time() {
    let gpu = open(wgpu::Limits::defaults());
    let mut reports = reports(&gpu);
    for report in &reports {
        let figures = report.gpu.as_ref().unwrap();
        let decode = &figures.profiles.decode_profile;
        assert_eq!(decode.total().dispatches.floor(), figures.dispatches_per_token.floor());
        assert_eq!(decode.device_ms.is_some(), gpu.has_timestamps());
        assert!(decode.kernels.iter().all(|one| one.device_ms.is_some() == gpu.has_timestamps()));
    }
    let [shallow, deep] = reports.each_ref().map(|report| {
        kernel(&report.gpu.as_ref().unwrap().profiles.decode_profile, "attend").flops.unwrap()
    });
    // The two decoded tokens see 9 and 10 positions, or 512 more.
    assert_near(Some(deep / shallow), 521.5 / 9.5, 1e-9);

    for (report, (ms, tok_s)) in reports.iter_mut().zip([(8.0, 100.0), (10.0, 50.0)]) {
        let figures = report.gpu.as_mut().unwrap();
        (report.decode_tok_s, figures.profiles.decode_profile.device_ms) = (tok_s, Some(ms));
        (figures.device_bandwidth_fraction, figures.bandwidth_fraction) = (Some(0.49), 0.6);
        (figures.device_fma_fraction, figures.fma_fraction) = (None, 0.5);
    }
    let judged = |outcome| -> Vec<_> {
        let rows = TRIALS[1].verdicts(outcome).into_iter();
        rows.map(|row| (row.by_device, row.by_wall, row.verdict)).collect()
    };
    let expected = [(Some(0.49), 0.6, "missed"), (None, 0.5, "met"), (Some(0.8), 0.5, "met")];
    assert_eq!(
        judged(Ok(&reports)),
        expected.map(|(device, wall, word)| (device, Some(wall), word.into()))
    );
    assert_eq!(judged(Err("too large")), vec![(None, None, "not measured: too large".into()); 3]);

    reports[0].gpu.as_mut().unwrap().profiles.decode_profile.device_ms = None;
    let sheet = reports[0].sheet(&ModelOptions::new(ModelName::default()));
    assert!(sheet.markdown.contains("this adapter has no timestamps"), "{}", sheet.markdown);
}

#[test]
fn the_least_bytes_of_the_kernels_add_up_to_the_models_own() {
    for (id, depth) in [("qwen3-1.7b", 0), ("qwen3.6-35b-moe", 32_768)] {
        let Profiles { decode_profile: decode, prefill_profile: prefill } = dry_run(id, depth);
        for one in decode.kernels.iter().chain(&prefill.kernels) {
            let (moved, least) = one.moved_bytes.zip(one.least_bytes).expect(&one.kernel);
            assert!(moved >= 0.999 * least && one.device_ms.is_none(), "{one:?}");
        }
        let bytes = Model::synthetic(id, Quant::Q8_0).unwrap().bytes_per_token(depth + 256);
        // Beyond those bytes, activations move and recurrent state is written.
        assert_near(decode.total().least_bytes, bytes as f64, 0.04);
        if depth == 0 {
            let weights = 28.0 * 2.0 * 6144.0 * 2048.0;
            assert_near(kernel(&decode, "gate and up").least_bytes, weights * 34.0 / 32.0, 0.01);
            assert_near(kernel(&prefill, "gate and up").flops, 2.0 * 256.0 * weights, 1e-9);
        } else {
            // Eight chosen experts and the shared one.
            let weights = 40.0 * 9.0 * 2.0 * 512.0 * 2048.0;
            assert_near(kernel(&prefill, "experts' gate").flops, 2.0 * 256.0 * weights, 1e-9);
            assert_near(kernel(&decode, "attend").least_bytes, 10.0 * 33_025.0 * 2048.0, 0.01);
        }
    }
}
