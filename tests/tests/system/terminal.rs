//! `pooled host` in a real terminal.

use std::process::Stdio;

use pooled_tests::models::{letters, tiny};
use pooled_tests::{Home, patiently};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

#[tokio::test]
async fn a_quiet_background_job_runs_and_asks_about_newcomers() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    // It is brought to the front once a line is typed.
    let job = format!("host --quiet --web-port 0 --executor cpu --model {model} & read _; fg");
    let mut terminal = home.in_terminal(&job).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let terminal = terminal.as_mut().expect("`script` is installed");
    let mut screen = BufReader::new(terminal.stdout.take().unwrap()).lines();
    let mut line_with = async |words: &str| loop {
        let line = patiently(words, screen.next_line()).await.unwrap().expect("the job runs");
        if line.contains(words) {
            return line;
        }
    };

    let mut bridge = home.serve(line_with("/join#").await.trim()).await;
    let digits = format!("({:06})", bridge.event("lobby").await["digits"].as_u64().unwrap());
    line_with(&digits).await;
    terminal.stdin.as_mut().unwrap().write_all(b"\ny\n").await.unwrap();
    assert_eq!(bridge.api().when_reachable().await.text(&letters("Hello", 2)).await, "aa");
}
