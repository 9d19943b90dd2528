//! From a request to its prompt.

use pooled_generate::fixtures;
use pooled_protocol::event::Count;
use pooled_protocol::problem::Code;
use pooled_protocol::request::{Message, Request, Sampling};

use crate::harness::*;

#[test]
fn histories_take_the_shape_that_templates_expect() {
    let two_calls = || assistant("", &[["1", "f", "{}"], ["2", "g", "{}"]]);
    let reasoned =
        Message::Assistant { reasoning: Some("r".into()), text: "b".into(), calls: vec![] };
    let cases = [
        (vec![user("a"), user(""), user("b")], "«user:a\n\nb»"),
        (
            vec![user("a"), reasoned, assistant("c", &[["1", "f", "{}"]]), result("1", "x")],
            "«user:a»«assistant:⟨r⟩b\n\nc<f>{}»«tool:x»",
        ),
        (
            vec![
                two_calls(),
                result("9", "z"),
                user("a"),
                result("2", "y"),
                user("b"),
                result("1", "x"),
            ],
            "«assistant:<f>{}<g>{}»«tool:x»«tool:y»«tool:z»«user:a\n\nb»",
        ),
        (vec![two_calls(), result("1", "x")], "«user:»«assistant:<f>{}<g>{}»«tool:x»"),
        (vec![user("a"), result("1", "x")], "«user:a»«tool:x»"),
        (
            vec![assistant("", &[["1", "f", "[1]"], ["2", "g", "{"], ["3", "h", ""]]), user("a")],
            "«assistant:<f>{}<g>{}<h>{}»«user:a»",
        ),
    ];
    for (messages, expected) in cases {
        assert_eq!(prompt(&with_template(CALLING_TEMPLATE), &Request::new(messages)), expected);
    }
}

#[test]
fn a_last_assistant_message_is_continued_without_reasoning() {
    let request = thinking(Request::new(vec![user("a"), assistant("It is ", &[])]), None);
    assert_eq!(prompt(&fixtures::assets(), &request), "«user\na»\n«assistant\nIt is ");
}

#[test]
fn the_hidden_prefix_comes_first_and_is_counted_apart() {
    let prompter = prompter(&fixtures::assets());
    for (system, shown, hidden) in [(None, "rules", 15), (Some("mine"), "rules\n\nmine", 7)] {
        let open = Request { system: system.map(String::from), ..ask("a") };
        let request = Request { hidden_prefix: Some("rules".into()), ..open.clone() };
        let job = prompter.prepare(&request, ALICE).unwrap();
        assert_eq!(notation(job.tokens()), format!("«system\n{shown}»\n«user\na»\n«assistant\n"));
        assert_eq!(job.count(), Count { hidden, ..prompter.count(&open).unwrap() });
        assert_eq!(prompter.count(&request), Ok(job.count()));
    }
}

#[test]
fn a_prompt_over_the_limit_is_counted_but_not_prepared() {
    let prompter = prompter(&fixtures::assets());
    let cases = [(None, None, 2016), (Some(100), None, 100), (Some(9999), Some("rules"), 2001)];
    for (prompt_ceiling, hidden, limit) in cases {
        let sized = |tokens: u32| Request {
            prompt_ceiling,
            hidden_prefix: hidden.map(String::from),
            ..ask(&"x".repeat(tokens as usize - 19))
        };
        let tokens = limit + 1;
        assert!(prompter.prepare(&sized(limit), ALICE).is_ok());
        let refusal = prompter.prepare(&sized(tokens), ALICE).unwrap_err();
        assert_eq!(refusal.code, Code::ContextFull { tokens, limit });
        assert_eq!(prompter.count(&sized(tokens)).unwrap().prompt, Some(tokens));
    }
}

#[test]
fn bad_requests_are_refused_by_name() {
    let bias = Sampling { logit_bias: vec![(fixtures::TOKENS, 1.0)], ..Sampling::default() };
    let cases = [
        (Request::new(vec![]), "no user message"),
        (Request::new(vec![assistant("a", &[])]), "no user message"),
        (Request::new(vec![user("a"), assistant("", &[["1", "f", "{}"]])]), "no results"),
        (Request { sampling: bias, ..ask("a") }, "`logit_bias` names token 261"),
        (Request { choices: 5, ..ask("a") }, "`n`"),
    ];
    let prompter = prompter(&fixtures::assets());
    for (request, words) in cases {
        let problem = prompter.prepare(&request, ALICE).unwrap_err();
        assert!(problem.code == Code::BadRequest && problem.message.contains(words), "{problem}");
        assert_eq!(prompter.count(&request), Err(problem));
    }
}
