//! Stages that hold each pass to the contract, and answer from a script.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use pooled_generate::{Ring, fixtures};
use pooled_protocol::pass::*;
use pooled_protocol::problem::{Code, Problem};

use crate::cache::slots::Slots;
use crate::cache::state::State;

/// The stage after the first takes this many rows, and a ring of one as well.
pub const MAX_ROWS: u32 = 8;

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
    /// Those of a ring that is made from now on.
    pub slots: u32,
    /// Likewise. With any number, the ring has recurrent state.
    pub checkpoints: Option<u32>,
}

/// Runs one layer. Its activations are the tokens' ids.
pub struct Scripted {
    layer: u32,
    layers: u32,
    cache: Vec<u32>,
    slots: Slots,
    state: Option<State>,
    hand: Rc<RefCell<Stagehand>>,
}

pub fn ring(layers: u32, hand: &Rc<RefCell<Stagehand>>) -> Ring<Scripted> {
    let stage = |layer| {
        // The ring has to go by the stage with the fewest.
        let slots = Slots::new(hand.borrow().slots + layers - 1 - layer);
        let state = hand.borrow().checkpoints.map(|count| State::new(count + layers - 1 - layer));
        Scripted { layer, layers, cache: Vec::new(), slots, state, hand: hand.clone() }
    };
    Ring::new((0..layers).map(stage).collect())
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

    async fn run(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        let (layer, tokens) = match &pass.rows {
            Rows::Tokens(tokens) => {
                self.hand.borrow_mut().passes.push(pass.clone());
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
        self.state.iter_mut().for_each(|state| state.read(&self.cache, tokens));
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
        if self.hand.borrow().failing_pass == this {
            self.lose_everything();
            return Err(Problem::new(Code::GpuLost, "lost"));
        }
        Ok(())
    }

    /// The chosen token's log-probability is minus its id.
    fn head(&self, want: Want) -> Outcome {
        let Want::Token(pick) = want else { return Outcome::Cached };
        assert_eq!(self.layer, 0, "only the first stage has the head");
        assert!(pick.nudges.is_sorted_by(|a, b| a.token < b.token), "one nudge for each token");
        let mut hand = self.hand.borrow_mut();
        let token = hand.script.pop_front().unwrap_or(fixtures::IM_END);
        let logprobs = pick.logprobs.map(|count| PickedLogprobs {
            chosen: -(token as f32),
            top: (b'a'..).take(count.into()).map(|id| (id.into(), -1.0)).collect(),
        });
        hand.picks.push((pick, self.cache.clone()));
        Outcome::Token(Picked { token, logprobs })
    }
}
