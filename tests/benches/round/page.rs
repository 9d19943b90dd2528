//! The page under a long conversation, and a host's tab that nobody looks at.

use std::time::Duration;

use pooled_engine::bench::sheet::rounded;
use pooled_tests::models::tiny;
use pooled_tests::{Browser, Home, Tab, eventually};
use serde_json::json;

use crate::Round;
use crate::score::{Goal, Row};
use crate::speculation::{PROSE, decode};

const EXCHANGES: usize = 500;
const SHORT: &str = "It is **this**:\n\n```js\nconst sum = (a, b) => a + b; // adds\n```\n\n- One `a`\n- And one `b`";
const FUNCTION: &str = "fn sum(all: &[u32]) -> u32 {\n    // Adds them up.\n    all.iter().fold(0, |a, b| a + b)\n}\n\n";

/// A browser reports only the tasks of 50 ms or more, also those before this runs.
const OBSERVE: &str = "long = [];
    new PerformanceObserver((tasks) => long.push(...tasks.getEntries().map((it) => it.duration)))
        .observe({ type: 'longtask', buffered: true })";

/// Asks each question once the last answer is on screen. As with a person, each step is a task.
const CONVERSE: &str = "async (times) => {
    const log = document.querySelector('[role=log]'), newest = () => log.lastChild?.lastChild;
    const pause = () => new Promise((wake) => setTimeout(wake, 10));
    for (let last = newest(); times--; last = newest()) {
        question.focus();
        document.execCommand('insertText', false, 'Short?');
        await pause();
        send.click();
        while (newest() == last || newest().dataset.state != 'done') await pause();
    }
}";

/// Chromium throttles a hidden page fully only after 10 s.
const THROTTLED: Duration = Duration::from_secs(12);
/// The milliseconds that two timers of 20 ms take.
const TIMERS: &str = "(async (start) => {
    for (const _ of [1, 2]) await new Promise((wake) => setTimeout(wake, 20));
    return performance.now() - start;
})(performance.now())";
/// Each setting's best counts, since the machine's speed drifts.
const SWAPS: usize = 3;
const TURNS: usize = 3;

impl Round {
    /// The model is scripted, and writes a byte a token. Its one thread leaves the page a core.
    pub async fn long_chat(&mut self) {
        let section = format!("## A step\n\n{}\n\n{SHORT}\n\n", "Some words on it. ".repeat(8));
        let long = format!("{}```rust\n{}```", section.repeat(30), FUNCTION.repeat(200));
        let home = Home::scripted(Some(json!({"Short?": SHORT, "Long?": long})));
        let model = home.write("tiny.gguf", tiny());
        let pooled =
            home.up("native", &["--model", &model, "--ctx", "2048", "--threads", "1"]).await;
        let browser = Browser::as_people_run_it().await;
        let host = browser.open(pooled.url("host_url")).await.when_ready().await;
        host.click("#settings").await;
        host.choose("#answer-length", "No cap").await;
        host.click("#save-settings").await;
        let _: () = host.evaluate(OBSERVE).await;
        long_tasks(&host).await;
        for _ in 0..EXCHANGES / 10 {
            let _: () = host.evaluate(&format!("({CONVERSE})(10)")).await;
        }
        self.judge(&host, format!("{EXCHANGES} exchanges stream")).await;

        host.click("#change-model").await;
        host.read("#ctx").await;
        let _: () = host.evaluate("ctx.select()").await;
        host.fill("#ctx", "32768").await;
        host.click("#start").await;
        let is_larger =
            async || host.all("#context").await.concat().contains("32,768").then_some(());
        eventually("the larger context", is_larger).await;
        long_tasks(&host).await;
        host.ask("Long?").await;
        until_drawn(&host, EXCHANGES + 1).await;
        let lines = long.lines().count();
        self.judge(&host, format!("Then an answer of {lines} lines, most of them code")).await;
        assert_eq!(
            host.all(":last-child > .exchange:last-child .fence:has(.hl-comment)").await.len(),
            31
        );

        host.reload().await;
        let _: () = host.evaluate(OBSERVE).await;
        until_drawn(&host, EXCHANGES + 1).await;
        let seconds = rounded(host.evaluate::<f64>("performance.now()").await / 1e3);
        self.judge(&host, format!("A reload draws them all, in {seconds} s")).await;
    }

    pub async fn hidden_tab(&mut self) {
        let options = ["--model", "smollm2-135m", "--executor", "cpu", "--speculate", "off"];
        let (pooled, browser) =
            (self.home.up("browser", &options).await, Browser::as_people_run_it().await);
        // The first is always hidden, and shows that the browser throttles.
        let (other, cover) =
            (browser.open(pooled.url("invite")).await, browser.open("about:blank").await);
        let host = browser.open(pooled.url("host_url")).await;
        let (api, mut best) = (pooled.api().when_reachable().await, [0.0f64; 2]);
        for is_hidden in [false, true].into_iter().cycle().take(2 * SWAPS) {
            if is_hidden { &cover } else { &host }.bring_to_front().await;
            let is_so = async || {
                (host.evaluate::<bool>("document.hidden").await == is_hidden).then_some(())
            };
            eventually("the tab's visibility", is_so).await;
            if is_hidden {
                tokio::time::sleep(THROTTLED).await;
                let timers: [f64; 2] = [other.evaluate(TIMERS).await, host.evaluate(TIMERS).await];
                eprintln!(
                    "Two timers take {timers:.0?} ms in a plain hidden tab and in the host's"
                );
                assert!(timers[0] > 500.0, "this browser does not throttle hidden tabs");
            }
            for _ in 0..TURNS {
                let best = &mut best[usize::from(is_hidden)];
                *best = best.max(decode(&api, PROSE).await.0);
            }
        }
        let row = Row::new("Tab, CPU", "Decode in a hidden tab".into(), best[1]);
        self.score.add(row.against("in view", Some(best[0]), Goal::AtLeast(0.9)));
    }

    async fn judge(&mut self, tab: &Tab, what: String) {
        let tasks = long_tasks(tab).await;
        let longest =
            tasks.iter().copied().reduce(f64::max).map(|it| format!("the longest {it} ms"));
        let verdict = if tasks.is_empty() { "met" } else { "missed" };
        let measure = format!("{what}: tasks over 50 ms");
        let cells = [
            "Page",
            &measure,
            &tasks.len().to_string(),
            &longest.unwrap_or_default(),
            "",
            "0",
            verdict,
        ];
        self.score.add(cells.map(String::from));
    }
}

async fn until_drawn(tab: &Tab, exchanges: usize) {
    let count = "[...document.getElementsByClassName('exchange')]
        .filter((it) => it.dataset.state == 'done').length";
    eventually("the exchanges", async || {
        (tab.evaluate::<usize>(count).await == exchanges).then_some(())
    })
    .await;
}

/// Those since the last call. Two frames pass first, so that the last drawing counts.
async fn long_tasks(tab: &Tab) -> Vec<f64> {
    let frame = "await new Promise(requestAnimationFrame)";
    tab.evaluate(&format!("(async () => ({frame}, {frame}, long.splice(0)))()")).await
}
