//! Reuse of the running sequence, and in the modules below, of saved ones.

mod checkpoints;
mod interleaving;
mod rig;
mod simulation;
pub mod slots;
pub mod state;

use pooled_generate::fixtures;
use pooled_protocol::event::{Ending, Event};
use pooled_protocol::invite::PublicKey;
use pooled_protocol::problem::Code;
use pooled_protocol::request::Request;

use crate::harness::*;

/// Also checks that the model saw exactly the prompt.
fn cached(harness: &mut Harness, request: &Request) -> u32 {
    let heard = harness.run(request, "");
    assert_eq!(harness.last_seen(), prompt(&fixtures::assets(), request));
    assert_eq!(heard.progress()[0].0, heard.usage().cached.unwrap());
    heard.usage().cached.unwrap()
}

fn failure(heard: &Heard) -> Code {
    let Some(Event::Failed(problem)) = heard.events.last() else { panic!("the job did not fail") };
    problem.code
}

#[test]
fn the_shared_prefix_is_not_read_again() {
    let cases = [
        (Request::new(vec![user("hi"), assistant("ok", &[]), user("more")]), 23),
        (Request::new(vec![user("hi"), assistant("oh", &[]), user("more")]), 22),
        (ask("hi"), 20),
        (ask("ho"), 7),
    ];
    for stages in 1..=3 {
        for (next, expected) in &cases {
            let mut harness = Harness::with(prompter(&fixtures::assets()), stages, CONTEXT);
            harness.run(&ask("hi"), "ok");
            assert_eq!(cached(&mut harness, next), *expected);
        }
    }
}

#[test]
fn another_asker_or_scope_shares_nothing() {
    let mut harness = Harness::new();
    harness.run(&ask("hi"), "");
    harness.asker = PublicKey([2; 32]);
    assert_eq!(cached(&mut harness, &ask("hi")), 0);
    assert_eq!(cached(&mut harness, &Request { cache_scope: "lab".into(), ..ask("hi") }), 0);
}

#[test]
fn a_limit_of_zero_only_fills_the_cache() {
    let mut harness = Harness::new();
    let heard = harness.run(&Request { max_tokens: 0, ..ask("hi") }, "x");
    assert_eq!((heard.usage().generated, heard.endings()), (Some(0), vec![Ending::TokenLimit]));
    assert_eq!(heard.progress().last(), Some(&(21, 21)));
    assert!(harness.hand.borrow().picks.is_empty());
    assert_eq!(cached(&mut harness, &ask("hi")), 20);
}

#[test]
fn a_cancelled_job_stops_and_stays_cached() {
    for (passes, text, kept) in [(0, "", 0), (2, "", 16), (4, "ab", 20)] {
        let mut harness = Harness::new();
        harness.passes_allowed = Some(passes);
        let heard = harness.run(&ask("hi"), "abcdef");
        assert_eq!((failure(&heard), &*heard.texts(0).concat()), (Code::Stopped, text));
        assert_eq!((harness.hand.borrow().passes.len(), heard.endings()), (passes, vec![]));
        assert_eq!(cached(&mut harness, &ask("hi")), kept);
    }
}

#[test]
fn nothing_is_reused_after_a_failed_pass() {
    for (stages, pass) in [(1, 0), (2, 1), (3, 4)] {
        let mut harness = Harness::with(prompter(&fixtures::assets()), stages, CONTEXT);
        harness.hand.borrow_mut().failing_pass = Some(pass);
        assert_eq!(failure(&harness.run(&ask("hi"), "abcdef")), Code::GpuLost);
        harness.hand.borrow_mut().failing_pass = None;
        assert_eq!(cached(&mut harness, &ask("hi")), 0);
    }
}

#[test]
fn nothing_is_reused_after_an_abandoned_pass() {
    let mut harness = Harness::with(prompter(&fixtures::assets()), 2, CONTEXT);
    harness.hand.borrow_mut().hanging_pass = Some(1);
    harness.run_until_stuck(&ask("hi"), &[]);
    harness.hand.borrow_mut().hanging_pass = None;
    assert_eq!(cached(&mut harness, &ask("hi")), 0);
}

#[test]
fn the_hidden_prefix_is_in_no_figure() {
    let mut harness = Harness::new();
    let request = Request { hidden_prefix: Some("secret".into()), ..ask("hi") };
    assert_eq!(harness.run(&request, "").progress().last(), Some(&(21, 21)));
    let usage = harness.run(&request, "").usage();
    assert_eq!((usage.prompt, usage.cached), (Some(21), Some(20)));
}
