//! Checks plans and passes, which may come from another device, before an executor sees them.

use std::ops::Range;

use pooled_protocol::limits::MAX_TOP_LOGPROBS;
use pooled_protocol::pass::{Drafting, MAX_DRAFTS, Nudge, PAGE, Pass, Pick, Rows, Values, Want};
use pooled_protocol::problem::{Code, Problem};

use super::ledger::Edit;
use super::{LoadedStage, StagePlan};
use crate::graph::all_finite;
use crate::model::Model;

/// Returns a refusal of the pass unless the condition holds.
macro_rules! require {
    ($holds:expr, $($fault:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::stage::check::refusal(format_args!($($fault)+)));
        }
    };
}
pub(super) use require;

/// Far above any model's activations, and low enough that a norm's sum of squares stays finite. So
/// an overflow is the fault of the stage that it happens in.
const LARGEST_ACTIVATION: f32 = 1e15;

/// Has no early exit, so that it is vectorized.
pub fn are_sound(rows: &[f32]) -> bool {
    rows.iter().fold(true, |sound, value| sound & (value.abs() <= LARGEST_ACTIVATION))
}

pub fn refusal(fault: std::fmt::Arguments) -> Problem {
    Problem::new(Code::BadRequest, format!("A stage refused a pass: {fault}."))
}

/// Where a pass's rows go in.
pub enum Entry<'a> {
    Tokens(&'a [u32], Edit),
    Rows(Vec<f32>, Edit),
    Head(Vec<f32>),
}

impl Model {
    /// Whether the plan is a stage of this model.
    pub fn check(&self, plan: &StagePlan) -> Result<(), Problem> {
        let (Range { start, end }, layers, most) =
            (plan.layers.clone(), self.layers(), self.max_context());
        let message = if !(1..=most).contains(&plan.context) {
            format!(
                "This model has no context of {} tokens: choose a `ctx` up to {most}.",
                plan.context
            )
        } else if end > layers || if plan.ends { start != 0 } else { start >= end } {
            format!(
                "Layers {start} to {end} are no stage of a model of {layers} layers: deal them again."
            )
        } else if plan.draft && !plan.ends {
            "Only the stage with the head can hold the draft layer: deal the layers again.".into()
        } else {
            return Ok(());
        };
        Err(Problem::new(Code::BadOption, message))
    }
}

impl LoadedStage {
    /// Changes nothing, so a refused pass leaves the stage as it was.
    pub(super) fn admit<'a>(&self, pass: &'a Pass) -> Result<Entry<'a>, Problem> {
        if let Want::Tokens { picks, .. } = &pass.want {
            let rows = pass.rows.count().min(self.max_rows) as usize;
            self.check_picks(picks, rows.min(MAX_DRAFTS + 1))?;
        }
        if let Want::Rows { count, drafts } = pass.want {
            let rows = pass.rows.count();
            let is_sound = drafts < count && count <= rows && drafts as usize <= MAX_DRAFTS;
            require!(is_sound, "it wants {count} of {rows} rows, {drafts} of them drafts");
            require!(!self.reaches_head(&pass.rows), "it wants rows, and ends at the head");
        }
        match &pass.rows {
            Rows::Tokens(tokens) => {
                require!(self.plan.ends, "it has tokens, and this stage has no embedding");
                let edit = self.check_place(pass, tokens.len())?;
                tokens.iter().try_for_each(|&token| self.check_token(token))?;
                Ok(Entry::Tokens(tokens, edit))
            }
            // Back from the ring. Its cache operations were applied on the way out.
            &Rows::Activations { layer, count, ref values } if self.plan.ends => {
                require!(layer == self.layers, "it is for layer {layer}, not for the head");
                let values = self.unpack(count, values)?;
                self.check_rows(count as usize)?;
                self.check_end(pass.pos, count as usize).map(|()| Entry::Head(values))
            }
            &Rows::Activations { layer, count, ref values } => {
                let first = self.plan.layers.start;
                require!(
                    layer == first,
                    "it is for layer {layer}, and this stage starts at {first}"
                );
                let edit = self.check_place(pass, count as usize)?;
                Ok(Entry::Rows(self.unpack(count, values)?, edit))
            }
        }
    }

    /// Returns the last pass's drafts that come before the guesses no longer.
    pub(super) fn admit_drafting(&self, drafting: &Drafting) -> Result<u32, Problem> {
        let &Drafting { pos, token, ref picks } = drafting;
        self.check_token(token)?;
        self.check_picks(picks, MAX_DRAFTS)?;
        let rejected = self.ledger.rejected_at(pos)?;
        self.check_end(pos, picks.len()).map(|()| rejected)
    }

    fn check_place(&self, Pass { pos, ops, .. }: &Pass, rows: usize) -> Result<Edit, Problem> {
        self.check_rows(rows)?;
        // Enough to save, restore and roll back every page, to reject drafts, and to trade
        // recurrent states.
        let for_state = self.ledger.checkpoints().map_or(0, |_| 2);
        let pages = self.plan.context.div_ceil(PAGE) as usize;
        let (count, most) = (ops.len(), 3 * pages + 1 + for_state);
        require!(count <= most, "it has {count} cache operations, over {most}");
        let edit = self.ledger.check(ops, *pos)?;
        self.check_end(*pos, rows).map(|()| edit)
    }

    fn check_rows(&self, rows: usize) -> Result<(), Problem> {
        let most = self.max_rows as usize;
        require!((1..=most).contains(&rows), "it has {rows} rows, not 1 to {most}");
        Ok(())
    }

    fn check_end(&self, pos: u32, rows: usize) -> Result<(), Problem> {
        let (end, context) = (pos.saturating_add(rows as u32), self.plan.context);
        if end > context { Err(Problem::context_full(end, context)) } else { Ok(()) }
    }

    fn unpack(&self, count: u32, values: &Values) -> Result<Vec<f32>, Problem> {
        let (bytes, size) = match values {
            Values::F16(bytes) => (bytes.len() as u64, 2),
            Values::F32(bytes) => (bytes.len() as u64, 4),
        };
        let width = self.width as u64;
        let fits = count > 0 && bytes == u64::from(count) * width * size;
        require!(fits, "its {bytes} bytes are not {count} rows of {width} values");
        let values = values.unpack();
        if are_sound(&values) {
            return Ok(values);
        }
        let message =
            "A device sent numbers that are not finite: run the model without that device.";
        Err(Problem::new(Code::BadNumbers, message))
    }

    fn check_token(&self, token: u32) -> Result<(), Problem> {
        require!(
            token < self.vocabulary,
            "token {token} is beyond the model's {}",
            self.vocabulary
        );
        Ok(())
    }

    fn check_picks(&self, picks: &[Pick], most: usize) -> Result<(), Problem> {
        let count = picks.len();
        require!((1..=most).contains(&count), "it has {count} picks, not 1 to {most}");
        picks.iter().try_for_each(|pick| self.check_pick(pick))
    }

    fn check_pick(&self, pick: &Pick) -> Result<(), Problem> {
        let &Pick { vocabulary, temperature, top_p, min_p, .. } = pick;
        let most = self.vocabulary;
        require!(
            (1..=most).contains(&vocabulary),
            "its vocabulary is {vocabulary}, not 1 to {most}"
        );
        require!((0.0..=f32::MAX).contains(&temperature), "its temperature is {temperature}");
        require!((0.0..=1.0).contains(&top_p), "its top_p is {top_p}, not 0 to 1");
        require!((0.0..=1.0).contains(&min_p), "its min_p is {min_p}, not 0 to 1");
        let logprobs = pick.logprobs.unwrap_or(0);
        require!(
            logprobs <= MAX_TOP_LOGPROBS,
            "it asks for {logprobs} logprobs, over {MAX_TOP_LOGPROBS}"
        );
        if let Some(mask) = &pick.mask {
            let words = vocabulary.div_ceil(32) as usize;
            require!(mask.len() >= words, "its mask has {} words, not {words}", mask.len());
        }
        self.check_nudges(&pick.nudges)
    }

    fn check_nudges(&self, nudges: &[Nudge]) -> Result<(), Problem> {
        for &Nudge { token, bias, repeat, penalty } in nudges {
            self.check_token(token)?;
            let sound = all_finite(&[bias, repeat, penalty]) && repeat > 0.0;
            require!(
                sound,
                "it nudges token {token} by bias {bias}, repeat {repeat}, penalty {penalty}"
            );
        }
        let mut tokens: Vec<u32> = nudges.iter().map(|nudge| nudge.token).collect();
        tokens.sort_unstable();
        require!(tokens.is_sorted_by(|a, b| a < b), "it nudges a token twice");
        Ok(())
    }
}
