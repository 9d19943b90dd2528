//! Decides after each step whether the run is over, and warns the model a step before it would be.

use super::End;
use super::step::{Call, Reply};
use crate::text;
use crate::timeline::Reason;

const MAX_STEPS: u32 = 30;
const MAX_SAME_FAILURES: u32 = 3;
const MAX_EDITS_PER_ERROR: u32 = 4;
const MAX_EMPTY_REPLIES: u32 = 2;

const CUT: &str = "Your reply was cut off at the length limit, and its unfinished call did not run. \
                   Write a long file in parts, with append.";
const EMPTY: &str = "Your reply was empty. Call a tool or say what you did, or the task ends.";
const SAME_FAILURE: &str =
    "This call has failed twice. Do something else: a third time ends the task.";
const SAME_ERROR: &str =
    "This error has survived 3 edits. Read the code again and try another way, or the task ends.";
const PASTED: &str = "Code in a reply changes no file. Use the tools.";
const LAST_STEP: &str = "One step is left: finish now.";

#[derive(Default)]
pub(super) struct Referee {
    /// The last call, if it failed, and how many times running.
    failure: Option<(String, u32)>,
    empty_replies: u32,
    /// The page's first error, and the steps with edits that it has survived.
    error: Option<(String, u32)>,
    has_edited: bool,
    has_unseen_edits: bool,
    /// The model has been told of a clean preview of its edits, in an earlier step.
    was_clean: bool,
    is_clean: bool,
    /// This step's calls that neither changed nor could tell anything.
    idle_calls: usize,
    must_call: bool,
}

impl Referee {
    pub fn note_call(&mut self, call: &Call, is_ok: bool) {
        self.note_attempt((!is_ok).then(|| format!("{} {}", call.tool, call.arguments)));
    }

    pub fn note_edit(&mut self) {
        (self.has_edited, self.has_unseen_edits, self.is_clean) = (true, true, false);
    }

    pub fn note_no_change(&mut self) {
        self.idle_calls += 1;
    }

    /// The model has asked for the page's errors.
    pub fn note_serve(&mut self, errors: &[String]) {
        self.note_page(errors);
        self.is_clean = errors.is_empty();
        self.idle_calls += usize::from(self.is_clean);
    }

    pub fn note_page(&mut self, errors: &[String]) {
        let edits = u32::from(std::mem::take(&mut self.has_unseen_edits));
        // An edit above an error moves its line.
        let first =
            errors.first().map(|error| error.split_once(": ").map_or(&error[..], |it| it.1));
        self.error = first.map(|error| match self.error.take() {
            Some((same, survived)) if same == error => (same, survived + edits),
            _ => (error.into(), 0),
        });
    }

    pub fn has_unseen_edits(&self) -> bool {
        self.has_unseen_edits
    }

    /// Whether the next step may not be text.
    pub fn must_call(&self) -> bool {
        self.must_call
    }

    /// The warnings for the next step, if there is to be one.
    pub fn judge(&mut self, reply: &Reply, steps: u32) -> Result<Vec<String>, End> {
        let is_empty = reply.calls.is_empty() && !reply.is_cut && reply.text.trim().is_empty();
        let is_idle = std::mem::take(&mut self.idle_calls) == reply.calls.len() && !reply.is_cut;
        let has_spoken = reply.calls.is_empty() && !is_empty;
        // Small models often answer with the code, or with a call that lacks its tags.
        let is_code = reply.text.contains("```") || reply.text.trim_start().starts_with('{');
        self.must_call = steps == 1 && has_spoken && is_code;
        if self.must_call {
            return Ok(vec![PASTED.into()]);
        } else if is_idle && (has_spoken || self.was_clean && self.is_clean) {
            return Err(End(Reason::Done, String::new()));
        }
        self.was_clean = self.is_clean && self.has_edited;
        self.empty_replies = if is_empty { self.empty_replies + 1 } else { 0 };
        if reply.is_cut {
            self.note_attempt(Some(CUT.into()));
        }
        let failures = self.failure.as_ref().map_or(0, |(_, times)| *times);
        let (error, edits) = self.error.clone().unwrap_or_default();
        let rules = [
            (
                failures,
                MAX_SAME_FAILURES,
                SAME_FAILURE,
                Reason::Stuck,
                "The same call failed 3 times running.".into(),
            ),
            (
                edits,
                MAX_EDITS_PER_ERROR,
                SAME_ERROR,
                Reason::Stuck,
                format!("An error survived 4 edits: {}", text::start(&error, 200)),
            ),
            (
                self.empty_replies,
                MAX_EMPTY_REPLIES,
                EMPTY,
                Reason::Stuck,
                "The model gave 2 empty replies.".into(),
            ),
            (
                steps,
                MAX_STEPS,
                LAST_STEP,
                Reason::Limit,
                "A request gets 30 steps. Send another to go on.".into(),
            ),
        ];
        let mut warnings = Vec::from_iter(reply.is_cut.then(|| CUT.into()));
        for (count, limit, warning, reason, why) in rules {
            if count >= limit {
                return Err(End(reason, why));
            }
            warnings.extend((count == limit - 1).then(|| warning.into()));
        }
        Ok(warnings)
    }

    fn note_attempt(&mut self, failed: Option<String>) {
        self.failure = failed.map(|call| match self.failure.take() {
            Some((same, times)) if same == call => (same, times + 1),
            _ => (call, 1),
        });
    }
}
