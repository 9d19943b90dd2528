//! Starting on the next token before the last is read back. The CPU executor never does.

use futures::executor::block_on;
use pooled_engine::gpu::{Counters, Gpu, Variant};
use pooled_engine::graph::Direction::{Restore, Save};
use pooled_engine::graph::{Direction, Executor, Input, PageCopy, Step, Wanted};
use pooled_protocol::pass::Pick;
use pooled_protocol::problem::Code;

use crate::drafts::{Sequence, TOKENS, small_gpu};
use crate::twins::{each_variant, open};

const AHEAD: (usize, bool) = (0, true);
const PLAIN: (usize, bool) = (0, false);
/// `survey`, `pick` and `logprobs`.
const SAMPLING: u64 = 3;

/// In one variant, which saves timing them all.
fn as_hardware(gpu: &Gpu) -> Gpu {
    gpu.with_variant(Variant::all()[0])
}

/// A prompt and two tokens, with a third under way. Returns that one.
fn under_way(sequence: &mut Sequence) -> u32 {
    sequence.pos = 0;
    let mut token = sequence.step(&[900, 3, 640], AHEAD, &[]).0;
    for _ in 0..2 {
        token = sequence.step(&[token], AHEAD, &[]).0;
    }
    token
}

#[test]
fn the_expected_token_needs_only_its_sampling() {
    each_variant(&small_gpu(), |gpu| {
        let mut sequence = Sequence::new(gpu);
        let (mut token, mut parts) = (under_way(&mut sequence), [false; 2]);
        for _ in 0..12 {
            parts[usize::from(token >= 640)] = true;
            let (next, Counters { submits, readback_bytes, .. }) =
                sequence.step(&[token], AHEAD, &[]);
            assert_eq!((submits, readback_bytes), (2, 8));
            token = next;
        }
        assert_eq!(parts, [true; 2]);
        let (token, last) = sequence.step(&[token], PLAIN, &[]);
        assert_eq!((last.submits, last.dispatches), (1, SAMPLING));
        sequence.guess(5);
        assert!(sequence.step(&[token], PLAIN, &[]).1.dispatches > SAMPLING);
    });
}

#[test]
fn any_other_step_gives_its_own_result() {
    let mut sequence = Sequence::new(&as_hardware(&small_gpu()));
    let others: [fn(&mut Sequence, u32); 7] = [
        |sequence, token| _ = sequence.step(&[(token + 1) % TOKENS], PLAIN, &[]),
        |sequence, token| _ = sequence.step(&[(token + 1) % TOKENS], AHEAD, &[]),
        |sequence, token| _ = sequence.step(&[token, 5, 6], (2, false), &[]),
        |sequence, token| {
            sequence.pos = 0;
            sequence.step(&[token], PLAIN, &[]);
        },
        |sequence, token| {
            sequence.guess(5);
            sequence.step(&[token], PLAIN, &[]);
        },
        |sequence, token| {
            let x = crate::twins::random(1, 96);
            sequence.twins.agree(0, Input::HeadRows(&x), Wanted::Logits, 1e-3);
            sequence.step(&[token], PLAIN, &[]);
        },
        |sequence, token| {
            block_on(sequence.twins.gpu.allocate_checkpoints(1)).unwrap();
            assert!(sequence.step(&[token], PLAIN, &[]).1.dispatches > SAMPLING);
        },
    ];
    for other in others {
        let token = under_way(&mut sequence);
        other(&mut sequence, token);
        sequence.read(1, 0, &[]);
        sequence.guess(5);
    }
}

#[test]
fn a_checkpoint_holds_the_started_token_only_once_it_was_asked_for() {
    let mut sequence = Sequence::new(&as_hardware(&small_gpu()));
    for is_asked_for in [false, true] {
        let mut token = under_way(&mut sequence);
        if is_asked_for {
            token = sequence.step(&[token], PLAIN, &[]).0;
        }
        let saved_at = sequence.pos;
        sequence.step(&[token], AHEAD, &[(0, Save)]);
        sequence.pos = saved_at;
        sequence.step(&[7], PLAIN, &[(0, Restore)]);
        sequence.guess(5);
    }
}

#[test]
fn a_restored_page_is_not_missed() {
    let mut sequence = Sequence::new(&as_hardware(&open(wgpu::Limits::defaults())));
    block_on(sequence.twins.gpu.allocate_slots(1)).unwrap();
    block_on(sequence.twins.cpu.allocate_slots(1)).unwrap();
    let step_after = |sequence: &mut Sequence, token: u32, direction: Direction| {
        let (tokens, pick) = ([token], Pick { logprobs: Some(0), ..Pick::greedy(TOKENS) });
        let step = Step::new(sequence.pos, Input::Tokens(&tokens), Wanted::token(&pick));
        let step = Step { copies: &[PageCopy { page: 0, slot: 0, direction }], ..step };
        crate::sampling::agree_on_picks(sequence.twins.run(step), std::slice::from_ref(&pick));
    };
    sequence.read(9, 0, &[]);
    step_after(&mut sequence, 7, Save);
    let token = under_way(&mut sequence);
    step_after(&mut sequence, token, Restore);
}

#[test]
fn a_failed_pick_starts_nothing_that_matters() {
    let mut sequence = Sequence::new(&as_hardware(&small_gpu()));
    let token = under_way(&mut sequence);
    let picks = &[Pick { mask: Some(vec![0; 32]), ..Pick::greedy(TOKENS) }];
    let want = Wanted::Tokens { picks, ahead: true };
    let failed = block_on(sequence.twins.gpu.step(Step::new(5, Input::Tokens(&[token]), want)));
    assert_eq!(failed.unwrap_err().code, Code::BadRequest);
    assert_eq!(under_way(&mut sequence), token);
    sequence.guess(5);
}

#[test]
fn only_a_real_adapter_goes_ahead() {
    let gpu = small_gpu();
    let submits = Sequence::new(&gpu).step(&[7], AHEAD, &[]).1.submits;
    assert_eq!(submits, if gpu.is_software() { 1 } else { 2 });
}
