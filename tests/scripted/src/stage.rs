//! Leaves the engine one token to pick: the next of the script.

use std::collections::HashMap;

use pooled_generate::Vocabulary;
use pooled_protocol::pass::{
    CacheOp, Drafting, Outcome, PAGE, Pass, Pick, Picked, Rows, Stage, Want,
};
use pooled_protocol::problem::{Code, Problem};

/// From cues to answers.
pub type Script = HashMap<String, String>;

const NO_REASONING: &str = "<think>\n\n</think>\n\n";

pub struct ScriptedStage<S> {
    engine: S,
    vocabulary: Vocabulary,
    script: Option<Script>,
    letter_a: u32,
    /// The tokens that the engine's cache holds, and those of its slots and checkpoints.
    running: Vec<u32>,
    slots: HashMap<u32, Vec<u32>>,
    checkpoints: HashMap<u32, Vec<u32>>,
}

impl<S: Stage> Stage for ScriptedStage<S> {
    fn max_rows(&self) -> u32 {
        self.engine.max_rows()
    }

    fn slots(&self) -> u32 {
        self.engine.slots()
    }

    fn checkpoints(&self) -> Option<u32> {
        self.engine.checkpoints()
    }

    fn can_draft(&self) -> bool {
        self.script.is_some() && self.engine.can_draft()
    }

    async fn mend(&mut self) -> Result<bool, Problem> {
        self.engine.mend().await
    }

    async fn draft(&mut self, drafting: Drafting) -> Result<Vec<u32>, Problem> {
        self.engine.draft(drafting).await
    }

    async fn run(&mut self, mut pass: Pass) -> Result<Outcome, Problem> {
        if self.script.is_none() {
            let picked = Picked { token: self.letter_a, logprobs: None };
            let wants = pass.want != Want::Nothing;
            return Ok(if wants {
                Outcome::Tokens(vec![picked; pass.want.picks().len()])
            } else {
                Outcome::Cached
            });
        }
        self.follow(&pass);
        let first = self.running.len() - pass.want.drafts();
        if let Want::Tokens { picks, .. } = &mut pass.want {
            for (pick, seen) in picks.iter_mut().zip(first..) {
                let token = self.next_token(&self.running[..seen], pick)?;
                let mut mask = vec![0; pick.vocabulary.div_ceil(32) as usize];
                mask[token as usize / 32] = 1 << (token % 32);
                pick.mask = Some(mask);
                if self.running.get(seen) != Some(&token) {
                    break;
                }
            }
        }
        self.engine.run(pass).await
    }
}

impl<S> ScriptedStage<S> {
    pub fn new(engine: S, vocabulary: Vocabulary, script: Option<Script>) -> Self {
        let letter_a = (0..).find(|&token| vocabulary.bytes(token) == b"a").unwrap();
        let (running, slots, checkpoints) = Default::default();
        Self { engine, vocabulary, script, letter_a, running, slots, checkpoints }
    }

    fn follow(&mut self, pass: &Pass) {
        let start = |page| (page * PAGE) as usize;
        // Pages are saved from it even after earlier ones are restored.
        let found = if pass.ops.is_empty() { Vec::new() } else { self.running.clone() };
        for op in &pass.ops {
            match *op {
                CacheOp::RollBack(to) => self.running.truncate(to as usize),
                CacheOp::Save { page, slot } => {
                    let tokens = found[start(page)..].iter().take(PAGE as usize);
                    self.slots.insert(slot, tokens.copied().collect());
                }
                CacheOp::Restore { page, slot } => {
                    self.running.truncate(start(page));
                    self.running.extend(&self.slots[&slot]);
                }
                CacheOp::Checkpoint(index) => {
                    self.checkpoints.insert(index, self.running.clone());
                }
                CacheOp::Rewind(index) => self.running.clone_from(&self.checkpoints[&index]),
            }
        }
        let Rows::Tokens(tokens) = &pass.rows else { unreachable!("it is the only stage") };
        self.running.extend(tokens);
    }

    /// The longest that both the script and the grammar allow.
    fn next_token(&self, seen: &[u32], pick: &Pick) -> Result<u32, Problem> {
        let (answer, written) = self.place_in_script(seen);
        let rest = answer.as_bytes().strip_prefix(&written[..]);
        let fits = |&token: &u32| {
            let (word, bytes) = (token as usize / 32, self.vocabulary.bytes(token));
            let allowed = pick.mask.as_ref().is_none_or(|mask| mask[word] >> (token % 32) & 1 == 1);
            allowed
                && match rest {
                    Some([]) => self.vocabulary.ends_turn(token),
                    Some(rest) => !bytes.is_empty() && rest.starts_with(bytes),
                    None => false,
                }
        };
        let tokens = (0..pick.vocabulary).filter(fits);
        tokens.max_by_key(|&token| self.vocabulary.bytes(token).len()).ok_or_else(|| {
            let written = String::from_utf8_lossy(&written);
            Problem::new(Code::Internal, format!("{answer:?} cannot go on from {written:?}"))
        })
    }

    /// The answer that is due, and how much of it is written.
    fn place_in_script(&self, seen: &[u32]) -> (&str, Vec<u8>) {
        let bytes = |&token: &u32| self.vocabulary.bytes(token);
        let last_control = seen.iter().rposition(|token| bytes(token).is_empty());
        let (prompt, turn) = seen.split_at(last_control.expect("the template is ChatML"));
        let [prompt, turn] =
            [prompt, turn].map(|part| part.iter().flat_map(bytes).copied().collect::<Vec<_>>());
        let turn = &turn["assistant\n".len()..];
        let written = turn.strip_prefix(NO_REASONING.as_bytes()).unwrap_or(turn);

        let prompt = String::from_utf8_lossy(&prompt);
        let cues = self.script.iter().flatten();
        let cued = cues.filter_map(|(cue, answer)| Some((prompt.rfind(cue)?, answer))).max();
        (cued.map_or("No cue.", |(_, answer)| answer), written.into())
    }
}
