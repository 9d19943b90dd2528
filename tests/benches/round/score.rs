//! The table of targets.

use pooled_engine::bench::sheet::{markdown, rounded, table};

const COLUMNS: [&str; 7] = ["Where", "Measure", "Ours", "Against", "Ratio", "Target", "Verdict"];

#[derive(Default)]
pub struct Score(Vec<Vec<String>>);

/// For our figure over the other.
#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast(f64),
    Under(f64),
}

pub struct Row {
    place: &'static str,
    measure: String,
    ours: f64,
}

impl Row {
    pub fn new(place: &'static str, measure: String, ours: f64) -> Self {
        Self { place, measure, ours }
    }

    pub fn against(self, other: &str, theirs: Option<f64>, goal: Goal) -> [String; 7] {
        let ratio = theirs.map(|theirs| self.ours / theirs);
        let (target, is_met) = match goal {
            Goal::AtLeast(least) => (format!("≥ {least}×"), ratio.map(|ratio| ratio >= least)),
            Goal::Under(limit) => (format!("< {limit}×"), ratio.map(|ratio| ratio < limit)),
        };
        let verdict = is_met.map_or("not compared", |is_met| if is_met { "met" } else { "missed" });
        let theirs = theirs.map(|theirs| format!("{}, {other}", rounded(theirs)));
        let ratio = ratio.map(|ratio| format!("{}×", rounded(ratio)));
        let [theirs, ratio] = [theirs, ratio].map(Option::unwrap_or_default);
        [self.place.into(), self.measure, rounded(self.ours), theirs, ratio, target, verdict.into()]
    }
}

impl Score {
    /// Shows the row at once too, since a round is long.
    pub fn add(&mut self, cells: [String; 7]) {
        eprintln!("{}", cells.join(" | "));
        self.0.push(cells.into());
    }

    pub fn markdown(self) -> String {
        markdown(&[table("Targets", &COLUMNS, self.0)])
    }
}
