//! A pass with drafts gives what plain decoding gives, and so do the passes after a rejection.

use futures::executor::block_on;
use pooled_engine::fixtures::{self, Arch, Files, Gguf};
use pooled_engine::{Device, WeightType};
use pooled_protocol::options::Quant;
use pooled_protocol::pass::CacheOp::{self, Checkpoint, Restore, Rewind, RollBack, Save};
use pooled_protocol::pass::{
    MAX_DRAFTS, Outcome, Pass, Pick, Picked, Rows, Stage, Values, Want, Wire,
};
use pooled_protocol::problem::Code;

use crate::ring::{Ring, largest_difference, prompt};
use crate::{GPU, assert_refused};

/// No prompt has it.
pub const WRONG: u32 = 383;

/// A pass's drafts, and how many of them are wrong.
type Round = (usize, usize);

/// Reads on through one text, and holds each result to plain decoding's.
struct Reader<'a> {
    ring: Ring,
    plain: &'a [Picked],
    /// How far a log-probability may be off.
    tolerance: f32,
    pos: usize,
}

fn pick_after(pos: usize) -> Pick {
    Pick { logprobs: Some(3), temperature: 0.9, random: pos as u64, ..Pick::greedy(384) }
}

/// The text's token at `pos`, and drafts after it.
pub fn drafted(ops: &[CacheOp], pos: usize, (drafts, wrong): Round) -> Pass {
    let mut tokens = prompt(pos + 1 + drafts - wrong).split_off(pos);
    tokens.resize(1 + drafts, WRONG);
    let want = Want::Tokens { picks: (pos..=pos + drafts).map(pick_after).collect(), ahead: false };
    let ops = [&[RollBack(pos as u32)], ops].concat();
    Pass { pos: pos as u32, ops, rows: Rows::Tokens(tokens), want }
}

fn picked(ring: &mut Ring, pass: Pass) -> Vec<Picked> {
    match ring.pass(pass) {
        Ok(Outcome::Tokens(picked)) => picked,
        other => panic!("expected tokens, got {other:?}"),
    }
}

impl Reader<'_> {
    fn read(&mut self, ops: &[CacheOp], round: Round) {
        let pass = drafted(ops, self.pos, round);
        self.expect(pass, round);
    }

    fn expect(&mut self, pass: Pass, round @ (drafts, wrong): Round) {
        let results = picked(&mut self.ring, pass);
        assert_eq!(results.len(), 1 + drafts);
        let figures = |Picked { logprobs, .. }: &Picked| {
            let logprobs = logprobs.as_ref().unwrap();
            logprobs.top.iter().map(|top| top.1).chain([logprobs.chosen]).collect::<Vec<_>>()
        };
        for result in &results[..=drafts - wrong] {
            let (plain, pos) = (&self.plain[self.pos], self.pos);
            assert_eq!(result.token, plain.token, "at {pos}, in {round:?}");
            let error = largest_difference(&figures(result), &figures(plain));
            assert!(error <= self.tolerance, "off by {error} at {pos}, in {round:?}");
            self.pos += 1;
        }
    }

    /// Puts the text aside straight after a rejection, and comes back to it from another.
    fn leave_and_return(&mut self, round: Round) {
        self.read(&[], round);
        let (pos, recurrent) = (self.pos as u32, self.ring.0[0].checkpoints().is_some());
        let if_recurrent = |op| Vec::from_iter(recurrent.then_some(op));
        let aside = [vec![RollBack(pos), Save { page: 0, slot: 0 }], if_recurrent(Checkpoint(1))];
        let ops = [aside.concat(), vec![RollBack(0)]].concat();
        picked(&mut self.ring, Pass { ops, ..drafted(&[], 0, (2, 2)) });
        let ops = [vec![Restore { page: 0, slot: 0 }], if_recurrent(Rewind(1))].concat();
        self.expect(Pass { ops, ..drafted(&[], self.pos, (1, 0)) }, (1, 0));
    }
}

fn check(arch: Arch, device: &Device, tolerance: f32, rounds: &[Round], interrupted: &[Round]) {
    let file = match arch.is_hybrid() {
        true => Gguf::with_draft(arch, WeightType::Q8_0, 2),
        false => Gguf::new(arch, WeightType::Q8_0, 2),
    };
    let files = Files::gguf(file.to_bytes());
    let mut split = Ring::split(&files, Quant::None, device, &[1, 2], Wire::F32);
    let taken = rounds.iter().chain(interrupted).map(|(drafts, wrong)| 1 + drafts - wrong);
    let length = taken.sum::<usize>() + 3 * interrupted.len() + 3;
    let plain: Vec<_> =
        (0..length).flat_map(|pos| picked(&mut split, drafted(&[], pos, (0, 0)))).collect();

    for mut ring in [Ring::drafting(&files, device), split] {
        ring.0.iter_mut().for_each(|stage| block_on(stage.allocate_slots(1)).unwrap());
        let mut reader = Reader { ring, plain: &plain, tolerance, pos: 0 };
        interrupted.iter().for_each(|&round| reader.leave_and_return(round));
        rounds.iter().for_each(|&round| reader.read(&[], round));
        // A checkpoint takes in the last drafts, and the same pass goes on from them.
        let recurrent = reader.ring.0[0].checkpoints().is_some();
        reader.read(&Vec::from_iter(recurrent.then_some(Checkpoint(0))), (0, 0));
        reader.read(&[], (0, 0));
    }
}

fn every_rejection(drafts: usize) -> impl Iterator<Item = Round> {
    (0..=drafts).map(move |wrong| (drafts, wrong))
}

#[test]
fn on_the_cpu_drafts_change_no_bit_however_many_are_rejected() {
    // They lead past the first page.
    let rounds = [MAX_DRAFTS, 0, 1, 2, 3, 4, 7, 11].into_iter().flat_map(every_rejection);
    let (rounds, interrupted) =
        (Vec::from_iter(rounds.chain([(3, 1)])), Vec::from_iter(every_rejection(4)));
    Arch::ALL.into_iter().for_each(|arch| check(arch, &Device::Cpu, 0.0, &rounds, &interrupted));
}

#[test]
fn on_the_gpu_drafts_change_no_token_however_many_are_rejected() {
    let rounds = Vec::from_iter(every_rejection(3).chain([(0, 0), (MAX_DRAFTS, 9), (3, 1)]));
    Arch::ALL.into_iter().for_each(|arch| check(arch, &GPU, 0.01, &rounds, &[(3, 1), (3, 3)]));
}

fn hybrid(cuts: &[u32]) -> Ring {
    let files = Files::gguf(fixtures::gguf(Arch::Qwen35, WeightType::Q8_0, 2));
    Ring::split(&files, Quant::None, &Device::Cpu, cuts, Wire::F32)
}

#[test]
fn drafts_may_end_a_pass_of_many_rows() {
    for cuts in [&[][..], &[2]] {
        let mut ring = hybrid(cuts);
        ring.logits(0, &prompt(20), usize::MAX);
        let expected = [(20, (3, 1)), (23, (0, 0))]
            .map(|(pos, round)| picked(&mut ring, drafted(&[], pos, round)));
        let rows = Rows::Tokens([prompt(23), vec![WRONG]].concat());
        let long = Pass { pos: 0, ops: vec![RollBack(0)], rows, ..drafted(&[], 20, (3, 1)) };
        assert_eq!([long, drafted(&[], 23, (0, 0))].map(|pass| picked(&mut ring, pass)), expected);
    }
}

#[test]
fn recurrent_state_gives_back_only_the_last_passs_drafts() {
    // The last stage has no state of its own.
    let mut ring = hybrid(&[3]);
    picked(&mut ring, drafted(&[], 0, (4, 0)));
    picked(&mut ring, drafted(&[], 5, (3, 0)));
    let no_way_back = ["goes back only to 0 or a checkpoint"];
    assert_refused(ring.pass(drafted(&[], 5, (0, 0))), Code::BadRequest, &no_way_back);
    let late = Pass { ops: vec![Checkpoint(0), RollBack(7)], ..drafted(&[], 7, (0, 0)) };
    assert_refused(ring.pass(late), Code::BadRequest, &no_way_back);

    let in_two_steps = Pass { ops: vec![RollBack(8), RollBack(6)], ..drafted(&[], 6, (0, 0)) };
    let result = picked(&mut ring, in_two_steps);
    assert_refused(ring.pass(drafted(&[], 6, (0, 0))), Code::BadRequest, &no_way_back);
    ring.logits(0, &prompt(6), usize::MAX);
    assert_eq!(picked(&mut ring, drafted(&[], 6, (0, 0))), result);
}

#[test]
fn a_bad_count_of_picks_is_refused_and_changes_nothing() {
    let [mut ring, mut twin] = [(); 2].map(|()| hybrid(&[2]));
    for ring in [&mut ring, &mut twin] {
        picked(ring, drafted(&[], 0, (3, 2)));
    }
    let of_head = |count: u32| {
        let values = Values::pack(&vec![0.5; 256 * count as usize], Wire::F32);
        Rows::Activations { layer: 4, count, values }
    };
    let cases = [
        (Rows::Tokens(vec![7; 2]), 0, "0 picks, not 1 to 2"),
        (Rows::Tokens(vec![7; 2]), 3, "3 picks, not 1 to 2"),
        (Rows::Tokens(vec![7; 40]), 17, "17 picks, not 1 to 16"),
        (of_head(2), 3, "3 picks, not 1 to 2"),
    ];
    for (rows, picks, fault) in cases {
        let want = Want::Tokens { picks: vec![pick_after(0); picks], ahead: false };
        let pass = Pass { rows, want, ..drafted(&[], 1, (0, 0)) };
        assert_refused(ring.pass(pass), Code::BadRequest, &[fault]);
    }
    let [next, expected] = [ring, twin].map(|mut ring| picked(&mut ring, drafted(&[], 2, (1, 0))));
    assert_eq!(next, expected);
}
