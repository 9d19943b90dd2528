//! Random jobs of several owners, with cancels and failures. The stages check every copy and
//! their recurrent state, and the rig what the model saw.

use fastrand::Rng;
use pooled_protocol::invite::PublicKey;
use pooled_protocol::pass::{PAGE, Rows};
use pooled_protocol::request::Request;

use super::rig::{Rig, text};
use crate::harness::ask;

const JOBS: usize = 120;
const LONGEST: usize = 6 * PAGE as usize;
/// More than the jobs can fill.
const PLENTY: u32 = 2000;

struct Simulation {
    rng: Rng,
    rig: Rig,
    slots: u32,
    checkpoints: Option<u32>,
    /// For each owner, every sequence that the stages have read since the last failure.
    read: [Vec<String>; 3],
    /// Whose the running sequence is.
    running: Option<usize>,
    /// Of every owner, so that one may well repeat another's.
    prompts: Vec<String>,
    restored_pages: usize,
}

#[test]
fn the_stages_always_hold_what_is_claimed() {
    simulate(0..45, None);
}

#[test]
fn recurrent_state_is_always_that_of_the_claimed_tokens() {
    for (round, checkpoints) in (0..).zip([0, 1, 2, 3, 8, PLENTY]) {
        simulate(9 * round..9 * (round + 1), Some(checkpoints));
    }
}

fn simulate(seeds: std::ops::Range<u64>, checkpoints: Option<u32>) {
    for (seed, slots) in seeds.zip([0, 1, 2, 3, 4, 6, 9, 14, PLENTY].into_iter().cycle()) {
        println!("seed {seed}, {slots} slots, {checkpoints:?} checkpoints");
        let mut rng = Rng::with_seed(seed);
        let mut simulation = Simulation {
            rig: Rig::with(rng.u32(1..=3), slots, checkpoints),
            rng,
            slots,
            checkpoints,
            read: Default::default(),
            running: None,
            prompts: vec![String::new()],
            restored_pages: 0,
        };
        (0..JOBS).for_each(|_| simulation.job());
        if checkpoints.is_none_or(|count| count >= 8 && slots >= 9) {
            assert_eq!(simulation.restored_pages > 0, slots > 1);
        }
    }
}

impl Simulation {
    fn job(&mut self) {
        let (owner, prompt) = (self.rng.usize(..4).saturating_sub(1), self.prompt());
        let script: String = (0..3).map(|_| self.letters(0..20) + "»").collect();
        let request = Request {
            choices: self.rng.u8(1..=3),
            max_tokens: self.rng.u32(..40).saturating_sub(5),
            cache_scope: (owner / 2).to_string(),
            ..ask(&prompt)
        };
        self.rig.asker = PublicKey([owner as u8 % 2; 32]);
        self.rig.passes_allowed = self.one_in(6);
        let (failing, hanging) = (self.one_in(25), self.one_in(25));
        let mut hand = self.rig.hand.borrow_mut();
        (hand.failing_pass, hand.hanging_pass) = (failing, hanging);
        drop(hand);

        let cached = self.rig.run(&request, &script);
        self.check(owner, &prompt, cached);
        self.check_choices(&prompt);
        self.record(owner, &prompt);
        let passes = self.rig.hand.borrow().passes.len();
        if failing.into_iter().chain(hanging).any(|pass| pass < passes) {
            (self.read, self.running) = Default::default();
        }
    }

    /// Never more than the owner's own, all of that where slots abound, and never less than runs.
    /// Recurrent state is found only where it was left or copied, at the end of what was read.
    fn check(&self, owner: usize, prompt: &str, cached: usize) {
        let reusable = prompt[..prompt.len() - 1].bytes();
        let shared = |read: &String| {
            let length = read.bytes().zip(reusable.clone()).take_while(|(a, b)| a == b).count();
            if self.checkpoints.is_none() || length == read.len() { length } else { 0 }
        };
        let most = self.read[owner].iter().map(shared).max().unwrap_or(0);
        let running = self.read[owner].last().filter(|_| self.running == Some(owner));
        let abound = self.slots == PLENTY && self.checkpoints.is_none_or(|count| count == PLENTY);
        let least = if abound { most } else { running.map_or(0, shared) };
        assert!((least..=most).contains(&cached), "{cached} cached, not {least} to {most}");
    }

    /// One checkpoint is enough for the further choices to read little again.
    fn check_choices(&self, prompt: &str) {
        let hand = self.rig.hand.borrow();
        let back = hand.passes.windows(2).filter(|pair| pair[1].pos <= pair[0].pos);
        let most = back.map(|pair| prompt.len() - pair[1].pos as usize).max().unwrap_or(0);
        assert!(most <= 64 || self.checkpoints == Some(0), "a choice read {most} tokens again");
    }

    fn record(&mut self, owner: usize, prompt: &str) {
        let read = &mut self.read[owner];
        for pass in &self.rig.hand.borrow().passes {
            let Rows::Tokens(tokens) = &pass.rows else { panic!("a pass starts with tokens") };
            if !pass.ops.is_empty() {
                read.push(prompt[..pass.pos as usize].into());
            }
            *read.last_mut().unwrap() += &text(tokens);
            self.running = Some(owner);
        }
        self.prompts.extend(read.last().cloned());
        self.restored_pages += self.rig.copies().1.len();
    }

    /// Repeats, extends or branches from an earlier one, often at the edge of a page.
    fn prompt(&mut self) -> String {
        let recent = self.prompts.len().saturating_sub(8);
        let mut prompt = self.prompts[self.rng.usize(recent..self.prompts.len())].clone();
        match self.rng.u8(..6) {
            0 => prompt.truncate(self.rng.usize(..=prompt.len())),
            1 => prompt.truncate(self.edge() - 1),
            _ => {}
        }
        if prompt.is_empty() || self.rng.u8(..5) > 0 {
            prompt += &self.letters(1..600);
        }
        for _ in 0..self.rng.u8(..3) {
            let opening = self.rng.choice([")\n(a\n", ")\n(a\n^", ")\n(b\n"]).unwrap();
            let longest = if self.rng.bool() { 1 } else { 150 };
            prompt += &(opening.to_string() + &self.letters(0..longest));
        }
        prompt.truncate(if self.rng.u8(..4) == 0 { self.edge() } else { LONGEST });
        if prompt.trim_end().ends_with('^') {
            // Or the prompter would close the reasoning.
            prompt.push('a');
        }
        prompt
    }

    /// A length within 2 of a page's edge, and at least 1.
    fn edge(&mut self) -> usize {
        (self.rng.usize(..6) * PAGE as usize + self.rng.usize(..5)).saturating_sub(2).max(1)
    }

    /// Of so few kinds that unrelated texts often start alike.
    fn letters(&mut self, count: std::ops::Range<usize>) -> String {
        (0..self.rng.usize(count)).map(|_| self.rng.char('a'..='b')).collect()
    }

    /// Now and then, the index of a pass.
    fn one_in(&mut self, jobs: u8) -> Option<usize> {
        (self.rng.u8(..jobs) == 0).then(|| self.rng.usize(..60).saturating_sub(10))
    }
}
