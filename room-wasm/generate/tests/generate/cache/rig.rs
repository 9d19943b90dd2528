//! A generator whose stages have slots, and prompts that are exactly their text, a token for each
//! character: `(` opens a turn, `)` ends it, and `^` opens reasoning.

use std::cell::RefCell;
use std::rc::Rc;

use futures::FutureExt;
use pooled_generate::{Generator, Prompter};
use pooled_protocol::event::Event;
use pooled_protocol::invite::PublicKey;
use pooled_protocol::options::Speculate;
use pooled_protocol::pass::{CacheOp, PAGE};
use pooled_protocol::request::Request;

use crate::harness::{ALICE, CONTEXT, Heard, ask, notation, prompter, tokens, with_template};
use crate::ring::Ring;
use crate::stages::{self, Stagehand};

const TEMPLATE: &str = "{% for m in messages %}{{ m.content | replace('(', '<|im_start|>') \
    | replace(')', '<|im_end|>') | replace('^', '<think>') }}{% endfor %}";

pub struct Rig {
    prompter: Prompter,
    generator: Generator<Ring>,
    pub hand: Rc<RefCell<Stagehand>>,
    pub asker: PublicKey,
    /// Cancels the next job after this many passes.
    pub passes_allowed: Option<usize>,
}

impl Rig {
    pub fn new(stages: u32, slots: u32) -> Self {
        Self::with(stages, slots, None)
    }

    pub fn recurrent(stages: u32, slots: u32, checkpoints: u32) -> Self {
        Self::with(stages, slots, Some(checkpoints))
    }

    pub fn with(stages: u32, slots: u32, checkpoints: Option<u32>) -> Self {
        let prompter = prompter(&with_template(TEMPLATE));
        let hand = Rc::new(RefCell::new(Stagehand { slots, checkpoints, ..Stagehand::default() }));
        let generator = Generator::new(
            stages::ring(stages, &hand),
            prompter.vocabulary(),
            CONTEXT,
            Speculate::Off,
        );
        Self { prompter, generator, hand, asker: ALICE, passes_allowed: None }
    }

    /// Returns the cached tokens.
    pub fn ask(&mut self, prompt: &str) -> usize {
        self.run(&ask(prompt), "")
    }

    /// The model says `script`. Returns the cached tokens, having checked that every pick came
    /// after exactly the prompt, and that a finished job reports them.
    pub fn run(&mut self, request: &Request, script: &str) -> usize {
        let job = self.prompter.prepare(request, self.asker).unwrap();
        let prompt = job.tokens().to_vec();
        let mut hand = self.hand.borrow_mut();
        (hand.script, hand.passes, hand.picks) = (tokens(script).into(), Vec::new(), Vec::new());
        drop(hand);
        let mut asker = Heard { passes_allowed: self.passes_allowed.take(), ..Heard::default() };
        self.generator.generate(job, &mut asker).now_or_never();

        let Event::Prefill { done: cached, .. } = asker.events[0] else { panic!("no progress") };
        if let Some(Event::Done(usage)) = asker.events.last() {
            assert_eq!(usage.cached, Some(cached));
        }
        let hand = self.hand.borrow();
        assert!(hand.passes.first().is_none_or(|pass| pass.pos == cached));
        assert!(hand.picks.first().is_none_or(|(_, seen)| *seen == prompt));
        assert!(hand.picks.iter().all(|(_, seen)| seen.starts_with(&prompt)));
        cached as usize
    }

    /// The pages that the last job saved, and those that it restored.
    pub fn copies(&self) -> (Vec<u32>, Vec<u32>) {
        let (mut saved, mut restored) = (Vec::new(), Vec::new());
        for op in self.hand.borrow().passes.iter().flat_map(|pass| &pass.ops) {
            match *op {
                CacheOp::Save { page, .. } => saved.push(page),
                CacheOp::Restore { page, .. } => restored.push(page),
                _ => {}
            }
        }
        (saved, restored)
    }
}

/// The text that the rig reads as `tokens`.
pub fn text(tokens: &[u32]) -> String {
    notation(tokens).replace('«', "(").replace('»', ")").replace('⟨', "^")
}

/// A full page of each letter, then `rest`.
pub fn pages(letters: &str, rest: &str) -> String {
    letters.chars().map(|letter| letter.to_string().repeat(PAGE as usize)).collect::<String>()
        + rest
}
