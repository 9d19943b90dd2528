//! Executors that share no memory give the same bits however many they are. A tab's Workers are
//! such a team; here its members are threads, and its board is channels.

use std::sync::mpsc::{Receiver, Sender, channel};

use futures::FutureExt;
use futures::executor::block_on;
use futures::future::LocalBoxFuture;
use pooled_engine::cpu::{Board, follow};
use pooled_engine::fixtures::{self, Arch, Files, Gguf};
use pooled_engine::{Device, LoadedStage, StagePlan, WeightType};
use pooled_protocol::pass::CacheOp::{Checkpoint, Restore, Rewind, RollBack, Save};
use pooled_protocol::pass::{Drafting, Outcome, Pick, Stage, Want};
use pooled_protocol::problem::{Code, Problem};

use crate::drafts::drafted;
use crate::ring::{Ring, largest_difference, prompt};
use crate::{assert_refused, open};

struct Channels {
    index: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
    /// Exchanges until this member stops.
    life: usize,
}

impl Board for Channels {
    fn index(&self) -> usize {
        self.index
    }

    fn members(&self) -> usize {
        self.to.len()
    }

    fn exchange(&mut self, mail: &mut [Vec<u8>]) -> Result<(), Problem> {
        let stopped = || Problem::new(Code::Internal, "A member has stopped.");
        self.life = self.life.checked_sub(1).ok_or_else(stopped)?;
        self.to.iter().for_each(|to| _ = to.send(mail[self.index].clone()));
        for (letter, from) in mail.iter_mut().zip(&self.from) {
            *letter = from.recv().map_err(|_| stopped())?;
        }
        Ok(())
    }
}

/// The last member stops after `LIFE` exchanges.
fn recruit<const LIFE: usize>(members: usize) -> LocalBoxFuture<'static, Box<dyn Board>> {
    let board = |index| Channels { index, to: Vec::new(), from: Vec::new(), life: usize::MAX };
    let mut boards: Vec<_> = (0..members).map(board).collect();
    boards[members - 1].life = LIFE;
    for (writer, reader) in (0..members * members).map(|n| (n / members, n % members)) {
        let (to, from) = channel();
        boards[writer].to.push(to);
        boards[reader].from.push(from);
    }
    for board in boards.drain(1..) {
        std::thread::spawn(|| block_on(follow(Box::new(board))));
    }
    std::future::ready(Box::new(boards.remove(0)) as Box<dyn Board>).boxed_local()
}

fn team(members: usize) -> Device {
    Device::Team(members, recruit::<{ usize::MAX }>)
}

fn ring(files: &Files, context: u32, device: &Device) -> Ring {
    let model = open(files).unwrap();
    let plan = StagePlan { draft: true, ..StagePlan::whole(&model, context) };
    let mut stage = block_on(LoadedStage::load(&model, files, &plan, device, |_, _| {})).unwrap();
    block_on(stage.allocate_slots(6)).unwrap();
    Ring(vec![stage])
}

#[test]
fn a_long_context_and_its_slots_are_shared_out() {
    // Six pages, so that two stripes have a second segment.
    let (files, tokens) = (Files::gguf(Gguf::slim(Arch::Qwen3, 2).to_bytes()), prompt(1400));
    let alone = ring(&files, 1500, &Device::Cpu).logits(0, &tokens, usize::MAX);
    let expected = ring(&files, 1500, &team(1)).logits(0, &tokens, usize::MAX);
    assert!(largest_difference(&alone, &expected) < 1e-4);
    for (members, chunk) in [(2, 192), (3, 50), (7, 191)] {
        let mut ring = ring(&files, 1500, &team(members));
        assert_eq!(ring.logits(0, &tokens, chunk), expected, "{members} members");

        let saves: Vec<_> = (0..6).map(|page| Save { page, slot: 5 - page }).collect();
        let mut pass = drafted(&[], 0, (0, 0));
        pass.ops.splice(..0, saves);
        ring.pass(pass).unwrap();
        ring.logits(0, &[9; 1400], usize::MAX);
        let mut pass = drafted(&[], 1399, (0, 0));
        pass.ops = (0..6).map(|page| Restore { page, slot: 5 - page }).collect();
        pass.ops.push(RollBack(1399));
        pass.want = Want::Logits;
        assert_eq!(ring.pass(pass), Ok(Outcome::Logits(expected.clone())), "{members} members");
    }
}

#[test]
fn experts_recurrent_state_and_drafts_are_shared_out() {
    let files = Files::gguf(Gguf::with_draft(Arch::Qwen35Moe, WeightType::Q4_K, 2).to_bytes());
    let story = |device: Device, cuts: &[u32]| {
        let mut ring = Ring::split_drafting(&files, &device, cuts);
        let logits = ring.logits(0, &prompt(20), usize::MAX);
        let passes = [drafted(&[], 20, (4, 2)), drafted(&[Checkpoint(0)], 23, (3, 0))];
        let picked = passes.map(|pass| ring.pass(pass).unwrap());
        let picks = vec![Pick::greedy(384); 3];
        let guesses = block_on(ring.0[0].draft(Drafting { pos: 27, token: 5, picks })).unwrap();
        let mut again = drafted(&[], 23, (3, 0));
        again.ops = vec![Rewind(0)];
        assert_eq!(ring.pass(again).as_ref(), Ok(&picked[1]));
        (logits, picked, guesses)
    };
    let expected = story(Device::Cpu, &[]);
    for device in [Device::Threads(1), Device::Threads(3), team(1), team(3), team(5)] {
        assert_eq!(story(device, &[]), expected);
    }
    for cuts in [[0], [2]] {
        assert_eq!(story(team(2), &cuts), expected, "cut at {cuts:?}");
    }
}

#[test]
fn a_member_that_stops_fails_this_pass_and_every_later_one() {
    let files = Files::gguf(fixtures::gguf(Arch::Llama, WeightType::Q8_0, 2));
    let mut ring = ring(&files, 100, &Device::Team(3, recruit::<200>));
    let mut results = (0..20).map(|_| ring.run(0, &[1], Want::Logits));
    let first = results.next().unwrap();
    assert!(first.is_ok());
    let failures: Vec<_> = results.skip_while(|result| *result == first).collect();
    assert!(failures.len() > 1);
    failures.into_iter().for_each(|result| assert_refused(result, Code::Internal, &["stopped"]));
}
