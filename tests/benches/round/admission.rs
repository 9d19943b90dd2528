//! What a policy adds to a request: the same requests in turn to two rooms whose model costs
//! nothing, one of them with a thousand keys and every limit.

use std::time::Instant;

use pooled_tests::models::tiny;
use pooled_tests::{Home, question};
use sha2::{Digest, Sha256};

use crate::Round;
use crate::score::{Goal, Row};

const KEYS: usize = 1_000;
const REQUESTS: usize = 5_000;
const PLAN: &str = "[plans.all]
tokens_per_minute = 1_000_000_000
requests_per_minute = 1_000_000
tokens_per_week = 1_000_000_000
requests_per_week = 1_000_000
";

impl Round {
    pub async fn admission(&mut self) {
        let home = Home::scripted(None);
        let keys = (0..KEYS).map(|n| {
            let hash = hex::encode(Sha256::digest(n.to_string()));
            format!(
                "[workspaces.{n}]\nplan = 'all'\n[keys.{n}]\nworkspace = '{n}'\nsha256 = '{hash}'\n"
            )
        });
        let policy = home.write("policy.toml", PLAN.to_owned() + &String::from_iter(keys));
        let model = home.write("tiny.gguf", tiny());
        let hosting = ["--model", &model, "--executor", "cpu"];
        let rooms = [
            home.up("native", &hosting).await,
            home.up("native", &[&hosting[..], &["--policy", &policy]].concat()).await,
        ];
        let mut sides = Vec::new();
        for room in &rooms {
            sides.push((room.api().when_reachable().await.with_key("7"), Vec::new()));
        }
        let request = question("Say hello.", 1);
        // In runs, so that the store's writes fall on the side that causes them.
        for _ in 0..REQUESTS / 100 {
            for (api, times) in &mut sides {
                for _ in 0..100 {
                    let start = Instant::now();
                    api.answer(&request).await;
                    times.push(1e3 * start.elapsed().as_secs_f64());
                }
            }
        }
        let [plain, admitted] = [0, 1].map(|side| {
            sides[side].1.sort_by(f64::total_cmp);
            sides[side].1[REQUESTS / 2]
        });
        println!("\nA request takes {plain:.3} ms without a policy and {admitted:.3} ms with one.");
        let row = Row::new("Bridge", "Admission adds, ms a request".into(), admitted - plain);
        self.score.add(row.against("the limit", Some(0.2), Goal::Under(1.0)));
    }
}
