use pooled_protocol::event::{Count, Event};
use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::limits::MAX_QUESTION_CHARS;
use pooled_protocol::problem::{Code, Problem};
use pooled_web::draft::Draft;

fn submit(draft: &mut Draft, text: &str) -> Option<(RequestId, String)> {
    draft.text = text.into();
    match draft.submit()? {
        ToHost::Chat { id, question } => Some((id, question)),
        other => panic!("a draft became {other:?}"),
    }
}

fn failed(code: Code) -> Event {
    Event::Failed(Problem::new(code, "No."))
}

fn refusal(draft: &Draft) -> Option<Code> {
    draft.refusal.as_ref().map(|problem| problem.code)
}

#[test]
fn a_question_keeps_its_indentation_and_a_blank_one_is_not_sent() {
    let mut draft = Draft::default();
    assert_eq!(submit(&mut draft, " \n\t"), None);
    assert_eq!(submit(&mut draft, "\r\n  if a:\n    b \n").unwrap().1, "  if a:\n    b");
    assert_eq!(draft.text, "");
}

#[test]
fn a_refused_question_returns_before_what_was_typed_since() {
    let mut draft = Draft::default();
    let (id, _) = submit(&mut draft, "first").unwrap();
    draft.text = "sec".into();
    draft.hear_reply(id, failed(Code::QueueFull));
    assert_eq!((draft.text.as_str(), refusal(&draft)), ("first\n\nsec", Some(Code::QueueFull)));

    draft.submit().unwrap();
    assert_eq!(refusal(&draft), None);
}

#[test]
fn a_lost_link_returns_only_what_the_room_had_not_taken() {
    let mut draft = Draft::default();
    let ids = ["a", "b", "c"].map(|text| submit(&mut draft, text).unwrap().0);
    draft.hear_reply(ids[0], Event::Accepted(Count::default()));
    draft.recall();
    assert_eq!(draft.text, "b\n\nc");
}

#[test]
fn an_accepted_question_that_fails_says_why_unless_it_was_stopped() {
    for (code, shown) in [(Code::Stopped, None), (Code::NotReady, Some(Code::NotReady))] {
        let mut draft = Draft::default();
        let (id, _) = submit(&mut draft, "a").unwrap();
        draft.hear_reply(id, Event::Accepted(Count::default()));
        draft.hear_reply(id, failed(code));
        assert_eq!((draft.text.as_str(), refusal(&draft)), ("", shown));
    }
}

#[test]
fn an_overlong_question_stays_in_the_draft() {
    let mut draft = Draft::default();
    let longest = "é".repeat(MAX_QUESTION_CHARS);
    assert!(submit(&mut draft, &longest).is_some());
    assert_eq!(submit(&mut draft, &format!("{longest}?")), None);
    assert_eq!((draft.text.len(), refusal(&draft)), (longest.len() + 1, Some(Code::BadRequest)));
}
