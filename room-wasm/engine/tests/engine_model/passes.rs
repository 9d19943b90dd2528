//! What a stage refuses.

use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files, Gguf};
use pooled_engine::{Device, LoadedStage, StagePlan, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::{CacheOp, Nudge, Outcome, Pass, Pick, Rows, Stage, Values, Want, Wire};
use pooled_protocol::problem::Code;

use crate::ring::{CONTEXT, Ring, prompt};
use crate::{assert_refused, both_devices, open};

const WIDTH: usize = 160;

fn files() -> Files {
    Files::gguf(fixtures::gguf(Arch::Qwen3, WeightType::Q8_0, 3))
}

fn pass(pos: u32, rows: Rows) -> Pass {
    Pass { pos, ops: Vec::new(), rows, want: Want::Logits }
}

fn activations(layer: u32, count: u32, values: &[f32]) -> Rows {
    Rows::Activations { layer, count, values: Values::pack(values, Wire::F16) }
}

#[test]
fn a_wrong_pass_is_refused_and_changes_nothing() {
    let mut ring = Ring::split(&files(), Quant::None, &Device::Cpu, &[1], Wire::F32);
    let expected = ring.logits_at(&prompt(5), &[3, 4]).remove(1);
    ring.logits(3, &prompt(4)[3..], 1);
    let (tokens, row) = (|ids: &[u32]| Rows::Tokens(ids.to_vec()), [0.5; WIDTH]);
    let rolled_back = |to, pass| Pass { ops: vec![CacheOp::RollBack(to)], ..pass };
    let cases = [
        (0, pass(5, tokens(&[1])), "position 5, and the cache ends at 4"),
        (0, pass(3, tokens(&[1])), "position 3, and the cache ends at 4"),
        (0, rolled_back(9, pass(9, tokens(&[1]))), "the cache ends at 4"),
        (0, rolled_back(0, pass(0, tokens(&[384]))), "token 384"),
        (0, pass(4, tokens(&[])), "0 rows"),
        (0, pass(4, tokens(&[1; 600])), "600 rows"),
        (0, pass(4, activations(1, 1, &row)), "layer 1, not for the head"),
        (0, pass(4, activations(3, 0, &[])), "not 0 rows"),
        (0, pass(4, activations(3, u32::MAX, &row)), "320 bytes"),
        (1, pass(4, tokens(&[1])), "no embedding"),
        (1, pass(4, activations(2, 1, &row)), "starts at 1"),
        (1, pass(4, activations(1, 2, &row)), "not 2 rows of 160"),
        (1, pass(u32::MAX, activations(1, 1, &row)), "the cache ends at 4"),
    ];
    for (stage, pass, fault) in cases {
        assert_refused(block_on(ring.0[stage].run(pass)), Code::BadRequest, &[fault]);
    }
    for (stage, layer) in [(0, 3), (1, 1)] {
        let poisoned = pass(4, activations(layer, 1, &[f32::NAN; WIDTH]));
        assert_refused(block_on(ring.0[stage].run(poisoned)), Code::BadNumbers, &["not finite"]);
    }
    assert_eq!(ring.logits(4, &prompt(5)[4..], 1), expected);
}

#[test]
fn a_wrong_pick_is_refused() {
    let mut ring = Ring::whole(&files(), Quant::None, &Device::Cpu);
    let greedy = || Pick::greedy(384);
    let nudge = Nudge { token: 1, bias: 0.0, repeat: 1.0, penalty: 0.0 };
    let cases = [
        (Pick::greedy(0), "vocabulary is 0"),
        (Pick::greedy(385), "vocabulary is 385"),
        (Pick { temperature: -1.0, ..greedy() }, "temperature"),
        (Pick { temperature: f32::INFINITY, ..greedy() }, "temperature"),
        (Pick { top_p: f32::NAN, ..greedy() }, "top_p"),
        (Pick { min_p: 1.5, ..greedy() }, "min_p"),
        (Pick { logprobs: Some(21), ..greedy() }, "21 logprobs"),
        (Pick { mask: Some(vec![1; 11]), ..greedy() }, "11 words"),
        (Pick { mask: Some(vec![0; 12]), ..greedy() }, "No token"),
        (Pick { nudges: vec![nudge; 2], ..greedy() }, "twice"),
        (Pick { nudges: vec![Nudge { token: 384, ..nudge }], ..greedy() }, "token 384"),
        (Pick { nudges: vec![Nudge { repeat: 0.0, ..nudge }], ..greedy() }, "repeat 0"),
        (Pick { nudges: vec![Nudge { bias: f32::NAN, ..nudge }], ..greedy() }, "bias NaN"),
    ];
    for (pick, fault) in cases {
        assert_refused(ring.run(0, &[1], Want::token(pick)), Code::BadRequest, &[fault]);
    }
}

#[test]
fn the_context_can_be_filled_but_not_exceeded() {
    let mut ring = Ring::whole(&files(), Quant::None, &Device::Cpu);
    let full = CONTEXT as usize;
    ring.logits(0, &prompt(full), usize::MAX);
    let code = Code::ContextFull { tokens: CONTEXT + 1, limit: CONTEXT };
    assert_refused(ring.run(full - 1, &[1, 2], Want::Nothing), code, &["ctx"]);
    assert_eq!(ring.run(full - 1, &[1], Want::Nothing), Ok(Outcome::Cached));
}

#[test]
fn a_wrong_plan_is_refused() {
    let files = files();
    let model = open(&files).unwrap();
    let whole = || StagePlan::whole(&model, 64);
    let cases = [
        (StagePlan { context: 0, ..whole() }, "up to 262144"),
        (StagePlan { context: 262_145, ..whole() }, "up to 262144"),
        (StagePlan { layers: 0..4, ..whole() }, "0 to 4"),
        (StagePlan { layers: 1..3, ..whole() }, "1 to 3"),
        (StagePlan { layers: 2..2, ends: false, ..whole() }, "2 to 2"),
        (StagePlan { ends: false, draft: true, ..whole() }, "draft layer"),
    ];
    for (plan, fault) in cases {
        let loaded = block_on(LoadedStage::load(&model, &files, &plan, &Device::Cpu, |_, _| {}));
        assert_refused(loaded, Code::BadOption, &[fault]);
    }
}

#[test]
fn an_overflow_never_becomes_a_token() {
    for name in ["blk.1.ffn_norm.weight", "output_norm.weight"] {
        let mut file = Gguf::new(Arch::Qwen3, WeightType::Q8_0, 3);
        let tensor = file.tensors.iter_mut().find(|tensor| tensor.name == name).unwrap();
        tensor.bytes = f32::MAX.to_le_bytes().repeat(WIDTH);
        let files = Files::gguf(file.to_bytes());
        for device in both_devices() {
            for cuts in [&[][..], &[2]] {
                let mut ring = Ring::split(&files, Quant::None, &device, cuts, Wire::F16);
                let outcome = ring.run(0, &[1, 2, 3], Want::token(Pick::greedy(384)));
                assert!(outcome.is_err(), "{name} on the {}", device.describe());
                assert_refused(outcome, Code::BadNumbers, &["not finite", "download"]);
            }
        }
    }
}
