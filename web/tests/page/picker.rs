use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::pool::Needs;
use pooled_protocol::tab::{Appraisal, Survey};
use pooled_web::fit::{Fit, Remedies, keep_to_verdict, largest};
use pooled_web::picked;

const GB: u64 = 1_000_000_000;

/// A model of so many layers of a gigabyte each.
fn appraisal(layers: u64, allowed: Option<u64>) -> Appraisal {
    let needs = Needs { layers: vec![GB; layers as usize], ..Needs::default() };
    let pooled = allowed.is_some_and(|allowed| allowed < layers * GB).then_some(needs);
    Appraisal { context: 16_384, least_memory: layers * GB, allowed, pooled, ..Default::default() }
}

#[test]
fn the_largest_fit_follows_the_pledges_and_is_no_guess() {
    let chosen = |allowed, pledges: &[u64]| {
        let row = |(id, layers): (&str, _)| {
            (ModelName::Catalogue(id.into()), Ok(appraisal(layers, allowed)))
        };
        let models = [("smollm2-135m", 1), ("qwen3-1.7b", 4), ("qwen3.8-27b", 18)].map(row).into();
        largest(&Survey { models, cached: Vec::new() }, pledges).map(|entry| entry.id)
    };
    assert_eq!(chosen(Some(5 * GB), &[]), Some("qwen3-1.7b"));
    assert_eq!(chosen(Some(5 * GB), &[13 * GB]), Some("qwen3.8-27b"));
    assert_eq!(chosen(Some(GB / 2), &[]), Some("smollm2-135m"));
    assert_eq!(chosen(None, &[]), None);
}

#[test]
fn without_gb_lenders_settle_a_doubt_and_the_host_keeps_to_its_part() {
    let rest = Needs { host: GB, layers: vec![GB; 3], ..Needs::default() };
    let doubtful = Appraisal { pooled: Some(rest), ..appraisal(4, None) };
    let started = |pledges: &[u64]| {
        let (fit, mut options) =
            (Fit::of(&doubtful, pledges), ModelOptions::new(ModelName::default()));
        keep_to_verdict(&mut options, &doubtful, fit);
        (fit, options.gb.map(f32::floor), options.ctx)
    };
    assert_eq!(started(&[]), (Fit::Unknown, None, None));
    assert_eq!(started(&[2 * GB]), (Fit::Unknown, None, None));
    assert_eq!(started(&[2 * GB, GB]), (Fit::Pooled, Some(1.0), Some(16_384)));
}

#[test]
fn only_remedies_that_can_help_are_offered() {
    let of = |appraisal: Appraisal, is_in_wasm| {
        let Remedies { gb, context } =
            Remedies::of(&appraisal, Fit::of(&appraisal, &[]), is_in_wasm);
        (gb, context)
    };
    assert_eq!(of(appraisal(3, Some(GB)), true), (Some("3.1".into()), Some(8_192)));
    assert_eq!(of(appraisal(18, Some(GB)), true), (None, Some(8_192)));
    let least = Appraisal { context: 2_048, ..appraisal(18, Some(GB)) };
    assert_eq!(of(least, false), (Some("18.1".into()), None));
    assert_eq!(of(appraisal(1, Some(GB)), false), (None, None));
}

#[test]
fn picked_files_are_named_for_their_weights_or_their_folder() {
    let cases: [(_, &[&str], _); 6] = [
        (None, &["b-00002-of-00002.gguf", "b-00001-of-00002.gguf"], Some("b-00001-of-00002.gguf")),
        (Some("Qwen"), &["README.md", "mmproj.gguf", "qwen.GGUF"], Some("qwen.GGUF")),
        (Some("Smol"), &["config.json", "model.safetensors", "x.gguf"], Some("Smol")),
        (None, &["config.json", "model.safetensors"], Some("model.safetensors")),
        (None, &["sha256-0a1b"], Some("sha256-0a1b")),
        (None, &[], None),
    ];
    for (folder, files, expected) in cases {
        let files: Vec<_> = files.iter().map(|&file| file.into()).collect();
        assert_eq!(picked::name(folder, &files).as_deref(), expected);
    }
}
