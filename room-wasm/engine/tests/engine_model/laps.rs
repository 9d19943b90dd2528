//! A ring whose first stage keeps the ends and the draft layer, and asks the others for rows.

use futures::executor::block_on;
use pooled_engine::fixtures::{Arch, Files, Gguf};
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::CacheOp::{Checkpoint, Rewind, RollBack};
use pooled_protocol::pass::{Outcome, Pass, Rows, Stage, Values, Want, Wire};
use pooled_protocol::problem::Code;

use crate::cases::SEED;
use crate::draft_layer::{check_guesses, guess, guesses};
use crate::drafts::{WRONG, drafted};
use crate::ring::{Ring, prompt};
use crate::{GPU, assert_refused, both_devices};

fn files(arch: Arch) -> Files {
    Files::gguf(Gguf::with_draft(arch, WeightType::F32, SEED).to_bytes())
}

fn prefill(pos: usize, tokens: &[u32]) -> Pass {
    let (pos, rows) = (pos as u32, Rows::Tokens(tokens.into()));
    Pass { pos, ops: vec![RollBack(pos)], rows, want: Want::Nothing }
}

/// Every pass leaves before the first comes back.
fn pipelined(ring: &mut Ring, passes: impl IntoIterator<Item = Pass>) -> Vec<Outcome> {
    let laps = Vec::from_iter(passes.into_iter().map(|pass| ring.lap(pass).unwrap()));
    laps.into_iter().map(|lap| block_on(ring.0[0].run(lap)).unwrap()).collect()
}

fn check_ring(arch: Arch, device: &Device, all_cuts: &[&[u32]]) {
    let (files, text) = (files(arch), prompt(10));
    let mut whole = Ring::drafting(&files, device);
    // Each leads to the text's tenth token. The last has drafts, of which one is wrong.
    let stories = [
        vec![prefill(0, &text[..5]), prefill(5, &text[5..6]), prefill(6, &text[6..])],
        vec![prefill(0, &text[..3]), prefill(3, &text[3..7]), drafted(&[], 7, (3, 1))],
    ];
    let expected = stories.clone().map(|passes| {
        let outcomes = Vec::from_iter(passes.into_iter().map(|pass| whole.pass(pass).unwrap()));
        (outcomes, guesses(&mut whole, 10))
    });
    for cuts in all_cuts {
        let mut ring = Ring::split_drafting(&files, device, cuts);
        for (passes, (outcomes, guessed)) in stories.iter().zip(&expected) {
            // A lap of another text is lost, as when the layers are dealt again.
            ring.lap(prefill(0, &[WRONG; 5])).unwrap();
            assert_eq!(pipelined(&mut ring, passes.clone()), *outcomes, "cut at {cuts:?}");
            check_guesses(&mut ring, arch, guessed, &format!("laps, cut at {cuts:?}"));
        }
    }
}

#[test]
fn on_the_cpu_a_pipelined_ring_guesses_as_a_whole_stage_does() {
    for arch in [Arch::Qwen35, Arch::Qwen35Moe] {
        check_ring(arch, &Device::Cpu, &[&[2], &[1, 3], &[0], &[0, 2]]);
    }
}

#[test]
fn on_the_gpu_a_pipelined_ring_guesses_as_a_whole_stage_does() {
    check_ring(Arch::Qwen35, &GPU, &[&[2], &[0, 3]]);
}

#[test]
fn passes_that_overtake_the_draft_layer_change_no_token() {
    let (files, text) = (files(Arch::Qwen35), prompt(8));
    let passes = [
        prefill(0, &text[..4]),
        Pass { ops: vec![Checkpoint(0)], ..prefill(4, &[WRONG; 4]) },
        Pass { ops: vec![Rewind(0)], ..prefill(4, &text[4..]) },
        drafted(&[], 8, (3, 2)),
        drafted(&[Checkpoint(1)], 10, (2, 0)),
    ];
    for device in both_devices() {
        let mut whole = Ring::whole(&files, Quant::None, &device);
        let expected = passes.clone().map(|pass| whole.pass(pass).unwrap());
        let mut ring = Ring::split_drafting(&files, &device, &[2]);
        assert_eq!(pipelined(&mut ring, passes.clone()), expected);
        assert_eq!(guesses(&mut ring, 13).len(), 8);
    }
}

#[test]
fn the_largest_rows_in_the_draft_layer_change_no_token() {
    let files = files(Arch::Qwen35);
    for device in both_devices() {
        let mut ring = Ring::split_drafting(&files, &device, &[2]);
        let [sound, largest] = [1.0, 1e15].map(|value| {
            let lap = ring.lap(prefill(0, &prompt(5))).unwrap();
            let values = Values::pack(&[value; 5 * 256], Wire::F32);
            let rows = Rows::Activations { layer: 4, count: 5, values };
            assert_eq!(block_on(ring.0[0].run(Pass { rows, ..lap })), Ok(Outcome::Cached));
            _ = guess(&mut ring, 5, WRONG, 2);
            ring.pass(drafted(&[], 5, (2, 0))).unwrap()
        });
        assert_eq!(largest, sound);
    }
}

#[test]
fn a_hybrids_host_needs_no_layer() {
    let files = files(Arch::Qwen35);
    for device in both_devices() {
        let [one, two] = [&[][..], &[0]].map(|cuts| {
            let mut ring = Ring::split(&files, Quant::None, &device, cuts, Wire::F32);
            ring.pass(drafted(&[], 0, (3, 1))).unwrap();
            let picked = ring.pass(drafted(&[], 3, (0, 0))).unwrap();
            (picked, ring.logits_before_and_after_a_rewind(4, 9))
        });
        assert_eq!(one, two);
    }
}

#[test]
fn only_the_last_stage_cuts_a_pass_to_the_rows_that_are_wanted() {
    let mut ring = Ring::split(&files(Arch::Qwen35), Quant::None, &Device::Cpu, &[1, 3], Wire::F32);
    let mut lap = |count, drafts| {
        let mut pass = Pass { want: Want::Rows { count, drafts }, ..prefill(0, &prompt(6)) };
        let places = [0, 1, 2].map(|stage| {
            let Ok(Outcome::Forward(next)) = block_on(ring.0[stage].run(pass.clone())) else {
                panic!("stage {stage} kept the pass");
            };
            pass = next;
            (pass.pos, pass.rows.count())
        });
        assert_eq!(places, [(0, 6), (0, 6), (6 - count, count)]);
        let Rows::Activations { layer: 4, values, .. } = pass.rows else { panic!("{pass:?}") };
        values.unpack()
    };
    assert_eq!(lap(6, 0)[3 * 256..], lap(3, 2));

    // Every stage has learnt of the two drafts, and of no third.
    assert_refused(ring.pass(drafted(&[], 3, (0, 0))), Code::BadRequest, &["only to 0"]);
    let after_drafts = ring.logits(4, &[7], 1);
    assert_eq!(after_drafts, ring.logits(0, &[prompt(4), vec![7]].concat(), usize::MAX));
}

#[test]
fn a_wrong_want_or_return_of_rows_is_refused() {
    let mut ring = Ring::split_drafting(&files(Arch::Qwen35), &Device::Cpu, &[2]);
    let pass = |layer, pos, count: u32, want| {
        let values = Values::pack(&vec![0.5; 256 * count as usize], Wire::F16);
        Pass { pos, ops: Vec::new(), rows: Rows::Activations { layer, count, values }, want }
    };
    let rows = |count, drafts| Want::Rows { count, drafts };
    let cases = [
        (1, pass(2, 0, 4, rows(0, 0)), "wants 0 of 4 rows"),
        (1, pass(2, 0, 4, rows(5, 0)), "wants 5 of 4 rows"),
        (1, pass(2, 0, 4, rows(2, 2)), "2 of them drafts"),
        (1, pass(2, 0, 20, rows(20, 16)), "16 of them drafts"),
        (0, pass(4, 0, 4, rows(4, 0)), "ends at the head"),
        (0, pass(4, 0, 193, Want::Nothing), "193 rows"),
    ];
    for (stage, pass, fault) in cases {
        assert_refused(block_on(ring.0[stage].run(pass)), Code::BadRequest, &[fault]);
    }
    let beyond = block_on(ring.0[0].run(pass(4, u32::MAX, 2, Want::Logits)));
    assert!(matches!(beyond.unwrap_err().code, Code::ContextFull { .. }));
}
