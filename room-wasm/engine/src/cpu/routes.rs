//! Which experts each of a step's rows visits. Visits are numbered in the order of their experts.

use std::ops::Range;

#[derive(Default)]
pub struct Routes {
    used: usize,
    /// `[rows, used]`, each row's best first.
    choices: Vec<Choice>,
    /// Each visit's place in `choices`.
    visits: Vec<usize>,
    /// Each expert that has any visits, with their numbers.
    groups: Vec<(usize, Range<usize>)>,
    ranking: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Choice {
    expert: usize,
    share: f32,
    visit: usize,
}

impl Routes {
    /// `scores` is `[rows, experts]`.
    pub fn choose(&mut self, scores: &[f32], experts: usize, used: usize) {
        self.used = used;
        self.choices.clear();
        scores.chunks_exact(experts).for_each(|scores| self.choose_for_row(scores));

        self.visits.clear();
        self.visits.extend(0..self.choices.len());
        self.visits.sort_unstable_by_key(|&place| (self.choices[place].expert, place));
        self.groups.clear();
        for (visit, &place) in self.visits.iter().enumerate() {
            let choice = &mut self.choices[place];
            choice.visit = visit;
            match self.groups.last_mut() {
                Some((expert, group)) if *expert == choice.expert => group.end += 1,
                _ => self.groups.push((choice.expert, visit..visit + 1)),
            }
        }
    }

    fn choose_for_row(&mut self, scores: &[f32]) {
        let better = |&a: &usize, &b: &usize| scores[b].total_cmp(&scores[a]).then(a.cmp(&b));
        self.ranking.clear();
        self.ranking.extend(0..scores.len());
        self.ranking.select_nth_unstable_by(self.used - 1, better);
        let chosen = &mut self.ranking[..self.used];
        chosen.sort_unstable_by(better);
        let weight = |expert: usize| (scores[expert] - scores[chosen[0]]).exp();
        let total: f32 = chosen.iter().map(|&expert| weight(expert)).sum();
        let choice = |&expert| Choice { expert, share: weight(expert) / total, visit: 0 };
        self.choices.extend(chosen.iter().map(choice));
    }

    /// The row that makes a visit.
    pub fn row(&self, visit: usize) -> usize {
        self.visits[visit] / self.used
    }

    /// A row's visits, each with its share of the result.
    pub fn of_row(&self, row: usize) -> impl Iterator<Item = (usize, f32)> {
        self.choices[row * self.used..][..self.used].iter().map(|it| (it.visit, it.share))
    }

    pub fn groups(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.groups.iter().cloned()
    }
}
