//! `pooled host` in a real terminal.

use pooled_tests::models::{letters, tiny};
use pooled_tests::{Home, Screen};

#[tokio::test]
async fn a_quiet_background_job_runs_and_asks_about_newcomers() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    // It is brought to the front once a line is typed.
    let job = format!("host --quiet --web-port 0 --executor cpu --model {model} & read _; fg");
    let mut screen = Screen::of(&home, &job);

    let mut bridge = home.serve(&screen.line_with("/join#").await).await;
    let digits = format!("({:06})", bridge.event("lobby").await["digits"].as_u64().unwrap());
    screen.line_with(&digits).await;
    screen.enter("\ny").await;
    assert_eq!(bridge.api().when_reachable().await.text(&letters("Hello", 2)).await, "aa");
}

#[tokio::test]
async fn a_kick_at_an_open_door_ends_the_bridge_and_prints_a_new_invite() {
    let home = Home::offline();
    let model = home.write("tiny.gguf", tiny());
    let job = format!("host --quiet --open-door --web-port 0 --executor cpu --model {model}");
    let mut screen = Screen::of(&home, &job);
    let old = screen.line_with("/join#").await;
    let mut bridge = home.serve(&old).await;
    bridge.api().when_reachable().await;

    screen.enter("kick nobody").await;
    let names = screen.line_with("Nobody has that name").await;
    screen
        .enter(&format!("Kick {}", names.rsplit(", ").next().unwrap().trim_end_matches('.')))
        .await;
    let new = screen.line_with("/join#").await;
    assert_ne!(new, old);
    assert_eq!(bridge.event("problem").await["code"], "kicked");
    Home::offline().serve(&new).await.api().when_reachable().await;
}
