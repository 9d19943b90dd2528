//! A preview's console and its heartbeat.

use pooled_code::preview::console::{Console, Level};
use pooled_code::preview::pulse::{Failure, Loads, Pulse};

#[test]
fn a_flood_does_not_hide_the_first_error() {
    let mut console = Console::default();
    console.push(Level::Error, "a.js:1: first");
    (0..5_000).for_each(|n| console.push(Level::Error, &n.to_string()));
    let lines = console.since(0);
    assert_eq!(
        lines[..3],
        ["first error: a.js:1: first", "[earlier lines left out]", "error: 4960"]
    );
    assert_eq!((lines.len(), console.errors().len(), console.lines().len()), (42, 8, 300));
}

#[test]
fn a_cursor_sees_repeats_and_outlasts_a_restart() {
    let mut console = Console::default();
    console.push(Level::Log, "tick");
    let cursor = console.cursor();
    assert_eq!(console.since(cursor), [""; 0]);
    console.push(Level::Log, "tick");
    assert_eq!(console.since(cursor), ["tick (2 times)"]);
    let cursor = console.cursor();
    console.clear();
    console.push(Level::Warn, "new");
    assert_eq!([console.since(cursor), console.since(999)], [["warn: new"]; 2]);
}

fn beats_until_failure(pulse: &mut Pulse) -> (u32, Failure) {
    (1..100).find_map(|beats| Some((beats, pulse.beat().err()?))).unwrap()
}

#[test]
fn only_unanswered_beats_make_an_app_hung() {
    assert_eq!(beats_until_failure(&mut Pulse::default()), (61, Failure::Absent));
    let mut pulse = Pulse::default();
    pulse.started(0).unwrap();
    for minute in 1..100 {
        assert_eq!((pulse.beat(), pulse.heard(minute * 60_000, 40)), (Ok(()), Ok(())));
        pulse.answered();
    }
    assert_eq!(beats_until_failure(&mut pulse), (7, Failure::Hung));
    assert!(pulse.is_suspect());
    pulse.leaving();
    assert_eq!(pulse.beat(), Err(Failure::Left));
}

#[test]
fn an_app_that_reloads_or_posts_without_pause_is_stopped() {
    let mut pulse = Pulse::default();
    assert!((0..800).all(|_| pulse.heard(0, 4_000).is_ok()), "the console's own rate");
    assert_eq!((0..10_000).find_map(|_| pulse.heard(1_000, 0).err()), Some(Failure::Flooded));
    assert_eq!((0..20).find_map(|_| pulse.started(2_000).err()), Some(Failure::Flooded));
}

#[test]
fn an_app_may_redirect_but_not_go_on_loading() {
    let failure = |every: u64| {
        let mut loads = Loads::default();
        (0..).find_map(|count| Some((count * every, loads.add(7_000 + count * every).err()?)))
    };
    assert_eq!(failure(100), Some((2_000, Failure::Restless)));
    assert_eq!(failure(1_500), Some((4_500, Failure::Restless)));
}
