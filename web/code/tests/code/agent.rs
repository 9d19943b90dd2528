//! Runs, from the request to each way that they end.

use pooled_code::agent::{Activity, Verdict};
use pooled_code::project::Project;
use pooled_code::timeline::{CallState, Entry, Reason, Tally};
use pooled_protocol::event::{Ending, Event, Piece};
use pooled_protocol::problem::Code;
use pooled_protocol::request::{Message, ToolChoice};
use serde_json::json;

use crate::desk::*;

fn serves() -> Answer {
    calls("serve", json!({}))
}

fn reads(path: &str) -> Answer {
    calls("read_file", json!({"path": path}))
}

#[test]
fn a_run_repairs_a_page_and_each_prompt_begins_with_the_last() {
    let bench = Bench::with(&[]);
    let mend = calls("edit_file", json!({"path": "app.js", "old": "bug", "new": "ok"}));
    let summary = bench.run("Build it", [writes("app.js", "bug"), serves(), mend, says("Built.")]);
    assert_eq!(summary.reason, Reason::Done);
    assert_eq!(summary.tally, Tally { steps: 4, generated: 40, millis: 400, ..Tally::default() });
    assert_eq!(bench.told(0), "The project has no files yet.\n\nBuild it");
    assert!(bench.told(2).contains("app.js:1: bug is not defined"));
    assert_eq!(bench.text("app.js").unwrap(), "ok");

    bench.project.borrow_mut().report_hand_edit("app.js");
    bench.run("Again", [says("No need.")]);
    assert!(bench.told(4).contains("edited app.js by hand"));
    for pair in bench.asked.borrow().windows(2) {
        assert!(pair[1].messages.starts_with(&pair[0].messages));
        assert_eq!((&pair[0].system, &pair[0].tools), (&pair[1].system, &pair[1].tools));
        assert_eq!((pair[0].reasoning, pair[0].max_tokens), (None, 8_192));
    }
}

#[test]
fn a_clean_preview_and_then_no_change_is_done() {
    let bench = Bench::with(&[("style.css", "p {}")]);
    let script = [
        serves(),
        serves(),
        writes("app.js", "ok"),
        serves(),
        reads("style.css"),
        writes("app.js", "ok"),
    ];
    let summary = bench.run("Build it", script);
    assert_eq!((summary.reason, summary.tally.steps), (Reason::Done, 6));
    let history = bench.project.borrow().history.messages();
    assert!(
        matches!(history.last(), Some(Message::ToolResult { text, .. }) if text.starts_with("Unchanged"))
    );
}

#[test]
fn a_half_written_call_never_runs() {
    let half = || begins("write_file", r#"{"path": "a.js", "content": "all of it"}"#);
    let bench = Bench::with(&[]);
    assert_eq!(bench.run("One", [half()]).reason, Reason::Stopped);
    assert_eq!(bench.run("Two", [[half(), fails(Code::Stopped)].concat()]).reason, Reason::Stopped);
    let summary = bench.run("Three", (0..3).map(|_| ended(half(), Ending::TokenLimit)));
    assert_eq!(summary.reason, Reason::Stuck);
    assert!(bench.told(3).contains("in parts"));
    assert_eq!((bench.text("a.js"), bench.call_states()), (None, vec![CallState::NotRun; 5]));
    let is_user = |message: &Message| matches!(message, Message::User(_));
    assert!(
        bench.asked.borrow()[4]
            .messages
            .windows(2)
            .all(|pair| is_user(&pair[0]) != is_user(&pair[1]))
    );
}

#[test]
fn the_model_is_warned_one_step_before_each_hopeless_end() {
    let edits = (1..=4).map(|lines| writes("app.js", &("\n".repeat(lines) + "bug")));
    let cases: [(Vec<_>, _, _); 4] = [
        (vec![reads("missing.js"); 3], Reason::Stuck, "failed twice"),
        ([serves()].into_iter().chain(edits).collect(), Reason::Stuck, "survived 3 edits"),
        (vec![says(" "); 2], Reason::Stuck, "was empty"),
        (vec![reads("app.js"); 30], Reason::Limit, "One step is left"),
    ];
    for (script, reason, warning) in cases {
        let (bench, steps) = (Bench::with(&[("app.js", "bug")]), script.len());
        let summary = bench.run("Try", script);
        assert_eq!((summary.reason, summary.tally.steps as usize), (reason, steps), "{warning}");
        let warned: Vec<_> =
            (0..steps).filter(|&step| bench.told(step).contains(warning)).collect();
        assert_eq!(warned, [steps - 1], "{warning}");
    }
}

#[test]
fn a_first_reply_that_only_shows_code_is_followed_by_a_required_call() {
    let (bench, pasted) = (Bench::with(&[]), || says("Here:\n```js\nok\n```"));
    let summary = bench.run("Build it", [pasted(), writes("app.js", "ok"), pasted()]);
    assert_eq!((summary.reason, summary.tally.steps), (Reason::Done, 3));
    let asked = bench.asked.borrow();
    assert!(asked.iter().map(|it| it.tool_choice != ToolChoice::Free).eq([false, true, false]));
}

#[test]
fn different_failures_are_not_stuck() {
    let script = [
        reads("a"),
        reads("a"),
        reads("b"),
        reads("a"),
        says(""),
        reads("c"),
        says(""),
        says("Gave up."),
    ];
    assert_eq!(Bench::with(&[]).run("Try", script).reason, Reason::Done);
}

#[test]
fn a_full_queue_is_waited_for_and_another_refusal_ends_the_run() {
    let bench = Bench::with(&[]);
    let refusals = [Code::QueueFull, Code::MemberLimit, Code::UpstreamBusy { wait: 900 }];
    let summary = bench.run("Hello", refusals.map(fails).into_iter().chain([says("Hi.")]));
    assert_eq!((summary.reason, summary.tally.steps), (Reason::Done, 1));
    assert_eq!(*bench.waits.borrow(), [0, 0, 900]);

    let summary = bench.run("Hello", [fails(Code::NotReady)]);
    assert_eq!(
        (summary.reason, &summary.detail[..]),
        (Reason::Error, "The room says no. (not_ready)")
    );
}

#[test]
fn a_long_history_shrinks_to_60_percent_of_the_budget() {
    let mut bench =
        Bench::with(&[("big.js", &"let a = 1; // a line of some length\n".repeat(120))]);
    bench.context = Some(8_192);
    let budget = 8_192 - 2_048 - 64;
    for request in ["First", "Second"] {
        let script = (0..12).map(|_| reads("big.js")).chain([says("Read.")]);
        assert_eq!(bench.run(request, script).reason, Reason::Done);
    }
    let asked = bench.asked.borrow();
    assert!(asked.iter().all(|it| tokens(it) <= budget && tokens(it) + it.max_tokens == 8_192));
    let shrunk: Vec<_> =
        asked.windows(2).filter(|pair| !pair[1].messages.starts_with(&pair[0].messages)).collect();
    assert!(shrunk.iter().all(|pair| tokens(&pair[1]) <= budget * 6 / 10));
    let notes = bench
        .project
        .borrow()
        .timeline
        .items()
        .iter()
        .filter(|it| matches!(it.entry, Entry::Note(_)))
        .count();
    assert!(notes == shrunk.len() && (2..12).contains(&notes), "{notes}");
}

#[test]
fn what_cannot_fit_ends_the_run_and_not_the_next() {
    let mut bench = Bench::with(&[]);
    bench.context = Some(2_048);
    assert_eq!(bench.run("Big", [writes("a.js", &"a".repeat(9_000))]).reason, Reason::Context);
    assert_eq!(bench.run("Small", [says("Done.")]).reason, Reason::Done);
    assert!(bench.told(1).starts_with("Earlier request: Big (changed a.js)\n"));
}

#[test]
fn an_unknown_context_is_learnt_from_a_refusal() {
    for refusal in [
        Code::ContextFull { tokens: 5_000, limit: 4_000 },
        Code::ContextFull { tokens: 0, limit: 0 },
    ] {
        let mut bench = Bench::with(&[]);
        bench.cannot_count = true;
        bench.run("Big", [writes("a.js", &"a".repeat(20_000)), says("Done.")]);
        assert_eq!(bench.run("Small", [fails(refusal), says("Done.")]).reason, Reason::Done);
        assert_eq!(bench.asked.borrow()[3].messages.len(), 1);
    }
}

#[test]
fn a_long_result_keeps_both_ends() {
    let bench = Bench::with(&[]);
    bench.run("Print", [calls("run_js", json!({"code": "<é......>"})), says("Done.")]);
    let result = bench.told(1);
    assert!((5_900..=6_000).contains(&result.chars().count()));
    assert!(result.starts_with("<é") && result.ends_with(".>") && result.contains("left out"));
}

#[test]
fn a_malformed_call_is_answered_and_does_not_spoil_the_history() {
    let bench = Bench::with(&[("game/index.html", "")]);
    let broken = ended(
        [begins("read_file", "{\"path\": "), pieces([Piece::CallEnd])].concat(),
        Ending::Calls,
    );
    bench.run(
        "Go",
        [
            broken,
            calls("shell", json!({})),
            calls("serve", json!({"path": "./game/index.html"})),
            says("Done."),
        ],
    );
    assert!(bench.told(1).contains("malformed") && bench.told(2).contains("`write_file`"));
    assert_eq!(bench.told(3), r#"Serving "game" on 5173: []"#);
    assert!(
        matches!(&bench.asked.borrow()[1].messages[1], Message::Assistant { calls, .. } if calls[0].arguments == "{}")
    );
}

#[test]
fn on_disk_each_edit_asks_and_what_runs_commands_always_does() {
    let bench = Bench::with(&[]);
    bench.project.borrow_mut().on_disk = true;
    let reject = |reason: &str| Verdict::Reject(reason.into());
    bench.verdicts.replace(
        [
            Verdict::Approve,
            reject("Too plain"),
            Verdict::AllowForTask,
            reject(""),
            Verdict::Approve,
            reject(""),
        ]
        .into(),
    );
    let paths = ["a.js", "b.js", "c.js", "d.js", "sub/Makefile"];
    bench.run(
        "Write",
        paths
            .map(|path| writes(path, "x"))
            .into_iter()
            .chain([writes("run", "#!/bin/sh"), says("Done.")]),
    );
    bench.run("Another task", [writes("e.js", "x"), says("Done.")]);
    let asked: Vec<_> =
        bench.proposals.take().into_iter().map(|it| (it.path, it.runs_commands)).collect();
    let expected = [
        ("a.js", false),
        ("b.js", false),
        ("c.js", false),
        ("sub/Makefile", true),
        ("run", true),
        ("e.js", false),
    ];
    assert_eq!(asked, expected.map(|(path, runs)| (path.to_owned(), runs)));
    assert_eq!(bench.told(2), "The user rejected this change: Too plain");
    assert!(bench.project.borrow().files().keys().eq(["a.js", "c.js", "d.js", "run"]));
}

#[test]
fn a_hand_edit_is_not_overwritten_unread() {
    let bench = Bench::with(&[("a.js", "old")]);
    bench.meddling.set(Some(|project| {
        project.put("a.js", Some(b"mine"[..].into()));
        project.report_hand_edit("a.js");
    }));
    bench.run("Write", [writes("a.js", "blind"), says("Oh.")]);
    assert_eq!(bench.text("a.js").unwrap(), "mine");
    assert!(bench.told(1).starts_with("Not written") && bench.told(1).contains("edited a.js"));
}

#[test]
fn no_change_on_disk_is_overwritten_before_the_model_has_heard_of_it() {
    let changes: [fn(&mut Project); 4] = [
        |it| it.mirror(files(&[("a.js", "theirs"), ("b.js", "0"), ("c.js", "0")])),
        |it| it.mirror(files(&[("a.js", "theirs"), ("b.js", "1"), ("c.js", "1")])),
        |it| it.mirror(files(&[("a.js", "0"), ("b.js", "0"), ("c.js", "0"), ("new.js", "theirs")])),
        |it| it.mirror(files(&[("b.js", "0"), ("c.js", "0")])),
    ];
    let cases = changes.into_iter().zip(["a.js", "a.js", "new.js", "a.js"]);
    for ((change, path), while_asking) in cases.flat_map(|it| [(it, false), (it, true)]) {
        let bench = Bench::with(&[("a.js", "0"), ("b.js", "0"), ("c.js", "0")]);
        bench.project.borrow_mut().on_disk = true;
        let mut expected = bench.project.borrow().clone();
        change(&mut expected);
        bench.verdicts.replace([Verdict::AllowForTask].into());
        if while_asking { &bench.meanwhile } else { &bench.meddling }.set(Some(change));
        bench.run("Write", [writes(path, "blind"), writes(path, "knowing"), says("Done.")]);
        assert!(bench.told(1).starts_with("Not written") && bench.told(1).contains("on disk"));
        assert_eq!(bench.text(path).unwrap(), "knowing");
        let undone = bench.project.borrow_mut().undo(0);
        assert_eq!(undone[path].as_ref(), expected.files().get(path));
    }
}

#[test]
fn progress_that_is_repeated_within_an_answer_is_not_shown_as_reading() {
    let (bench, mut answer) = (Bench::with(&[]), says("Hi"));
    for (at, done) in [(1, 9), (0, 4)] {
        answer.insert(at, Event::Prefill { done, total: 9 });
    }
    bench.run("Greet", [answer]);
    let mut shown = bench.shown.take();
    shown.retain(|activity| matches!(activity, Activity::Reading { .. }));
    assert!(matches!(shown[..], [Activity::Reading { done: 4, total: 9 }]));
}
