//! Conversations that take turns: what is saved, restored and evicted.

use pooled_protocol::invite::PublicKey;
use pooled_protocol::request::Request;

use super::rig::{Rig, pages};
use crate::harness::{ALICE, ask};
use crate::stages::MAX_ROWS;

const PAGE: usize = pooled_protocol::pass::PAGE as usize;

#[test]
fn six_interleaved_conversations_each_hit_to_the_token() {
    for stages in 1..=3 {
        let mut rig = Rig::new(stages, 20);
        let mut histories = ["a", "b", "c", "d", "e", "f"].map(|letter| pages(letter, letter));
        histories.iter().for_each(|history| assert_eq!(rig.ask(history), 0));
        for history in (0..4).flat_map(|_| 0..6) {
            let history = &mut histories[history];
            let seen = history.len();
            *history += &"?".repeat(100);
            assert_eq!(rig.run(&ask(history), "answer"), seen);
            *history += "answer";
        }
    }
}

#[test]
fn a_conversation_that_goes_on_or_repeats_copies_nothing() {
    let mut rig = Rig::new(1, 20);
    rig.run(&ask(&pages("ab", "c")), "ok");
    for cached in [2 * PAGE + 3, 2 * PAGE + 6] {
        assert_eq!(rig.ask(&pages("ab", "cokmore")), cached);
        assert_eq!(rig.copies(), (vec![], vec![]));
    }
}

#[test]
fn choices_save_only_the_page_of_their_answers() {
    let mut rig = Rig::new(1, 20);
    rig.run(&Request { choices: 3, ..ask(&pages("abc", "?")) }, "one»two»three»");
    assert_eq!(rig.copies(), (vec![3, 3], vec![]));
    assert_eq!(rig.ask(&pages("abc", "?one!")), 3 * PAGE + 4);
    assert_eq!(rig.copies(), (vec![3], vec![3]));
}

#[test]
fn a_shared_start_is_neither_copied_nor_kept_twice() {
    let mut rig = Rig::new(1, 5);
    let prompts = ["a", "b", "c", "d", "e"].map(|question| pages("ssssss", &question.repeat(2)));
    prompts.iter().for_each(|prompt| _ = rig.ask(prompt));
    for prompt in &prompts {
        assert_eq!(rig.ask(prompt), 6 * PAGE + 1);
        let (saved, restored) = rig.copies();
        assert!(saved.iter().all(|&page| page == 6) && restored == [6], "{saved:?} {restored:?}");
    }
}

#[test]
fn a_page_is_saved_once_while_there_is_room() {
    let mut rig = Rig::new(1, 20);
    rig.ask(&pages("ab", "c"));
    rig.ask(&pages("x", "y"));
    assert_eq!(rig.copies(), (vec![0, 1, 2], vec![]));
    rig.ask(&pages("ab", "cd"));
    assert_eq!(rig.copies(), (vec![0, 1], vec![0, 1, 2]));
    rig.ask(&pages("x", "yz"));
    assert_eq!(rig.copies(), (vec![2], vec![0, 1]));
}

#[test]
fn two_conversations_swap_through_the_slots_of_one_and_a_spare() {
    for (slots, cached) in [(8, 6 * PAGE + 1), (7, 6 * PAGE), (2, PAGE), (1, 0), (0, 0)] {
        let mut rig = Rig::new(2, slots);
        let prompts = [pages("abcdef", "gh"), pages("stuvwx", "yz")];
        prompts.iter().for_each(|prompt| _ = rig.ask(prompt));
        for prompt in prompts.iter().cycle().take(4) {
            assert_eq!(rig.ask(prompt), cached, "{slots} slots");
        }
    }
}

#[test]
fn the_least_recently_used_goes_first_and_from_its_end() {
    let [a, b, c, d] = ["aaa", "bbb", "ccc", "ddd"].map(|letters| pages(letters, ""));
    for (prompt, cached) in [(&a, 3 * PAGE - 1), (&b, PAGE), (&c, 3 * PAGE - 1)] {
        let mut rig = Rig::new(1, 8);
        [&a, &b, &a, &c, &d].iter().for_each(|prompt| _ = rig.ask(prompt));
        assert_eq!(rig.ask(prompt), cached);
    }
}

#[test]
fn the_oldest_is_not_evicted_while_it_is_restored() {
    let mut rig = Rig::new(1, 3);
    rig.ask(&pages("a", "old"));
    rig.ask(&pages("bbbbbb", ""));
    assert_eq!(rig.ask(&pages("a", "other")), PAGE + 1);
}

#[test]
fn owners_keep_their_own_copies() {
    let (mut rig, prompt) = (Rig::new(1, 20), pages("a", "bc"));
    let owners = [(ALICE, ""), (ALICE, "lab"), (PublicKey([2; 32]), "")];
    for cached in [0, PAGE + 1] {
        for (asker, scope) in owners {
            rig.asker = asker;
            assert_eq!(rig.run(&Request { cache_scope: scope.into(), ..ask(&prompt) }, ""), cached);
        }
    }
}

#[test]
fn a_cancelled_prefill_outlasts_other_jobs() {
    let (mut rig, prompt) = (Rig::new(1, 20), pages("abc", ""));
    rig.passes_allowed = Some(40);
    rig.ask(&prompt);
    rig.ask("title");
    assert_eq!(rig.ask(&prompt), 40 * MAX_ROWS as usize);
}

#[test]
fn a_job_cancelled_before_its_first_pass_evicts_nothing() {
    let (mut rig, prompt) = (Rig::new(1, 0), pages("abc", ""));
    rig.ask(&prompt);
    rig.passes_allowed = Some(0);
    rig.ask("title");
    assert_eq!(rig.ask(&prompt), 3 * PAGE - 1);
}

#[test]
fn a_failed_pass_empties_the_slots() {
    let mut rig = Rig::new(2, 20);
    rig.ask("first");
    rig.hand.borrow_mut().failing_pass = Some(1);
    rig.run(&ask("second"), "ok");
    rig.hand.borrow_mut().failing_pass = None;
    assert_eq!([rig.ask("first"), rig.ask("second"), rig.ask("first")], [0, 0, 4]);
}
