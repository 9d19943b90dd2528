//! Recurrent state goes back only to a checkpoint, and then gives the logits that it gave before.

use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files};
use pooled_engine::{Device, LoadedStage, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::CacheOp::{self, Checkpoint, Rewind, RollBack};
use pooled_protocol::pass::{Outcome, Pass, Pick, Rows, Stage, Want, Wire};
use pooled_protocol::problem::{Code, Problem};

use crate::ring::{Ring, prompt};
use crate::{assert_refused, both_devices};

const SAVE: CacheOp = CacheOp::Save { page: 0, slot: 0 };
const RESTORE: CacheOp = CacheOp::Restore { page: 0, slot: 0 };
const NO_WAY_BACK: &str = "goes back only to 0 or a checkpoint";

/// Has read 20 tokens, taken checkpoint 0 there, and read one more. Returns also those logits.
fn ring(arch: Arch, device: &Device, cuts: &[u32]) -> (Ring, Outcome) {
    let files = Files::gguf(fixtures::gguf(arch, WeightType::Q8_0, 4));
    let mut ring = Ring::split(&files, Quant::None, device, cuts, Wire::F32);
    ring.0.iter_mut().for_each(|stage| block_on(stage.allocate_slots(1)).unwrap());
    ring.logits(0, &prompt(20), usize::MAX);
    let logits = probe(&mut ring, &[Checkpoint(0)], 20).unwrap();
    (ring, logits)
}

fn pass(ops: &[CacheOp], pos: u32) -> Pass {
    Pass { pos, ops: ops.into(), rows: Rows::Tokens(vec![7]), want: Want::Logits }
}

fn probe(ring: &mut Ring, ops: &[CacheOp], pos: u32) -> Result<Outcome, Problem> {
    ring.pass(pass(ops, pos))
}

#[test]
fn a_checkpoint_outlasts_another_sequence_also_where_a_stage_has_no_state() {
    for device in both_devices() {
        // The last layer is the only one with attention.
        let (mut ring, expected) = ring(Arch::Qwen35, &device, &[1, 3]);
        assert_eq!(probe(&mut ring, &[Rewind(0)], 20).as_ref(), Ok(&expected));
        probe(&mut ring, &[SAVE, RollBack(0)], 0).unwrap();
        ring.logits(1, &[9; 19], usize::MAX);
        assert_ne!(probe(&mut ring, &[], 20).as_ref(), Ok(&expected));
        assert_eq!(probe(&mut ring, &[Checkpoint(2), RESTORE, Rewind(0)], 20), Ok(expected));
    }
}

#[test]
fn a_state_that_does_not_go_with_the_cache_is_refused() {
    let (mut ring, _) = ring(Arch::Qwen35, &Device::Cpu, &[]);
    assert_eq!(ring.0[0].checkpoints(), Some(LoadedStage::LEAST_CHECKPOINTS));
    let expected = probe(&mut ring, &[Checkpoint(1)], 21);
    let cases: [(&[CacheOp], _, _); _] = [
        (&[RollBack(21)], 21, NO_WAY_BACK),
        (&[SAVE, RESTORE], 22, NO_WAY_BACK),
        (&[Rewind(1), RollBack(20)], 20, NO_WAY_BACK),
        (&[SAVE, Rewind(0), RESTORE], 22, NO_WAY_BACK),
        (&[Rewind(0)], 22, "position 22, and the cache ends at 20"),
        (&[Rewind(0), Rewind(1)], 21, "rewinds to position 21, and the cache ends at 20"),
        (&[Checkpoint(0), Rewind(0)], 20, "position 20, and the cache ends at 22"),
        (&[RollBack(20), Checkpoint(1)], 20, "empty or stale"),
        (&[Rewind(2)], 0, "checkpoint 2, which is empty"),
        (&[Rewind(3)], 20, "checkpoint 3, and this stage has 3"),
        (&[Checkpoint(u32::MAX)], 22, "and this stage has 3"),
    ];
    for (ops, pos, fault) in cases {
        assert_refused(probe(&mut ring, ops, pos), Code::BadRequest, &[fault]);
    }
    probe(&mut ring, &[RollBack(22)], 22).unwrap();
    assert_eq!(probe(&mut ring, &[Rewind(1)], 21), expected);
}

#[test]
fn a_failed_step_spoils_the_state_and_its_own_checkpoints() {
    let (mut ring, expected) = ring(Arch::Qwen35, &Device::Cpu, &[]);
    probe(&mut ring, &[Checkpoint(1)], 21).unwrap();
    let want = Want::token(Pick { mask: Some(vec![0; 12]), ..Pick::greedy(384) });
    let failing = Pass { want, ..pass(&[Checkpoint(1)], 22) };
    assert_refused(ring.pass(failing), Code::BadRequest, &["No token"]);
    assert_refused(probe(&mut ring, &[], 22), Code::BadRequest, &[NO_WAY_BACK]);
    assert_refused(probe(&mut ring, &[Rewind(1)], 21), Code::BadRequest, &["is empty"]);
    assert_eq!(probe(&mut ring, &[Rewind(0)], 20), Ok(expected));
}

#[test]
fn a_model_without_state_has_no_checkpoints() {
    let files = Files::gguf(fixtures::gguf(Arch::Qwen3, WeightType::Q8_0, 4));
    let mut ring = Ring::whole(&files, Quant::None, &Device::Cpu);
    assert_eq!(ring.0[0].checkpoints(), None);
    assert_refused(probe(&mut ring, &[Checkpoint(0)], 0), Code::BadRequest, &["stage has 0"]);
}
