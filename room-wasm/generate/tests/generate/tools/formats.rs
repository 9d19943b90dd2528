//! Answers that are one JSON value.

use super::calls::spelled_by_logprobs;
use super::*;
use crate::harness::thinking;

const TITLE: &str = r#"{"the_title": "Tides", "words": 1}"#;

fn titled() -> Request {
    let properties = json!({"the_title": {"type": "string"}, "words": {"const": 1}});
    with_format(
        json!({"type": "object", "properties": properties, "required": ["words", "the_title"]}),
    )
}

#[test]
fn a_value_keeps_the_order_of_its_schema_and_ends_the_turn() {
    let mut rig = Rig::new(Form::Generic);
    let reply = rig.say(&titled(), &format!("{TITLE} and more"));
    assert_eq!((reply.text.as_str(), reply.ending), (TITLE, Some(Ending::EndOfTurn)));
    assert!(rig.masked().len() < 8);

    let reply = rig.say(&with_format(json!({"type": "integer"})), "12");
    assert_eq!((reply.text.as_str(), reply.ending), ("12", Some(Ending::EndOfTurn)));
    let any = r#"{"a": [1, {"b": null}], "c": "d"}"#;
    assert_eq!(rig.say(&Request { format: Format::JsonObject, ..ask("?") }, any).text, any);
}

#[test]
fn forced_text_has_logprobs_and_stops() {
    let mut rig = Rig::new(Form::Generic);
    let reply = rig.say(&Request { logprobs: Some(0), ..titled() }, TITLE);
    assert_eq!(spelled_by_logprobs(&Heard::from(reply.events)), TITLE);

    let reply = rig.say(&Request { stops: vec!["itle".into()], ..titled() }, TITLE);
    assert_eq!(
        (reply.text.as_str(), reply.ending),
        ("{\"the_t", Some(Ending::Stop("itle".into())))
    );
}

#[test]
fn with_free_tools_the_answer_is_calls_or_the_value() {
    for mut rig in FORMS.map(Rig::new) {
        let request = Request { tools: file_tools(), ..titled() };
        let reply = rig.say(&request, TITLE);
        assert_eq!((reply.text.as_str(), reply.ending), (TITLE, Some(Ending::EndOfTurn)));
        let reply = rig.say(&request, &rig.call("read_all", "{}"));
        assert_eq!((reply.text.as_str(), reply.calls()), ("", vec![("read_all", "{}")]));
    }
}

#[test]
fn reasoning_comes_first_and_cannot_end_the_turn() {
    let mut rig = Rig::new(Form::Json);
    let request = Request { max_tokens: 2_000, ..thinking(titled(), None) };
    let reply = rig.say(&request, &format!("<think>\n{{ so\n</think>\n\n{TITLE}"));
    assert_eq!((reply.reasoning.as_str(), reply.text.as_str()), ("{ so", TITLE));
    let replies: Vec<_> = (0..40).map(|seed| rig.wander(&request, seed)).collect();
    assert!(replies.iter().any(|reply| !reply.reasoning.is_empty()));
    for reply in replies {
        assert_eq!(serde_json::from_str::<Value>(&reply.text).unwrap()["words"], 1);
    }
}
