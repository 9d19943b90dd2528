//! Stages that stand in for a model and keep to the mask.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use pooled_generate::Vocabulary;
use pooled_protocol::pass::*;
use pooled_protocol::problem::Problem;

/// What a random walk sometimes tries to write, so that it ends and meets the tricky places.
const URGES: &[&str] = &[
    "\"",
    "\"",
    "\"}",
    "}",
    "]",
    ", ",
    "\n",
    "\\n",
    "\\n",
    "\\",
    "\\u00e9",
    "\\ud83d\\ude42",
    "é🙂",
    "1",
    "null",
    "\n</parameter>\n",
    "\n</parameter>\n",
    "\n</parameter>\n",
    "</parameter>",
    "</function>\n",
    ">\n",
    "<tool_call>",
    "</think>",
    "",
];

pub enum Mind {
    /// The longest allowed token of what is left to say, and then the end of the turn.
    Says(Vec<u8>),
    /// These very tokens, the prompt included.
    Recites(Vec<u32>),
    Wanders {
        random: fastrand::Rng,
        urge: &'static [u8],
    },
}

pub struct Model {
    pub mind: Mind,
    pub prompt: usize,
    pub sequence: Vec<u32>,
    /// For each pick, whether it had a mask.
    pub masked: Vec<bool>,
    vocabulary: Vocabulary,
    ids: HashMap<Vec<u8>, u32>,
    end: u32,
}

#[derive(Clone)]
pub struct Shared(pub Rc<RefCell<Model>>);

impl Shared {
    pub fn new(vocabulary: Vocabulary) -> Self {
        let tokens = 0..vocabulary.size();
        let ids = tokens.clone().map(|token| (vocabulary.bytes(token).into(), token)).collect();
        let end = tokens.rev().find(|&token| vocabulary.ends_turn(token)).unwrap();
        let (mind, sequence, masked) = (Mind::Says(Vec::new()), Vec::new(), Vec::new());
        Self(Rc::new(RefCell::new(Model {
            mind,
            prompt: 0,
            sequence,
            masked,
            vocabulary,
            ids,
            end,
        })))
    }
}

impl Stage for Shared {
    fn max_rows(&self) -> u32 {
        4_096
    }

    async fn run(&mut self, pass: Pass) -> Result<Outcome, Problem> {
        let mut model = self.0.borrow_mut();
        let Rows::Tokens(tokens) = pass.rows else { panic!("a ring of one passes tokens") };
        let (sure, drafts) = tokens.split_at(tokens.len() - pass.want.drafts());
        model.sequence.truncate(pass.pos as usize);
        model.sequence.extend(sure);
        let mut all = Vec::new();
        for (row, pick) in pass.want.picks().iter().enumerate() {
            model.masked.push(pick.mask.is_some());
            let token = model.pick(pick);
            let logprobs = pick.logprobs.map(|_| PickedLogprobs { chosen: -1.0, top: Vec::new() });
            all.push(Picked { token, logprobs });
            if drafts.get(row) != Some(&token) {
                all.resize(drafts.len() + 1, Picked { token, logprobs: None });
                return Ok(Outcome::Tokens(all));
            }
            model.sequence.push(token);
        }
        Ok(Outcome::Cached)
    }
}

impl Model {
    pub fn said(&self) -> Vec<u8> {
        self.sequence[self.prompt..]
            .iter()
            .flat_map(|&t| self.vocabulary.bytes(t))
            .copied()
            .collect()
    }

    fn pick(&mut self, pick: &Pick) -> u32 {
        let allows = |token: &u32| {
            pick.mask
                .as_ref()
                .is_none_or(|mask| mask[*token as usize / 32] >> (token % 32) & 1 == 1)
        };
        let start_of = |text: &[u8]| match text {
            [] => Some(self.end).filter(allows),
            _ => (1..=text.len().min(32))
                .rev()
                .filter_map(|n| self.ids.get(&text[..n]))
                .copied()
                .find(allows),
        };
        let token = match &mut self.mind {
            Mind::Says(_) => {
                let Mind::Says(text) = &self.mind else { unreachable!() };
                text.strip_prefix(self.said().as_slice()).and_then(start_of)
            }
            Mind::Recites(tokens) => {
                let rest = tokens.strip_prefix(self.sequence.as_slice());
                rest.and_then(|rest| rest.first()).copied().filter(allows)
            }
            Mind::Wanders { random, urge } => {
                let is_new = urge.is_empty() && random.u8(..3) > 0;
                if is_new {
                    *urge = random.choice(URGES).unwrap().as_bytes();
                }
                let urged = start_of(urge).filter(|_| is_new || !urge.is_empty());
                *urge = urged.map_or(&[], |token| &urge[self.vocabulary.bytes(token).len()..]);
                let first = random.u32(..pick.vocabulary);
                let mut everywhere = (first..pick.vocabulary).chain(0..first);
                let mut guesses = (0..64).map(|_| random.u32(..400));
                urged
                    .or_else(|| guesses.by_ref().take(first as usize % 2 * 64).find(allows))
                    .or_else(|| everywhere.find(allows))
            }
        };
        token.unwrap_or_else(|| panic!("refused after {:?}", String::from_utf8_lossy(&self.said())))
    }
}
