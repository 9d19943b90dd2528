use pooled_protocol::chat::{ExchangeId, Wish};
use pooled_protocol::event::{Count, Event};
use pooled_protocol::frame::{RequestId, ToHost};
use pooled_protocol::limits::MAX_QUESTION_CHARS;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, ModelState, ModelView, RoomView, TurnState};
use pooled_web::draft::Draft;

use crate::session::turn;

fn submit(draft: &mut Draft, text: &str) -> Option<(RequestId, String)> {
    draft.text = text.into();
    match draft.submit()? {
        ToHost::Chat { id, wish: Wish::Ask(question) } => Some((id, question)),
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
fn a_lost_link_returns_all_that_is_not_in_the_chat() {
    let mut draft = Draft::default();
    let ids = ["a", "b", "c"].map(|text| submit(&mut draft, text).unwrap().0);
    draft.hear_reply(ids[0], Event::Accepted(Count::default()));
    draft.hear_reply(ids[0], Event::Started);
    draft.hear_reply(ids[1], Event::Accepted(Count::default()));
    assert_eq!(draft.unsaid(), "b\n\nc");
    draft.recall();
    assert_eq!(draft.text, "b\n\nc");
}

#[test]
fn a_waiting_question_that_loses_its_place_returns_with_the_reason_unless_its_asker_cancelled() {
    for (code, cancelled) in
        [(Code::Stopped, true), (Code::Stopped, false), (Code::NotReady, false)]
    {
        let mut draft = Draft::default();
        let (id, _) = submit(&mut draft, "a").unwrap();
        draft.hear_reply(id, Event::Accepted(Count::default()));
        if cancelled {
            draft.cancel();
        }
        draft.hear_reply(id, failed(code));
        let expected = if cancelled { ("a", None) } else { ("a", Some(code)) };
        assert_eq!((draft.text.as_str(), refusal(&draft)), expected);
    }
}

#[test]
fn a_refusal_stays_until_its_cause_has_passed() {
    let (you, other) = (MemberId(7), MemberId(8));
    let waiting = |asker, turns| RoomView {
        turns: vec![turn(asker, TurnState::Waiting); turns],
        ..RoomView::default()
    };
    let model = ModelView { id: "m".into(), context: None, device: "CPU".into(), notices: vec![] };
    let ready = RoomView { model: ModelState::Ready(model), ..RoomView::default() };
    for (code, still, passed) in [
        (Code::NotReady, RoomView::default(), ready),
        (Code::QueueFull, waiting(other, 10), waiting(other, 9)),
        (Code::MemberLimit, waiting(you, 2), waiting(other, 2)),
    ] {
        let mut draft = Draft::default();
        let (id, _) = submit(&mut draft, "a").unwrap();
        draft.hear_reply(id, failed(code));
        draft.hear_room(&still, you);
        assert_eq!(refusal(&draft), Some(code));
        draft.hear_room(&passed, you);
        assert_eq!((draft.text.as_str(), refusal(&draft)), ("a", None));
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

#[test]
fn an_edit_puts_the_draft_aside_and_gives_it_back() {
    let (mut draft, last) = (Draft::default(), ExchangeId(3));
    let (waiting, _) = submit(&mut draft, "waiting").unwrap();
    draft.text = "typed".into();
    draft.edit(last, "old");
    draft.hear_reply(waiting, failed(Code::NotReady));
    assert_eq!((&*draft.text, &*draft.unsaid()), ("old", "old\n\nwaiting\n\ntyped"));

    draft.text = "new".into();
    let Some(ToHost::Chat { id, wish }) = draft.submit() else { panic!("nothing was sent") };
    assert_eq!((wish, &*draft.text), (Wish::Edit(last, "new".into()), "waiting\n\ntyped"));
    assert!(draft.is_reopening(last) && !draft.is_editing());
    draft.hear_reply(id, failed(Code::Forbidden));
    assert_eq!((&*draft.text, draft.is_reopening(last)), ("new\n\nwaiting\n\ntyped", false));
}
