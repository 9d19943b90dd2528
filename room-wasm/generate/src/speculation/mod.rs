//! Decides before each pass whether to guess the next tokens, from where, and how many.
//!
//! A draft only saves time. Every token is picked as it would be without drafts, with the same
//! random number, and a draft stays where it equals that pick. So whatever is decided here, the
//! answer is the same.

mod costs;
mod lookup;
mod odds;

use std::time::Duration;

use self::costs::{Costs, DEPTHS};
use self::lookup::Echo;
use self::odds::{Odds, Source};

/// The speed over plain decoding that drafts must promise, since both are estimates.
const WORTHWHILE: f32 = 1.1;

/// What has been learnt of drafts on this model and these devices.
#[derive(Default)]
pub struct Speculator {
    has_draft_layer: bool,
    costs: Costs,
    odds: Odds,
    /// Whether a stage may be at work on a plain pass, which drafts would throw away.
    is_ahead: bool,
}

/// For one pass.
pub struct Plan {
    pub drafts: Drafts,
    /// No drafts are in sight for the next pass either.
    pub ahead: bool,
    echo: Echo,
}

pub enum Drafts {
    /// Perhaps none.
    Copied(Vec<u32>),
    /// So many are to be asked of the draft layer.
    Guessed(usize),
}

/// What came of a [`Plan`].
#[derive(Clone, Copy)]
pub struct Round<'a> {
    /// The drafts, and the time that it took to get them.
    pub drafted: (&'a [u32], Duration),
    /// How many of them were run, and the time of their pass.
    pub checked: (usize, Duration),
    pub picked: &'a [u32],
}

impl Speculator {
    pub fn new(has_draft_layer: bool) -> Self {
        Self { has_draft_layer, ..Self::default() }
    }

    pub fn begin_answer(&mut self) {
        self.costs.forget_pace();
        self.is_ahead = false;
    }

    /// `text` ends with the token that the pass reads first, and it has `room` for drafts.
    pub fn plan(&mut self, text: &[u32], room: usize, may_run_ahead: bool) -> Plan {
        let echo = lookup::find(text);
        let may_draft = !self.is_ahead && !self.costs.needs_plain_pass();
        let drafts = match self.best(echo.length, room).filter(|_| may_draft) {
            Some((Source::DraftLayer, count)) => Drafts::Guessed(count),
            Some((Source::Echo(_), count)) => Drafts::Copied(echo.next[..count].into()),
            None => Drafts::Copied(Vec::new()),
        };
        let is_plain = matches!(&drafts, Drafts::Copied(tokens) if tokens.is_empty());
        // One more token lengthens the longest echo by one at most.
        self.is_ahead = may_run_ahead && is_plain && self.best(echo.length + 1, room).is_none();
        Plan { drafts, ahead: self.is_ahead, echo }
    }

    pub fn learn(&mut self, Plan { drafts, echo, .. }: &Plan, round: Round) {
        let Round { drafted: (guesses, guessing), checked: (checked, time), picked } = round;
        self.odds.learn(Source::Echo(echo.length), &echo.next, picked);
        if let &Drafts::Guessed(count) = drafts {
            // A layer that fails is not asked again.
            self.has_draft_layer = !guesses.is_empty();
            self.costs.time_guesses(count, guessing);
            self.odds.learn(Source::DraftLayer, guesses, picked);
        }
        self.odds.fade();
        self.costs.time_pass(checked, time);
    }

    /// The drafts that give the most tokens for their time, if that is worthwhile.
    fn best(&self, echo: usize, room: usize) -> Option<(Source, usize)> {
        let echo = (echo > 0).then_some((Source::Echo(echo), 0.0));
        let layer = self.has_draft_layer.then(|| (Source::DraftLayer, self.costs.guess()));
        let options = echo.into_iter().chain(layer).flat_map(|(source, each)| {
            let depths = DEPTHS.into_iter().enumerate().filter(|&(_, count)| count <= room);
            depths.map(move |(depth, count)| {
                let cost = self.costs.check(depth) + each * count as f32;
                (self.odds.expected_tokens(source, count) / cost, source, count)
            })
        });
        let (speed, source, count) = options.max_by(|a, b| a.0.total_cmp(&b.0))?;
        (speed >= WORTHWHILE).then_some((source, count))
    }
}
