//! Pages that are saved, overwritten and restored give the logits of a fresh run, to the bit.

use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files};
use pooled_engine::gpu::{Counters, Gpu};
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::CacheOp::{self, RollBack};
use pooled_protocol::pass::{Outcome, Pass, Pick, Rows, Stage, Want, Wire};
use pooled_protocol::problem::{Code, Problem};

use crate::ring::{Ring, prompt};
use crate::{assert_refused, both_devices, open_gpu};

fn ring(arch: Arch, device: &Device, cuts: &[u32], slots: u32) -> Ring {
    let files = Files::gguf(fixtures::gguf(arch, WeightType::Q8_0, 4));
    let mut ring = Ring::split(&files, Quant::None, device, cuts, Wire::F32);
    ring.0.iter_mut().for_each(|stage| block_on(stage.allocate_slots(slots)).unwrap());
    ring
}

fn save(page: u32, slot: u32) -> CacheOp {
    CacheOp::Save { page, slot }
}

fn restore(page: u32, slot: u32) -> CacheOp {
    CacheOp::Restore { page, slot }
}

fn pass(ops: &[CacheOp], pos: u32) -> Pass {
    Pass { pos, ops: ops.into(), rows: Rows::Tokens(vec![7]), want: Want::Logits }
}

/// The logits after `ops` and one token at `pos`.
fn probe(ring: &mut Ring, ops: &[CacheOp], pos: u32) -> Result<Outcome, Problem> {
    ring.pass(pass(ops, pos))
}

/// Reads a sequence from the start, and returns the logits of a probe at its end.
fn read(ring: &mut Ring, tokens: &[u32]) -> Outcome {
    ring.logits(0, tokens, usize::MAX);
    probe(ring, &[], tokens.len() as u32).unwrap()
}

#[test]
fn two_sequences_trade_places_through_one_spare_slot() {
    // The first ends in the context's last page, which is short.
    let (long, short) = (prompt(690), prompt(301).split_off(1));
    for device in both_devices() {
        for (arch, cuts) in [(Arch::Llama, &[][..]), (Arch::Qwen3, &[1])] {
            let mut ring = ring(arch, &device, cuts, 4);
            let after_long = read(&mut ring, &long);
            probe(&mut ring, &[save(0, 0), save(1, 1), save(2, 2), RollBack(0)], 0).unwrap();
            let after_short = read(&mut ring, &short);
            assert_ne!(after_long, after_short);

            let ops = [save(0, 3), restore(0, 0), save(1, 0), restore(1, 1), restore(2, 2)];
            let ops = [&ops[..], &[RollBack(690)]].concat();
            assert_eq!(probe(&mut ring, &ops, 690), Ok(after_long), "{}", device.describe());
            let ops = [restore(0, 3), restore(1, 0), RollBack(300)];
            assert_eq!(probe(&mut ring, &ops, 300), Ok(after_short), "{}", device.describe());
        }
    }
}

#[test]
fn a_page_is_restored_as_far_as_it_was_filled_also_where_a_stage_has_no_layer() {
    for device in both_devices() {
        let mut ring = ring(Arch::Qwen3, &device, &[0], 1);
        let expected = read(&mut ring, &prompt(20));
        probe(&mut ring, &[RollBack(20), save(0, 0), RollBack(3)], 3).unwrap();
        ring.logits(4, &[9; 30], usize::MAX);
        assert_eq!(probe(&mut ring, &[restore(0, 0)], 20), Ok(expected));
    }
}

#[test]
fn wrong_operations_are_refused_and_change_nothing() {
    let mut ring = ring(Arch::Qwen3, &Device::Cpu, &[], 3);
    let expected = read(&mut ring, &prompt(300));
    probe(&mut ring, &[RollBack(300), save(0, 0), save(1, 1), RollBack(9)], 9).unwrap();
    let cases: [(&[CacheOp], _, _); _] = [
        (&[save(0, 3)], 10, "slot 3, and this stage has 3"),
        (&[restore(0, u32::MAX)], 10, "and this stage has 3"),
        (&[save(1, 2)], 10, "saves page 1, and the cache ends at 10"),
        (&[save(u32::MAX, 2)], 10, "and the cache ends at 10"),
        (&[RollBack(0), save(0, 2)], 0, "saves page 0, and the cache ends at 0"),
        (&[restore(0, 0), save(0, 2)], 256, "after restoring"),
        (&[restore(0, 2)], 0, "slot 2 does not hold"),
        (&[restore(0, 1)], 44, "slot 1 does not hold"),
        (&[restore(1 << 24, 0)], 256, "slot 0 does not hold"),
        (&[restore(1, 1)], 300, "restores page 1, and the cache ends at 10"),
        (&[restore(0, 0), restore(1, 1)], 301, "position 301, and the cache ends at 300"),
        (&[save(0, 0), restore(0, 0)], 256, "position 256, and the cache ends at 10"),
        (&[RollBack(0); 11], 0, "11 cache operations, over 10"),
    ];
    for (ops, pos, fault) in cases {
        assert_refused(probe(&mut ring, ops, pos), Code::BadRequest, &[fault]);
    }
    probe(&mut ring, &[RollBack(10); 9], 10).unwrap();
    assert_eq!(probe(&mut ring, &[restore(0, 0), restore(1, 1)], 300), Ok(expected));
}

#[test]
fn a_failed_step_forgets_what_it_copied() {
    let mut ring = ring(Arch::Qwen3, &Device::Cpu, &[], 2);
    let expected = read(&mut ring, &prompt(20));
    probe(&mut ring, &[RollBack(20), save(0, 0), save(0, 1), RollBack(3)], 3).unwrap();
    let want = Want::token(Pick { mask: Some(vec![0; 12]), ..Pick::greedy(384) });
    let failing = Pass { want, ..pass(&[save(0, 1), restore(0, 0)], 20) };
    assert_refused(ring.pass(failing), Code::BadRequest, &["No token"]);
    assert_refused(probe(&mut ring, &[], 20), Code::BadRequest, &["the cache ends at 0"]);
    assert_refused(probe(&mut ring, &[restore(0, 1)], 4), Code::BadRequest, &["does not hold"]);
    assert_eq!(probe(&mut ring, &[restore(0, 0)], 20), Ok(expected));
}

#[test]
fn copies_cost_a_step_no_submit_and_no_buffer() {
    let gpu = open_gpu();
    let mut ring = ring(Arch::Qwen3, &Device::Gpu(gpu.clone()), &[], 1);
    read(&mut ring, &prompt(3));
    let [plain, copying] =
        [&[RollBack(4)][..], &[RollBack(4), save(0, 0), restore(0, 0)]].map(|ops| {
            let before = gpu.counters();
            probe(&mut ring, ops, 4).unwrap();
            gpu.counters().since(before)
        });
    assert_eq!(copying, Counters { submits: 1, buffers: 0, ..plain });
}

#[test]
fn a_device_without_room_for_slots_runs_without_them() {
    // A layer's keys fit, and a page of all the layers does not.
    let limits = wgpu::Limits { max_storage_buffer_binding_size: 1 << 19, ..Default::default() };
    let device = Device::Gpu(block_on(Gpu::open_within(limits)).unwrap());
    let mut ring = ring(Arch::Qwen3, &device, &[], 9);
    assert_eq!(ring.0[0].slots(), 0);
    assert!(matches!(read(&mut ring, &prompt(3)), Outcome::Logits(_)));
}
