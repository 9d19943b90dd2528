//! The draft layer: its logits, what its guesses depend on, and the files that have none to run.

use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files, Gguf, GgufTensor};
use pooled_engine::{Device, StagePlan, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::CacheOp::{Checkpoint, Restore, Rewind, RollBack, Save};
use pooled_protocol::pass::{Drafting, MAX_DRAFTS, PAGE, Pass, Pick, Stage, Want};
use pooled_protocol::problem::{Code, Problem};

use crate::accuracy::ANSWERS;
use crate::cases::{Probe, SEED, sha256, tolerance};
use crate::drafts::{WRONG, drafted};
use crate::guesses::{DRAFT_CASES, draft_case_name, draft_error, row_error};
use crate::ring::{CONTEXT, Ring, prompt};
use crate::{GPU, assert_refused, both_devices, open};

const HYBRIDS: [Arch; 2] = [Arch::Qwen35, Arch::Qwen35Moe];

fn ring(arch: Arch, weight_type: WeightType, device: &Device) -> Ring {
    Ring::drafting(&Files::gguf(Gguf::with_draft(arch, weight_type, SEED).to_bytes()), device)
}

pub fn guess(ring: &mut Ring, pos: u32, token: u32, count: usize) -> Result<Vec<u32>, Problem> {
    block_on(ring.0[0].draft(Drafting { pos, token, picks: vec![Pick::greedy(384); count] }))
}

/// After the text's first `pos` tokens. Each token leads to a chain of its own.
pub fn guesses(ring: &mut Ring, pos: u32) -> Vec<u32> {
    [3, 200].into_iter().flat_map(|token| guess(ring, pos, token, 4).unwrap()).collect()
}

fn check_logits(device: &Device) {
    for (arch, weight_type) in DRAFT_CASES {
        let name = draft_case_name(arch, weight_type);
        let (file, expected) =
            (Gguf::with_draft(arch, weight_type, SEED).to_bytes(), &ANSWERS.models[&name]);
        assert_eq!(
            sha256(&file),
            expected.sha256,
            "the generator changed: run `just oracle` with `--rewrite`"
        );
        let mut ring = Ring::drafting(&Files::gguf(file), device);
        let error = draft_error(&mut ring, &Probe::draft(), &expected.logits);
        let most = tolerance(device, weight_type.is_quantized(), expected.own_error);
        println!("{name} on the {}: off by {error}", device.describe());
        assert!(error <= most, "{name}: off by {error}, over {most}");
    }
}

#[test]
fn its_logits_agree_with_llama_cpp_on_the_cpu() {
    check_logits(&Device::Cpu);
}

#[test]
fn its_logits_agree_with_llama_cpp_on_the_gpu() {
    check_logits(&GPU);
}

#[test]
fn both_executors_guess_the_same_chain() {
    for arch in HYBRIDS {
        let [cpu, gpu] = both_devices().map(|device| {
            let mut ring = ring(arch, WeightType::F16, &device);
            ring.logits(0, &prompt(6), usize::MAX);
            guesses(&mut ring, 6)
        });
        assert_eq!(cpu, gpu, "{arch:?}");
    }
}

/// Of a model in F32, which has come to the text's tenth token in this `way`.
pub fn check_guesses(ring: &mut Ring, arch: Arch, expected: &[u32], way: &str) {
    let logits = &ANSWERS.models[&draft_case_name(arch, WeightType::F32)].logits;
    let error = row_error(ring, &Probe::draft(), logits, 1);
    assert!(error <= 0.01, "off by {error} after {way}");
    assert_eq!(guesses(ring, 10), expected, "after {way}");
}

/// Comes to the text's tenth token in many ways.
fn check_paths(arch: Arch, device: &Device, cuts: &[u32]) {
    let files = Files::gguf(Gguf::with_draft(arch, WeightType::F32, SEED).to_bytes());
    let mut ring = Ring::split_drafting(&files, device, cuts);
    ring.0.iter_mut().for_each(|stage| block_on(stage.allocate_slots(1)).unwrap());
    ring.logits(0, &prompt(10), usize::MAX);
    let expected = guesses(&mut ring, 10);
    let check = |ring: &mut Ring, way: &str| {
        check_guesses(ring, arch, &expected, &format!("{way}, cut at {cuts:?}"))
    };
    ring.logits(0, &[prompt(9), vec![WRONG]].concat(), usize::MAX);
    assert_ne!(guesses(&mut ring, 10), expected, "after another text");
    ring.logits(0, &prompt(10), 3);
    check(&mut ring, "chunks");

    for last @ (_, wrong) in [(3, 0), (3, 1), (3, 3)] {
        let start = 6 + wrong;
        ring.pass(drafted(&[], 0, (start + 1, 2))).unwrap();
        guess(&mut ring, start as u32, WRONG, 3).unwrap();
        ring.pass(drafted(&[], start, last)).unwrap();
        check(&mut ring, &format!("{wrong} wrong drafts"));
    }

    ring.pass(drafted(&[], 0, (10, 2))).unwrap();
    let aside = vec![RollBack(9), Save { page: 0, slot: 0 }, Checkpoint(0), RollBack(0)];
    ring.pass(Pass { ops: aside, ..drafted(&[], 0, (10, 10)) }).unwrap();
    let back = vec![RollBack(0), Restore { page: 0, slot: 0 }, Rewind(0)];
    ring.pass(Pass { ops: back, ..drafted(&[], 9, (0, 0)) }).unwrap();
    check(&mut ring, "a checkpoint");
}

#[test]
fn on_the_cpu_guesses_depend_only_on_the_text() {
    for cuts in [&[][..], &[2], &[1, 3], &[0]] {
        HYBRIDS.into_iter().for_each(|arch| check_paths(arch, &Device::Cpu, cuts));
    }
}

#[test]
fn on_the_gpu_guesses_depend_only_on_the_text() {
    for cuts in [&[][..], &[1, 3], &[0]] {
        check_paths(Arch::Qwen35, &GPU, cuts);
    }
}

#[test]
fn neither_the_layer_nor_its_guesses_change_a_result() {
    let files = Files::gguf(Gguf::with_draft(Arch::Qwen35Moe, WeightType::Q8_0, SEED).to_bytes());
    for device in both_devices() {
        let mut plain = Ring::whole(&files, Quant::None, &device);
        let mut drafting = Ring::drafting(&files, &device);
        assert_eq!((plain.0[0].can_draft(), drafting.0[0].can_draft()), (false, true));
        assert_eq!(guess(&mut plain, 0, 1, 2), Ok(Vec::new()));
        for (pos, round) in [(0, (3, 1)), (3, (0, 0)), (4, (3, 3)), (5, (0, 0))] {
            assert_eq!(guess(&mut drafting, pos, WRONG, 3).unwrap().len(), 3);
            let pass = drafted(&[], pos as usize, round);
            assert_eq!(drafting.pass(pass.clone()), plain.pass(pass));
        }
    }
}

#[test]
fn a_bad_drafting_is_refused_and_changes_nothing() {
    let mut ring = ring(Arch::Qwen35, WeightType::Q8_0, &Device::Cpu);
    ring.logits(0, &prompt(5), usize::MAX);
    ring.pass(drafted(&[], 5, (3, 1))).unwrap();
    let expected = guesses(&mut ring, 8);
    let cases = [
        ((8, 384, 1), "token 384 is beyond"),
        ((8, 1, 0), "0 picks, not 1 to 15"),
        ((8, 1, MAX_DRAFTS + 1), "16 picks"),
        ((10, 1, 1), "position 10, not 6 to 9"),
        ((5, 1, 1), "position 5, not 6 to 9"),
        ((0, 1, 1), "position 0, not 6 to 9"),
        ((u32::MAX, 1, 1), "not 6 to 9"),
    ];
    for ((pos, token, count), fault) in cases {
        assert_refused(guess(&mut ring, pos, token, count), Code::BadRequest, &[fault]);
    }
    let picks = vec![Pick { temperature: f32::NAN, ..Pick::greedy(384) }];
    let hot = block_on(ring.0[0].draft(Drafting { pos: 8, token: 1, picks }));
    assert_refused(hot, Code::BadRequest, &["temperature"]);
    assert_eq!(guesses(&mut ring, 8), expected);

    ring.logits(0, &prompt(CONTEXT as usize - 2), usize::MAX);
    let full = Problem::context_full(CONTEXT + 1, CONTEXT);
    assert_eq!(guess(&mut ring, CONTEXT - 2, 1, 3), Err(full));
    assert_eq!(guess(&mut ring, CONTEXT - 2, 1, 2).unwrap().len(), 2);
    assert!(ring.run(CONTEXT as usize - 2, &[1, 2], Want::Logits).is_ok());
}

#[test]
fn a_file_runs_without_a_draft_layer_that_cannot_be_run() {
    const IQ4_XS: u32 = 23;
    fn joiner(file: &mut Gguf) -> &mut GgufTensor {
        file.tensors.iter_mut().find(|tensor| tensor.name.contains("eh_proj")).unwrap()
    }
    let faults: [fn(&mut Gguf); _] = [
        |file| file.tensors.retain(|tensor| !tensor.name.starts_with("blk.4.")),
        |file| file.tensors.retain(|tensor| !tensor.name.contains("hnorm")),
        |file| joiner(file).shape.reverse(),
        |file| joiner(file).ggml_id = IQ4_XS,
        |file| joiner(file).name = "blk.4.nextn.embed_tokens.weight".into(),
        // The file ends too soon.
        |file| file.tensors.last_mut().unwrap().bytes.truncate(5),
    ];
    let result = |file: Vec<u8>| {
        let mut ring = Ring::drafting(&Files::gguf(file), &Device::Cpu);
        (ring.0[0].can_draft(), ring.logits(0, &prompt(4), 4))
    };
    let expected = result(fixtures::gguf(Arch::Qwen35, WeightType::Q8_0, SEED));
    for (index, fault) in faults.into_iter().enumerate() {
        let mut file = Gguf::with_draft(Arch::Qwen35, WeightType::Q8_0, SEED);
        fault(&mut file);
        assert!(result(file.to_bytes()) == expected, "fault {index}");
    }
}

#[test]
fn it_counts_in_memory_and_not_in_a_tokens_bytes() {
    let [with, without] = [Gguf::with_draft, Gguf::new]
        .map(|new| new(Arch::Qwen35, WeightType::Q8_0, SEED).to_bytes());
    let weights = (with.len() - without.len()) as u64;
    let [with, without] = [with, without].map(|file| open(&Files::gguf(file)).unwrap());
    assert_eq!(with.bytes_per_token(9), without.bytes_per_token(9));

    let plain = StagePlan::whole(&with, 8_192);
    let drafting = StagePlan { draft: true, ..plain.clone() };
    assert_eq!(with.memory_needed(&plain), without.memory_needed(&drafting));
    // Keys and values of two heads of 256 in f16, and an `h` of 256 in f32.
    let (position, hidden) = (2 * 2 * 256 * 2, 256 * 4);
    assert_eq!(with.slot_bytes(&drafting), with.slot_bytes(&plain) + u64::from(PAGE) * position);
    assert_eq!(with.checkpoint_bytes(&drafting), with.checkpoint_bytes(&plain) + hidden);
    assert!(
        with.memory_needed(&drafting) > with.memory_needed(&plain) + weights + 8_192 * position
    );
}
