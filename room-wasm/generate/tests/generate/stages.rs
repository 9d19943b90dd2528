//! Stages that hold each pass to the contract, and answer from a script.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use pooled_generate::fixtures;
use pooled_protocol::pass::*;
use pooled_protocol::problem::{Code, Problem};

use crate::cache::slots::Slots;
use crate::cache::state::State;
use crate::ring::Ring;

/// The stage after the first takes this many rows, and a ring of one as well.
pub const MAX_ROWS: u32 = 8;
/// In no script.
const WRONG: u32 = b'~' as u32;
const GUESS_MILLIS: u32 = 10;

/// What a test and its stages share.
#[derive(Default)]
pub struct Stagehand {
    /// The tokens to pick; after them, the end of the turn.
    pub script: VecDeque<u32>,
    /// As they entered the ring.
    pub passes: Vec<Pass>,
    /// Each pick, with the sequence that the caches held for it.
    pub picks: Vec<(Pick, Vec<u32>)>,
    /// The last stage loses its cache and fails in the pass of this index.
    pub failing_pass: Option<usize>,
    /// The last stage never returns from the pass of this index.
    pub hanging_pass: Option<usize>,
    /// A device is lost in the passes of these indices, and every stage starts afresh.
    pub lost_passes: Vec<usize>,
    /// No new deal is made after that.
    pub stays_broken: bool,
    pub is_broken: bool,
    /// Those of a ring that is made from now on.
    pub slots: u32,
    /// Likewise. With any number, the ring has recurrent state.
    pub checkpoints: Option<u32>,
    pub draft_layer: Option<DraftLayer>,
    /// The milliseconds that a pass of so many rows takes, if not 1.
    pub pass_time: Option<fn(usize) -> u32>,
    pub clock: Clock,
}

/// Peeks at the script for this share of its guesses.
pub struct DraftLayer {
    pub right: f32,
    pub rng: fastrand::Rng,
}

#[derive(Clone)]
pub struct Clock(Rc<Cell<Instant>>);

/// Runs one layer. Its activations are the tokens' ids.
pub struct Scripted {
    layer: u32,
    layers: u32,
    cache: Vec<u32>,
    slots: Slots,
    state: Option<State>,
    hand: Rc<RefCell<Stagehand>>,
}

pub fn ring(layers: u32, hand: &Rc<RefCell<Stagehand>>) -> Ring {
    let stage = |layer| {
        // The ring has to go by the stage with the fewest.
        let slots = Slots::new(hand.borrow().slots + layers - 1 - layer);
        let state = hand.borrow().checkpoints.map(|count| State::new(count + layers - 1 - layer));
        Scripted { layer, layers, cache: Vec::new(), slots, state, hand: hand.clone() }
    };
    Ring((0..layers).map(stage).collect())
}

impl Stage for Scripted {
    fn max_rows(&self) -> u32 {
        if self.layer == 1 || self.layers == 1 { MAX_ROWS } else { 2 * MAX_ROWS }
    }

    fn slots(&self) -> u32 {
        self.slots.count()
    }

    fn checkpoints(&self) -> Option<u32> {
        self.state.as_ref().map(State::checkpoints)
    }

    fn can_draft(&self) -> bool {
        self.hand.borrow().draft_layer.is_some()
    }

    async fn mend(&mut self) -> Result<bool, Problem> {
        let Stagehand { is_broken, stays_broken, .. } = *self.hand.borrow();
        if is_broken && stays_broken {
            std::future::pending::<()>().await;
        }
        if is_broken {
            self.lose_everything();
        }
        self.hand.borrow_mut().is_broken &= self.layer + 1 < self.layers;
        Ok(is_broken)
    }

    async fn draft(&mut self, drafting: Drafting) -> Result<Vec<u32>, Problem> {
        let Stagehand { script, picks, draft_layer, clock, .. } = &mut *self.hand.borrow_mut();
        assert_eq!(drafting.pos as usize, picks.last().unwrap().1.len());
        let DraftLayer { right, rng } = draft_layer.as_mut().unwrap();
        clock.wait(GUESS_MILLIS * drafting.picks.len() as u32);
        let guess = |at| script.get(at).copied().filter(|_| rng.f32() < *right).unwrap_or(WRONG);
        Ok((0..drafting.picks.len()).map(guess).collect())
    }

    async fn run(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        let (layer, tokens) = match &pass.rows {
            Rows::Tokens(tokens) => {
                let mut hand = self.hand.borrow_mut();
                hand.passes.push(pass.clone());
                hand.clock.wait(hand.pass_time.map_or(1, |time| time(tokens.len())));
                (0, tokens.clone())
            }
            Rows::Activations { layer, values, .. } => {
                (*layer, values.unpack().into_iter().map(|id| id as u32).collect())
            }
        };
        if layer == self.layers {
            return Ok(self.head(pass.want));
        }
        assert_eq!(layer, self.layer, "the pass came to the wrong stage");
        self.cache(&pass, &tokens);
        let is_last = layer + 1 == self.layers;
        if is_last {
            self.misbehave().await?;
        }
        if is_last && (layer == 0 || pass.want == Want::Nothing) {
            return Ok(self.head(pass.want));
        }
        let values: Vec<_> = tokens.iter().map(|&id| id as f32).collect();
        let (count, values) = (values.len() as u32, Values::pack(&values, Wire::F32));
        let rows = Rows::Activations { layer: layer + 1, count, values };
        Ok(Outcome::Forward(Pass { rows, ..pass }))
    }
}

impl Scripted {
    fn cache(&mut self, pass: &Pass, tokens: &[u32]) {
        self.slots.apply(&pass.ops, &mut self.cache, self.state.as_mut());
        assert_eq!(pass.pos as usize, self.cache.len(), "the cache does not reach the pass");
        assert!((1..=self.max_rows() as usize).contains(&tokens.len()));
        self.state.iter_mut().for_each(|state| state.read(&self.cache, tokens, pass.want.drafts()));
        self.cache.extend(tokens);
    }

    fn lose_everything(&mut self) {
        self.cache.clear();
        self.slots.clear();
        self.state = self.checkpoints().map(State::new);
    }

    async fn misbehave(&mut self) -> Result<(), Problem> {
        let this = Some(self.hand.borrow().passes.len() - 1);
        if self.hand.borrow().hanging_pass == this {
            self.lose_everything();
            std::future::pending::<()>().await;
        }
        if this.is_some_and(|this| self.hand.borrow().lost_passes.contains(&this)) {
            self.hand.borrow_mut().is_broken = true;
            return Err(Problem::new(Code::DeviceLost, "lost"));
        }
        if self.hand.borrow().failing_pass == this {
            self.lose_everything();
            return Err(Problem::new(Code::GpuLost, "lost"));
        }
        Ok(())
    }

    /// The script moves on only while the drafts keep to it.
    fn head(&self, want: Want) -> Outcome {
        let Want::Tokens { picks, .. } = want else { return Outcome::Cached };
        assert_eq!(self.layer, 0, "only the first stage has the head");
        let (mut hand, mut all) = (self.hand.borrow_mut(), Vec::<Picked>::new());
        let count = picks.len();
        for (pick, seen) in picks.into_iter().zip(self.cache.len() + 1 - count..) {
            if all.last().is_some_and(|picked| picked.token != self.cache[seen - 1]) {
                break;
            }
            all.push(hand.pick(pick, &self.cache[..seen]));
        }
        all.resize(count, Picked { token: WRONG, logprobs: None });
        Outcome::Tokens(all)
    }
}

impl Stagehand {
    /// The chosen token's log-probability is minus its id.
    fn pick(&mut self, pick: Pick, seen: &[u32]) -> Picked {
        assert!(pick.nudges.is_sorted_by(|a, b| a.token < b.token), "one nudge for each token");
        let token = self.script.pop_front().unwrap_or(fixtures::IM_END);
        let logprobs = pick.logprobs.map(|count| PickedLogprobs {
            chosen: -(token as f32),
            top: (b'a'..).take(count.into()).map(|id| (id.into(), -1.0)).collect(),
        });
        self.picks.push((pick, seen.into()));
        Picked { token, logprobs }
    }
}

impl Clock {
    pub fn now(&self) -> Instant {
        self.0.get()
    }

    fn wait(&self, millis: u32) {
        self.0.set(self.now() + Duration::from_millis(millis.into()));
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self(Rc::new(Cell::new(Instant::now())))
    }
}
