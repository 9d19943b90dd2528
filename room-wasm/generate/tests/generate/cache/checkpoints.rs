//! Models with recurrent state, which go back only to a checkpoint.

use pooled_protocol::invite::PublicKey;
use pooled_protocol::pass::{CacheOp, Rows};
use pooled_protocol::request::Request;

use super::rig::Rig;
use crate::harness::ask;
use crate::stages::MAX_ROWS;

const SLOTS: u32 = 100;
const OPENING: &str = "(assistant";

/// Long enough to be worth a checkpoint.
fn turn(role: &str, letter: char) -> String {
    format!("({role}\n{})\n", letter.to_string().repeat(100))
}

/// As with thinking on.
fn prompt(history: &str) -> String {
    format!("{history}{OPENING}\n^.")
}

/// Where that prompt has its last checkpoint.
fn latest(history: &str) -> usize {
    history.len() + OPENING.len()
}

fn start(system: char, question: char) -> String {
    turn("system", system) + &turn("user", question)
}

/// The positions at which the last job's passes took a checkpoint.
fn taken(rig: &Rig) -> Vec<usize> {
    let hand = rig.hand.borrow();
    let takes = |ops: &[CacheOp]| matches!(ops.last(), Some(CacheOp::Checkpoint(_)));
    hand.passes.iter().filter(|pass| takes(&pass.ops)).map(|pass| pass.pos as usize).collect()
}

#[test]
fn a_rewritten_answer_is_read_again_from_its_role() {
    for (stages, checkpoints) in [(1, 1), (2, 3), (3, 8)] {
        let mut rig = Rig::recurrent(stages, 0, checkpoints);
        let (mut history, mut cached) = (start('s', 'q'), 0);
        for _ in 0..6 {
            assert_eq!(rig.run(&ask(&prompt(&history)), "hmm"), cached);
            cached = latest(&history);
            history += &(turn("assistant", 'a') + &turn("user", 'q'));
        }
    }
}

#[test]
fn an_answer_that_is_kept_is_not_read_again_even_after_other_jobs() {
    for interrupted in [false, true] {
        let (mut rig, first) = (Rig::recurrent(1, SLOTS, 8), prompt(&start('s', 'q')));
        rig.run(&ask(&first), "call");
        if interrupted {
            rig.ask(&prompt(&turn("user", 't')));
        }
        let next = prompt(&format!("{first}call)\n{}", turn("user", 'r')));
        assert_eq!(rig.ask(&next), first.len() + "call".len());
    }
}

#[test]
fn a_question_that_removes_the_reasoning_of_a_run_of_calls_goes_back_to_the_last_question() {
    let mut rig = Rig::recurrent(1, 0, 3);
    let asked = start('s', 'q') + &turn("assistant", 'a') + &turn("user", 'q');
    let mut history = asked.clone();
    for _ in 0..10 {
        rig.run(&ask(&prompt(&history)), "call");
        history = format!("{}call)\n{}", prompt(&history), turn("user", 'r'));
    }
    assert_eq!(rig.ask(&prompt(&history.replace("^.", ""))), latest(&asked));
    assert_eq!(rig.ask(&prompt(&start('s', 'x'))), turn("system", 's').len() - 1);
}

#[test]
fn choices_and_repeats_need_only_one_checkpoint() {
    let history = start('s', 'q');
    let continued = format!("{history}{OPENING}\n{}", "a".repeat(100));
    let cases = [(prompt(&history), latest(&history)), (continued.clone(), continued.len() - 1)];
    for (prompt, cached) in cases.into_iter().chain([("no turns".into(), 7)]) {
        let mut rig = Rig::recurrent(2, 0, 1);
        rig.run(&Request { choices: 3, ..ask(&prompt) }, "one»two»three»");
        let rewinds = |ops: &[CacheOp]| ops.contains(&CacheOp::Rewind(0));
        let passes = rig.hand.borrow().passes.clone();
        let resumed: Vec<_> = passes.iter().filter(|p| rewinds(&p.ops)).map(|p| p.pos).collect();
        assert_eq!(resumed, [cached as u32; 2]);
        assert_eq!(rig.ask(&prompt), cached);
    }
}

#[test]
fn as_many_conversations_as_checkpoints_each_keep_their_latest() {
    let mut rig = Rig::recurrent(1, SLOTS, 5);
    let mut histories = ['a', 'b', 'c', 'd', 'e'].map(|letter| (start(letter, letter), 0));
    for _ in 0..6 {
        for (history, cached) in &mut histories {
            assert_eq!(rig.run(&Request { choices: 2, ..ask(&prompt(history)) }, "hmm"), *cached);
            *cached = latest(history);
            *history += &(turn("assistant", 'a') + &turn("user", 'q'));
        }
    }
}

#[test]
fn a_system_turn_that_many_share_outlasts_their_questions() {
    let mut rig = Rig::recurrent(1, SLOTS, 3);
    ('a'..='f').for_each(|letter| _ = rig.ask(&prompt(&turn("user", letter))));
    let cached: Vec<_> = ('a'..='p').map(|letter| rig.ask(&prompt(&start('s', letter)))).collect();
    assert_eq!(cached[2..], [turn("system", 's').len() - 1; 14]);
}

#[test]
fn prompts_that_part_within_a_turn_get_a_checkpoint_there() {
    let mut rig = Rig::recurrent(1, SLOTS, 3);
    let document = format!("(user\n{}", "d".repeat(500));
    let cached = ['a', 'b', 'c', 'e'].map(|end| rig.ask(&prompt(&format!("{document}{end}?)\n"))));
    assert_eq!(cached, [0, 0, document.len(), document.len()]);
}

#[test]
fn a_turn_costs_one_pass_more_and_a_long_system_turn_another() {
    let short = format!("(system\nBe brief.)\n{}", turn("user", 'q'));
    let long = start('s', 'q');
    let system_end = turn("system", 's').len() - 1;
    for (history, cuts) in
        [(&short, vec![latest(&short)]), (&long, vec![system_end, latest(&long)])]
    {
        let mut rig = Rig::recurrent(1, SLOTS, 8);
        rig.ask(&prompt(history));
        assert_eq!(taken(&rig), cuts);
        let hand = rig.hand.borrow();
        let is_short = |rows: &Rows| matches!(rows, Rows::Tokens(t) if t.len() < MAX_ROWS as usize);
        assert!(hand.passes.iter().filter(|pass| is_short(&pass.rows)).count() <= cuts.len() + 1);
    }
}

#[test]
fn a_long_prefill_leaves_checkpoints_on_its_way() {
    let mut rig = Rig::recurrent(1, SLOTS, 8);
    let history = format!("(user\n{}", "d".repeat(1500));
    rig.ask(&prompt(&format!("{history}1)\n")));
    assert_eq!(taken(&rig)[0], 1024);
    assert_eq!(rig.ask(&prompt(&format!("{history}2)\n"))), 1024);
}

#[test]
fn a_cancelled_prefill_outlasts_other_jobs() {
    let (mut rig, long) = (Rig::recurrent(1, SLOTS, 3), prompt(&start('s', 'q')));
    rig.passes_allowed = Some(10);
    rig.ask(&long);
    ['a', 'b'].iter().for_each(|&letter| _ = rig.run(&ask(&prompt(&start(letter, 'q'))), "hmm"));
    assert_eq!(rig.ask(&long), 10 * MAX_ROWS as usize);
}

#[test]
fn a_checkpoint_is_of_no_use_to_another_owner_or_without_its_pages() {
    let history = start('s', 'q');
    for (slots, cached) in [(SLOTS, latest(&history)), (0, 0)] {
        let mut rig = Rig::recurrent(1, slots, 8);
        let (alice, request) = (rig.asker, ask(&prompt(&history)));
        rig.run(&request, "");
        assert_eq!(rig.run(&Request { cache_scope: "lab".into(), ..request.clone() }, ""), 0);
        rig.asker = PublicKey([2; 32]);
        assert_eq!(rig.run(&request, ""), 0);
        rig.asker = alice;
        assert_eq!(rig.run(&request, ""), cached);
    }
}
