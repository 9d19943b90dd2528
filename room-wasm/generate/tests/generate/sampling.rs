//! From sampling fields to picks.

use pooled_generate::{Prompter, fixtures};
use pooled_protocol::catalogue;
use pooled_protocol::pass::{Nudge, Pick};
use pooled_protocol::request::{Request, Sampling};

use crate::harness::*;

fn sampled(sampling: Sampling) -> Request {
    Request { sampling, ..ask("hi") }
}

fn picks(mut harness: Harness, request: &Request, script: &str) -> Vec<Pick> {
    harness.run(request, script);
    harness.hand.take().picks.into_iter().map(|(pick, _)| pick).collect()
}

#[test]
fn missing_fields_take_the_models_preset() {
    let defaults = catalogue::find("qwen3-1.7b").unwrap().sampling;
    let own = Sampling {
        temperature: Some(0.0),
        top_k: Some(0),
        top_p: Some(0.5),
        min_p: Some(0.1),
        ..Sampling::default()
    };
    let never_thinks = with_template("{{ messages[0].content }}");
    let cases = [
        (fixtures::assets(), ask("hi"), (0.7, 20, 0.8, 0.0)),
        (fixtures::assets(), thinking(ask("hi"), None), (0.6, 20, 0.95, 0.0)),
        (never_thinks, thinking(ask("hi"), None), (0.7, 20, 0.8, 0.0)),
        (fixtures::assets(), sampled(own), (0.0, 0, 0.5, 0.1)),
    ];
    for (assets, request, expected) in cases {
        let prompter = Prompter::new(&assets, defaults, CONTEXT).unwrap();
        let pick = &picks(Harness::with(prompter, 1, CONTEXT), &request, "a")[1];
        assert_eq!((pick.temperature, pick.top_k, pick.top_p, pick.min_p), expected);
        assert_eq!((pick.nudges.len(), pick.logprobs), (0, None));
    }
}

#[test]
fn a_seed_repeats_every_draw_and_no_two_are_alike() {
    let draws = |seed| {
        let request = Request { choices: 2, ..sampled(Sampling { seed, ..Sampling::default() }) };
        picks(Harness::new(), &request, "a»b").iter().map(|pick| pick.random).collect::<Vec<_>>()
    };
    assert_eq!(draws(Some(7)), draws(Some(7)));
    let all = [Some(7), Some(8), None, None].into_iter().flat_map(draws);
    assert_eq!(all.collect::<std::collections::HashSet<_>>().len(), 16);
}

#[test]
fn penalties_count_the_choices_own_tokens() {
    let request = sampled(Sampling {
        presence_penalty: Some(0.5),
        frequency_penalty: Some(0.25),
        logit_bias: vec![(97, 1.0), (9, -100.0), (97, 2.0)],
        ..Sampling::default()
    });
    let nudge = |token, bias, penalty| Nudge { token, bias, repeat: 1.0, penalty };
    let picks = picks(Harness::new(), &Request { choices: 2, ..thinking(request, None) }, "aba»");
    let biased = [nudge(9, -100.0, 0.0), nudge(97, 2.0, 0.0)];
    assert_eq!(picks[0].nudges, biased);
    assert_eq!(picks[3].nudges, [nudge(9, -100.0, 0.0), nudge(97, 2.0, 1.0), nudge(98, 0.0, 0.75)]);
    assert_eq!(picks[4].nudges, biased);
}

#[test]
fn the_repeat_penalty_covers_the_last_64_tokens() {
    let request = sampled(Sampling { repeat_penalty: Some(1.5), ..Sampling::default() });
    let picks = picks(Harness::new(), &request, &"x".repeat(64));
    let repeated = |pick: &Pick| {
        let nudges = || pick.nudges.iter().filter(|nudge| nudge.token != fixtures::THINK);
        assert!(nudges().all(|nudge| nudge.repeat == 1.5 && nudge.penalty == 0.0));
        notation(&nudges().map(|nudge| nudge.token).collect::<Vec<_>>())
    };
    assert_eq!([0, 63, 64].map(|at| repeated(&picks[at])), ["\naehinrstu«»", "\nx", "x"]);
}

#[test]
fn padding_is_never_offered() {
    let pick = &picks(Harness::new(), &ask("hi"), "")[0];
    assert_eq!((pick.vocabulary, &pick.mask), (fixtures::TOKENS, &None));

    let gap = with_tokenizer(|keys| keys.token_types[fixtures::TOKENS as usize + 1] = 1);
    let pick = &picks(Harness::with(prompter(&gap), 1, CONTEXT), &ask("hi"), "")[0];
    assert_eq!(pick.mask, Some([&[u32::MAX; 8][..], &[0b101_1111]].concat()));
}

#[test]
fn reasoning_that_is_off_cannot_be_opened() {
    let forbids = |request: &Request| -> Vec<_> {
        let is_ban = |nudge: &Nudge| nudge.token == fixtures::THINK && nudge.bias < -1e4;
        let picks = picks(Harness::new(), request, "\na");
        assert!(picks.iter().all(|pick| pick.mask.is_none()));
        picks.iter().map(|pick| pick.nudges.iter().any(is_ban)).collect()
    };
    let urged = Sampling { logit_bias: vec![(fixtures::THINK, 100.0)], ..Sampling::default() };
    assert_eq!(forbids(&ask("hi")), [true, true, false]);
    assert_eq!(forbids(&sampled(urged)), [true, true, false]);
    assert_eq!(forbids(&thinking(ask("hi"), None)), [false; 3]);
}
