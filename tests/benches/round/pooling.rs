//! What a ring of three costs, what speculation and pipelining win back, and how long a loss takes.

use std::time::{Duration, Instant};

use pooled_tests::models::{letters, tiny};
use pooled_tests::{Api, Browser, Home, Lender, Pooled, SHARE_WITH_ALL, delayed, question};
use serde_json::{Value, json};

use crate::Round;
use crate::score::{Goal, Row};
use crate::speculation::{ANSWER_TOKENS, COPY, PROSE, copied};

const DEVICES: usize = 3;
const ON_CPU: [&str; 6] = ["--executor", "cpu", "--threads", "1", "--ctx", "8192"];
const SMOLLM2: [&str; 2] = ["--model", "smollm2-135m"];
const PLAIN: [&str; 2] = ["--speculate", "off"];
const LINKS: [(&str, &str); 2] = [("direct", "1"), ("relayed", "0")];
const LAPS: u32 = 300;
const TURNS: usize = 7;
/// On the relay a lap crosses the lenders' lines four times, since they meet by way of the host.
/// So this makes three hops of 50 ms.
const LINE_DELAY: Duration = Duration::from_micros(37_500);
const LONG_PROMPT: usize = 4096;

/// A host whose first deal waits for two lenders.
async fn host(home: &Home, run_in: &str, args: &[&str]) -> Pooled {
    home.up(run_in, &[&ON_CPU[..], &SHARE_WITH_ALL, &["--devices", "3"], args].concat()).await
}

async fn lenders(home: impl Fn() -> Home, invite: &str, direct: &str, api: &Api) -> [Lender; 2] {
    let args = [&ON_CPU[..4], &["--direct", direct]].concat();
    let join = || Lender::at(home(), invite, &args);
    let lenders = [join().await, join().await];
    api.when_dealt_to(DEVICES).await;
    lenders
}

impl Round {
    pub async fn hops(&mut self) {
        let model = self.home.write("tiny.gguf", tiny());
        let model = ["--model", &model, PLAIN[0], PLAIN[1]];
        let alone = self.home.up("native", &[&ON_CPU[..], &model].concat()).await;
        for (link, direct) in LINKS {
            let host =
                host(&self.home, "native", &[&model[..], &["--direct", direct]].concat()).await;
            let _lenders = lenders(Home::offline, host.url("invite"), direct, &host.api()).await;
            self.hop("Native", link, [&host, &alone], 1.0).await;
        }

        let browser = Browser::without_webgpu().await;
        let alone = self.home.up("browser", &[&ON_CPU[..], &model].concat()).await;
        let _tab = browser.open(alone.url("host_url")).await.when_ready().await;
        for (link, direct) in LINKS {
            let host =
                host(&self.home, "browser", &[&model[..], &["--direct", direct]].concat()).await;
            let mut browsers = vec![Browser::without_webgpu().await];
            browsers[0].open(host.url("host_url")).await;
            for name in ["Ann", "Bob"] {
                browsers.push(Browser::without_webgpu().await);
                let options = format!("name={name}&direct={direct}");
                browsers.last().unwrap().lend(host.url("invite"), &options).await;
            }
            self.hop("Tabs", link, [&host, &alone], 3.0).await;
        }
    }

    /// A token's time on the ring less that on one device, for each of the three hops.
    async fn hop(&mut self, place: &'static str, link: &str, rooms: [&Pooled; 2], limit: f64) {
        let apis = [rooms[0].api(), rooms[1].api().when_reachable().await];
        let is_linked = async || {
            let pool = apis[0].when_dealt_to(DEVICES).await;
            pool["devices"].as_array()?.iter().all(|device| device["link"] == link).then_some(())
        };
        pooled_tests::eventually(link, is_linked).await;
        let mut times = [const { Vec::new() }; 2];
        for _ in 0..TURNS {
            for (api, times) in apis.iter().zip(&mut times) {
                times.push(timed(api, &letters("x", LAPS)).await.0 * 1e3 / f64::from(LAPS));
            }
        }
        let [ring, alone] = times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[TURNS / 2]
        });
        let row = Row::new(place, format!("A {link} hop on loopback, ms"), (ring - alone) / 3.0);
        self.score.add(row.against("the limit", Some(limit), Goal::Under(1.0)));
    }

    pub async fn slow_ring(&mut self) {
        let mut results = Vec::new();
        for speculate in ["auto", "off"] {
            let args = [SMOLLM2, ["--speculate", speculate], ["--direct", "0"]].concat();
            let host = host(&self.home, "native", &args).await;
            let (invite, api) = (delayed(host.url("invite"), LINE_DELAY).await, host.api());
            let _lenders = lenders(Home::offline, &invite, "0", &api).await;
            api.answer(&question(COPY, 1)).await;
            let (seconds, mut answer) = timed(&api, &question(COPY, ANSWER_TOKENS)).await;
            let rate = answer["usage"]["completion_tokens"].as_f64().unwrap() / seconds;
            results.push((rate, answer["choices"][0]["message"]["content"].take()));
        }
        assert_eq!(results[0].1, results[1].1, "the texts differ");
        assert!(results[1].0 < 1.0 / 0.15, "a lap has gone round the delay");
        let share = 100.0 * copied(results[0].1.as_str().unwrap(), COPY);
        let measure = format!("A copy ({share:.0}% from the prompt) at 50 ms a hop, tok/s");
        let row = Row::new("Native", measure, results[0].0);
        self.score.add(row.against("without speculation", Some(results[1].0), Goal::AtLeast(4.0)));
    }

    /// One device with all the layers takes as long as three that wait for each other, less the hops.
    pub async fn pipelining(&mut self) {
        let paced = || Home::scripted(Some(json!({}))).with("POOLED_LAYER_MICROS", "1000");
        let (home, prompt) = (paced(), question(&"x".repeat(LONG_PROMPT), 1));
        let model = home.write("tiny.gguf", tiny());
        let alone = home.up("native", &[&ON_CPU[..], &["--model", &model]].concat()).await;
        let (in_turn, _) = timed(&alone.api().when_reachable().await, &prompt).await;
        let host = host(&home, "native", &["--model", &model]).await;
        let _lenders = lenders(paced, host.url("invite"), "1", &host.api()).await;
        let (at_once, _) = timed(&host.api(), &prompt).await;
        let row =
            Row::new("Native", format!("Prefill of {LONG_PROMPT} tokens on three, s"), at_once);
        self.score.add(row.against("unpipelined", Some(in_turn), Goal::Under(0.45)));
    }

    pub async fn pauses(&mut self) {
        let losses =
            [("leaves", "INT", 5.0), ("is killed", "KILL", 5.0), ("is silent", "STOP", 15.0)];
        for (what, signal, limit) in losses {
            let host = host(&self.home, "native", &SMOLLM2).await;
            let lenders = lenders(Home::offline, host.url("invite"), "1", &host.api()).await;
            let mut answer =
                host.api().stream(&question(PROSE, ANSWER_TOKENS)).await.past(32).await;
            lenders[0].send_signal(signal).await;
            let (mut last, mut longest) = (Instant::now(), Duration::ZERO);
            while answer.piece().await.is_some() {
                (last, longest) = (Instant::now(), longest.max(last.elapsed()));
            }
            let measure = format!("Pause when a lender {what}, s");
            let row = Row::new("Native", measure, longest.as_secs_f64());
            self.score.add(row.against("the limit", Some(limit), Goal::Under(1.0)));
        }
    }
}

/// In seconds, with the answer.
async fn timed(api: &Api, request: &Value) -> (f64, Value) {
    let start = Instant::now();
    let answer = api.answer(request).await;
    (start.elapsed().as_secs_f64(), answer)
}
