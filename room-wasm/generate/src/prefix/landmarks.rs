//! The places in a prompt that later prompts are likely to go on from.

use std::ops::Range;

use crate::vocabulary::Vocabulary;

/// Reading fewer tokens again costs about as much as the pass that a checkpoint adds.
pub const NEAR: usize = 64;

/// Why a checkpoint is kept. The later in this list, the longer it lasts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// In a long prefill, or far back in a conversation.
    Passed,
    /// Where an answer ended, or where a prompt was resumed.
    Recent,
    /// After the system turn, or before reasoning that the next question may remove.
    Likely,
    /// Where the conversation's next turn will go on.
    Latest,
    /// Where prompts have been seen to part.
    Fork,
}

/// In order. `resumed` tokens of the prompt are cached, and `shared` were seen before.
pub fn find(
    prompt: &[u32],
    resumed: usize,
    shared: usize,
    vocabulary: &Vocabulary,
) -> Vec<(usize, Reason)> {
    let turns = Turns::new(prompt, vocabulary);
    let last = prompt.len() - 1;
    // Templates rewrite what follows the role. Even the line break may merge with other text.
    let answer = turns.role(last);
    let latest = answer.as_ref().map_or(last, |role| role.end);
    // For the same prompt again, as each of `n` choices is.
    let repeat = if last - latest >= NEAR { last } else { latest.max(resumed) };
    let mut marks = vec![(latest, Reason::Latest), (repeat, Reason::Latest)];

    marks.extend(turns.starts.get(1).map(|&second| (second, Reason::Likely)));
    let think = vocabulary.think.as_ref().map(|think| think.open);
    let first_reasoning = prompt.iter().position(|&token| Some(token) == think);
    marks.extend(first_reasoning.and_then(|at| turns.role(at)).map(|r| (r.end, Reason::Likely)));
    // Parting within an answer is only the template at work, and does not happen twice.
    let spell = |role: Option<Range<usize>>| role.map(|role| &prompt[role]);
    if shared < latest && spell(turns.role(shared)) != spell(answer) {
        marks.push((shared, Reason::Fork));
    }
    marks.retain(|&(at, _)| at <= last);
    marks.sort_unstable();
    marks
}

/// Only the template writes control tokens, so no text can fake a turn.
struct Turns<'a> {
    prompt: &'a [u32],
    vocabulary: &'a Vocabulary,
    starts: Vec<usize>,
}

impl<'a> Turns<'a> {
    fn new(prompt: &'a [u32], vocabulary: &'a Vocabulary) -> Self {
        let ends = (1..).zip(prompt).filter(|&(_, &token)| vocabulary.ends_turn(token));
        Self { prompt, vocabulary, starts: [0].into_iter().chain(ends.map(|(at, _)| at)).collect() }
    }

    /// Of the turn that holds `position`: from its first control token up to the next line break.
    fn role(&self, position: usize) -> Option<Range<usize>> {
        let next = self.starts.partition_point(|&start| start <= position);
        let end = self.starts.get(next).copied().unwrap_or(self.prompt.len());
        let bytes = |at: usize| self.vocabulary.bytes(self.prompt[at]);
        let opening = (self.starts[next - 1]..end).find(|&at| bytes(at).is_empty())?;
        Some(opening..(opening..end).find(|&at| bytes(at).contains(&b'\n'))?)
    }
}
