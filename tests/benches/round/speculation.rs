//! Speculation on against off, through the bridge, with SmolLM2-135M's own answers.

use std::time::Instant;

use pooled_tests::{Api, question};

use crate::Round;
use crate::interfaces::{HOSTS, Host};
use crate::score::{Goal, Row};

pub const ANSWER_TOKENS: u32 = 128;
/// Each setting's best counts. A loss of 3% shows only in many, and one process can be steadily
/// slower than the next by more than that.
const STARTS: usize = 3;
const TURNS: usize = 4;

pub const COPY: &str = "\
The lighthouse keeper climbed the stairs every evening at dusk. He trimmed the wick, polished the \
great lens and wrote the weather in a leather book. Ships from the southern ports passed the reef \
after midnight, carrying salt, timber and wool. In winter the storms cut the island off for weeks, \
and he lived on dried fish and hard bread. His daughter sent letters with the supply boat, which \
came on the first Monday of each month. He read them slowly beside the stove, and kept them in a \
tin box under his bed. When the light was made automatic, he moved to a cottage near the harbour.

Repeat the text above exactly.";
pub const PROSE: &str = "Write a long story about a fox who finds a door in the forest.";

impl Round {
    pub async fn speculation(&mut self) {
        for (run_in, place) in HOSTS {
            let mut cases = [("A copy", COPY, 2.0), ("Free prose", PROSE, 0.97)]
                .map(|case| (case, [0.0f64; 2], None));
            for _ in 0..STARTS {
                let on = Host::start(&self.home, run_in, &["--speculate", "auto"]).await;
                let off = Host::start(&self.home, run_in, &["--speculate", "off"]).await;
                for ((_, prompt, _), best, text) in &mut cases {
                    for (side, host) in [&on, &off].into_iter().enumerate().cycle().take(2 * TURNS)
                    {
                        let (rate, answer) = decode(&host.api, prompt).await;
                        assert_eq!(text.get_or_insert(answer.clone()), &answer, "the texts differ");
                        best[side] = best[side].max(rate);
                    }
                }
            }
            for ((kind, prompt, goal), [on, off], text) in cases {
                let share = 100.0 * copied(&text.unwrap_or_default(), prompt);
                let measure =
                    format!("{kind} ({share:.0}% from the prompt): decode with speculation");
                let row = Row::new(place, measure, on);
                self.score.add(row.against("without", Some(off), Goal::AtLeast(goal)));
            }
        }
    }
}

/// Tokens a second, with the prompt in the cache, and the text.
pub async fn decode(api: &Api, prompt: &str) -> (f64, String) {
    api.answer(&question(prompt, 1)).await;
    let start = Instant::now();
    let answer = api.answer(&question(prompt, ANSWER_TOKENS)).await;
    let rate =
        answer["usage"]["completion_tokens"].as_f64().unwrap() / start.elapsed().as_secs_f64();
    (rate, answer["choices"][0]["message"]["content"].as_str().unwrap().into())
}

/// The share of the answer's runs of three words that the prompt has too.
pub fn copied(answer: &str, prompt: &str) -> f64 {
    let words: Vec<_> = answer.split_whitespace().collect();
    let found = words.windows(3).filter(|run| prompt.contains(&run.join(" ")));
    found.count() as f64 / words.windows(3).len() as f64
}
