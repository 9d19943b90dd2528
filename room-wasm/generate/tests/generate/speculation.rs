//! Drafts change no answer, and are used only while they pay. Time here is the stages' own.

use fastrand::Rng;
use pooled_generate::fixtures;
use pooled_protocol::options::Speculate;
use pooled_protocol::pass::{Pass, Want};
use pooled_protocol::request::{Format, Request, Sampling};

use crate::harness::{CONTEXT, Harness, ask, assistant, prompter, thinking, user};
use crate::stages::{DraftLayer, Stagehand};

/// A plain pass takes 100.
fn cheap_rows(rows: usize) -> u32 {
    95 + 5 * rows as u32
}

fn dear_rows(rows: usize) -> u32 {
    100 * rows as u32
}

pub fn harness(speculate: Speculate, stages: u32, hand: Stagehand) -> Harness {
    Harness::staged(prompter(&fixtures::assets()), stages, CONTEXT, hand, speculate)
}

pub fn letters(rng: &mut Rng, count: usize) -> String {
    (0..count).map(|_| rng.alphanumeric()).collect()
}

/// `text` with about one letter in `one_in` changed.
fn edited(rng: &mut Rng, text: &str, one_in: u32) -> String {
    text.chars().map(|c| if rng.u32(..one_in) == 0 { rng.alphanumeric() } else { c }).collect()
}

/// The stages' time for the answer, without drafts over with them.
fn speed_up(hand: impl Fn() -> Stagehand, prompt: &str, answer: &str) -> f32 {
    let [on, off] = [Speculate::Auto, Speculate::Off].map(|speculate| {
        let heard = harness(speculate, 1, hand()).run(&ask(prompt), answer);
        assert_eq!(heard.texts(0).concat(), answer);
        heard.usage().tokens_per_second.unwrap()
    });
    on / off
}

fn timed(pass_time: fn(usize) -> u32, right: Option<f32>) -> impl Fn() -> Stagehand {
    move || {
        let draft_layer = right.map(|right| DraftLayer { right, rng: Rng::with_seed(1) });
        Stagehand { pass_time: Some(pass_time), draft_layer, ..Stagehand::default() }
    }
}

/// A request about `text`, and what the model makes of it.
pub fn exchange(rng: &mut Rng, text: &str) -> (Request, String) {
    let sampling = Sampling {
        seed: Some(rng.u64(..)),
        presence_penalty: rng.bool().then_some(1.5),
        frequency_penalty: rng.bool().then_some(0.5),
        repeat_penalty: rng.bool().then_some(1.1),
        ..Sampling::default()
    };
    let (logprobs, choices, max_tokens) = (rng.bool().then_some(2), rng.u8(1..3), rng.u32(1..400));
    let request = Request { sampling, logprobs, choices, max_tokens, ..ask(text) };
    let copy = edited(rng, text, 20);
    match rng.u8(..5) {
        0 => (Request { stops: vec![text[40..44].into()], ..request }, copy),
        1 => (thinking(request, Some(rng.u32(1..200))), format!("⟨{copy}⟩{copy}")),
        2 => {
            // The grammar forces the brace before this key, and the colon after it.
            let json = format!("\"{copy}\"");
            (Request { format: Format::JsonObject, choices: 1, logprobs: None, ..request }, json)
        }
        3 => {
            // The draft goes on past the end of the turn.
            let messages = vec![user("Say it."), assistant(text, &[]), user("Again.")];
            (Request { messages, ..request }, format!("{text}»{copy}"))
        }
        _ => (request, copy),
    }
}

#[test]
fn every_pick_and_every_answer_is_that_of_plain_decoding() {
    let (mut kept, mut rejected) = (0, 0);
    for seed in 0..48 {
        let mut rng = Rng::with_seed(seed);
        let (stages, slots, checkpoints) = (rng.u32(1..=3), rng.u32(..9), rng.bool().then_some(3));
        let hand = timed(cheap_rows, (stages == 1 && rng.bool()).then_some(0.7));
        let [mut on, mut off] = [Speculate::Auto, Speculate::Off].map(|speculate| {
            harness(speculate, stages, Stagehand { slots, checkpoints, ..hand() })
        });
        let texts = [150, 300].map(|length| letters(&mut rng, length));
        for _ in 0..8 {
            let text = rng.choice(&texts).unwrap();
            let (request, script) = exchange(&mut rng, text);
            let [with, without] = [&mut on, &mut off].map(|side| side.run(&request, &script));
            assert_eq!(with.without_speed(), without.without_speed(), "seed {seed}");
            let (on, off) = (on.hand.borrow(), off.hand.borrow());
            assert!(on.picks == off.picks, "seed {seed}");
            let saved = off.passes.len() - on.passes.len();
            kept += saved;
            rejected += on.passes.iter().map(|pass| pass.want.drafts()).sum::<usize>() - saved;
        }
    }
    assert!(kept > 10_000 && rejected > 10_000, "{kept} drafts kept, {rejected} rejected");
}

#[test]
fn an_edit_of_the_prompt_takes_a_third_of_the_time() {
    let mut rng = Rng::with_seed(1);
    let text = letters(&mut rng, 900);
    let speed = speed_up(timed(cheap_rows, None), &text, &edited(&mut rng, &text, 40));
    assert!(speed > 3.0, "{speed}");
}

#[test]
fn a_good_draft_layer_speeds_up_what_repeats_nothing() {
    let text = letters(&mut Rng::with_seed(1), 1_500);
    let speed = speed_up(timed(cheap_rows, Some(0.85)), "Write.", &text);
    assert!(speed > 2.0, "{speed}");
}

#[test]
fn drafts_stop_while_they_lose() {
    let mut rng = Rng::with_seed(1);
    let text = letters(&mut rng, 1_000);
    let cases = [
        ("nothing repeats", timed(cheap_rows, None), letters(&mut rng, 1_000)),
        ("rows are dear", timed(dear_rows, None), edited(&mut rng, &text, 10)),
        ("the layer is useless", timed(cheap_rows, Some(0.0)), letters(&mut rng, 1_000)),
        ("its rows are dear", timed(dear_rows, Some(0.8)), letters(&mut rng, 1_000)),
    ];
    for (case, hand, answer) in cases {
        let speed = speed_up(hand, &text, &answer);
        assert!(speed > 0.97, "{speed} where {case}");
    }
}

#[test]
fn drafts_resume_once_they_would_win() {
    let mut rng = Rng::with_seed(1);
    let mut harness = harness(Speculate::Auto, 1, timed(dear_rows, None)());
    let mut passes = |harness: &mut Harness| {
        let text = letters(&mut rng, 900);
        harness.run(&ask(&text), &edited(&mut rng, &text, 40));
        harness.hand.borrow().passes.iter().filter(|pass| pass.want != Want::Nothing).count()
    };
    assert!(passes(&mut harness) > 750);
    harness.hand.borrow_mut().pass_time = Some(cheap_rows);
    passes(&mut harness);
    assert!(passes(&mut harness) < 300);
}

#[test]
fn a_stage_that_is_told_to_run_ahead_does_not_work_in_vain() {
    let mut rng = Rng::with_seed(1);
    let text = letters(&mut rng, 300);
    let answer = letters(&mut rng, 300) + &edited(&mut rng, &text, 20);
    let is_ahead = |pass: &Pass| matches!(pass.want, Want::Tokens { ahead: true, .. });
    for speculate in [Speculate::Auto, Speculate::Off] {
        let mut harness = harness(speculate, 1, timed(cheap_rows, None)());
        harness.run(&Request { max_tokens: 550, ..ask(&text) }, &answer);
        let passes = &harness.hand.borrow().passes;
        let mut followers = passes.windows(2).filter(|pair| is_ahead(&pair[0]));
        assert!(followers.all(|pair| pair[1].rows.count() == 1 && pair[1].ops.is_empty()));
        assert!(!is_ahead(passes.last().unwrap()));
        assert!(passes.iter().filter(|pass| is_ahead(pass)).count() > 100);
    }
}
