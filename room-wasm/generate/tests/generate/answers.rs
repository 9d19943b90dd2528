//! From the model's tokens to events.

use pooled_generate::{Prompter, fixtures};
use pooled_protocol::event::Ending::{self, ContextFull, EndOfTurn, TokenLimit};
use pooled_protocol::event::{Event, Piece};
use pooled_protocol::problem::Code;
use pooled_protocol::request::Request;

use crate::harness::*;

fn stopping(stops: &[&str]) -> Request {
    Request { stops: stops.iter().map(|stop| stop.to_string()).collect(), ..ask("hi") }
}

fn stop(text: &str) -> Ending {
    Ending::Stop(text.into())
}

#[test]
fn rings_of_any_size_give_the_same_events() {
    for stages in 1..=3 {
        let mut harness = Harness::with(prompter(&fixtures::assets()), stages, CONTEXT);
        let heard = harness.run(&ask("hi"), "ok");
        let text = |text: &str| Event::Piece {
            choice: 0,
            piece: Piece::Text { text: text.into(), logprobs: Vec::new() },
        };
        let mut expected = [0, 8, 16, 21].map(|done| Event::Prefill { done, total: 21 }).to_vec();
        expected.extend([text("o"), text("k"), Event::Finished { choice: 0, ending: EndOfTurn }]);
        assert_eq!(heard.events[..heard.events.len() - 1], expected);
        assert_eq!(harness.last_seen(), "«user\nhi»\n«assistant\nok");
        let usage = heard.usage();
        assert_eq!((usage.prompt, usage.cached, usage.generated), (Some(21), Some(0), Some(3)));
        assert!(usage.tokens_per_second.is_some());
    }
}

#[test]
fn text_is_shown_as_soon_as_it_is_safe() {
    let limited = |max_tokens, request| Request { max_tokens, ..request };
    let cases: [(Request, &str, &[&str], Ending); 12] = [
        (ask("hi"), "é🙂", &["é", "🙂"], EndOfTurn),
        (ask("hi"), "a«b∎c", &["a", "b"], EndOfTurn),
        (limited(2, ask("hi")), "abc", &["a", "b"], TokenLimit),
        (limited(3, ask("hi")), "ab", &["a", "b"], EndOfTurn),
        (limited(3, ask("hi")), "a🙂", &["a"], TokenLimit),
        (stopping(&["END"]), "aENxENDb", &["a", "ENx"], stop("END")),
        (stopping(&["END"]), "aEN", &["a", "EN"], EndOfTurn),
        (stopping(&["aab"]), "aaab", &["a"], stop("aab")),
        (stopping(&["abcd", "bc"]), "abcd", &["a"], stop("bc")),
        (stopping(&["é!"]), "èé?é!", &["è", "é?"], stop("é!")),
        (limited(2, stopping(&["ab"])), "ab", &[], stop("ab")),
        (limited(1, stopping(&["ab"])), "ab", &["a"], TokenLimit),
    ];
    for (request, script, texts, ending) in cases {
        let heard = Harness::new().run(&request, script);
        assert_eq!((heard.texts(0), heard.endings()), (texts.into(), vec![ending]), "{script}");
    }
}

#[test]
fn bytes_that_make_no_character_are_replaced() {
    let heard = Harness::new().run_tokens(&ask("hi"), &[0xe2, 0x82, 0x41, 0xff]);
    assert_eq!(heard.texts(0), ["\u{fffd}A", "\u{fffd}"]);
}

#[test]
fn a_token_outside_the_vocabulary_fails_the_job() {
    let heard = Harness::new().run_tokens(&ask("hi"), &[fixtures::TOKENS]);
    assert!(matches!(heard.events.last(), Some(Event::Failed(p)) if p.code == Code::Internal));
}

#[test]
fn the_answer_ends_where_the_context_is_full() {
    let prompter = Prompter::new(&fixtures::assets(), Default::default(), 64).unwrap();
    let heard = Harness::with(prompter, 1, 64).run(&ask("hi"), &"x".repeat(99));
    assert_eq!((heard.usage().generated, heard.endings()), (Some(64 - 21), vec![ContextFull]));
}

#[test]
fn reasoning_is_split_from_text() {
    let on = || thinking(ask("hi"), None);
    let cases = [
        (on(), "a\n\nb\n⟩\n\nc\n", "a\n\nb", "c\n", 6),
        (on(), "a</think>b", "a</think>b", "", 10),
        (ask("hi"), "⟨\na\n⟩\n\nb", "a", "b", 5),
        (ask("hi"), "⟨\n\n⟩\n\n b", "", " b", 4),
        (ask("hi"), "a⟨b⟩", "", "a<think>b</think>", 0),
        (ask("hi"), "\nb", "", "\nb", 0),
        (thinking(stopping(&["x"]), None), "axb⟩cxd", "axb", "c", 4),
        (Request { max_tokens: 2, ..on() }, "abc", "ab", "", 2),
        (Request { max_tokens: 2, reasoning_is_extra: true, ..on() }, "abc⟩def", "abc", "de", 4),
    ];
    for (request, script, reasoning, text, reasoning_tokens) in cases {
        let heard = Harness::new().run(&request, script);
        assert_eq!((&*heard.reasoning(), &*heard.texts(0).concat()), (reasoning, text));
        assert_eq!(heard.usage().reasoning, Some(reasoning_tokens), "{script}");
    }
}

#[test]
fn the_budget_closes_the_reasoning() {
    for (budget, reasoning, text) in [(0, "", "abcd"), (3, "abc", "d")] {
        let mut harness = Harness::new();
        let heard = harness.run(&thinking(ask("hi"), Some(budget)), "abcd");
        assert_eq!((&*heard.reasoning(), &*heard.texts(0).concat()), (reasoning, text));
        assert!(harness.last_seen().ends_with(&format!("«assistant\n⟨\n{reasoning}\n⟩\n\n{text}")));
        assert_eq!((heard.usage().generated, heard.usage().reasoning), (Some(9), Some(budget + 2)));
    }
    let request = Request { max_tokens: 4, ..thinking(ask("hi"), Some(3)) };
    let heard = Harness::new().run(&request, "abcd");
    assert_eq!((heard.usage().generated, heard.endings()), (Some(4), vec![TokenLimit]));
}

#[test]
fn logprobs_come_with_the_text_that_their_tokens_complete() {
    let assets = with_tokenizer(|keys| add_words(keys, &["cS"]));
    let script = [tokens("r⟩\néSb"), vec![fixtures::TOKENS], tokens("T")].concat();
    let request = Request { logprobs: Some(2), ..thinking(stopping(&["ST"]), None) };
    let heard = Harness::with(prompter(&assets), 1, CONTEXT).run_tokens(&request, &script);
    let mut pieces = Vec::new();
    for piece in heard.pieces(0) {
        let Piece::Text { text, logprobs } = piece else { continue };
        assert!(logprobs.iter().all(|token| token.top.len() == 2 && token.top[1].bytes == b"b"));
        let chosen = logprobs.iter().map(|token| (&token.chosen.bytes[..], token.chosen.logprob));
        pieces.push((text.as_str(), chosen.collect::<Vec<_>>()));
    }
    let expected = [
        ("é", vec![(&b"\xc3"[..], -195.0), (b"\xa9", -169.0)]),
        ("Sb", vec![(b"S", -83.0), (b"b", -98.0)]),
        ("c", vec![]),
        ("", vec![(b"cS", -261.0)]),
    ];
    assert_eq!(pieces, expected);
}

#[test]
fn choices_share_one_prefill() {
    let mut harness = Harness::new();
    let heard = harness.run(&Request { choices: 3, ..ask("hi") }, "ab»»c");
    assert_eq!([0, 1, 2].map(|choice| heard.texts(choice).concat()), ["ab", "", "c"]);
    assert_eq!((heard.endings().len(), heard.progress().len()), (3, 4));
    assert_eq!((heard.usage().prompt, heard.usage().generated), (Some(21), Some(6)));
    assert_eq!(harness.last_seen(), "«user\nhi»\n«assistant\nc");
    let positions: Vec<_> = harness.hand.borrow().passes.iter().map(|pass| pass.pos).collect();
    assert_eq!(positions, [0, 8, 16, 21, 22, 20, 20, 21]);
}

#[test]
fn an_answer_of_one_token_has_no_speed() {
    assert_eq!(Harness::new().run(&ask("hi"), "").usage().tokens_per_second, None);
}
