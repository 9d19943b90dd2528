use pooled_protocol::event::{Ending, Usage};
use pooled_protocol::view::{ChatUpdate, Conclusion, Exchange, MemberId, TurnId};
use pooled_web::chat::{Change, Chat};

const ANSWERED: Conclusion = Conclusion::Answered {
    ending: Ending::EndOfTurn,
    usage: Usage {
        prompt: None,
        cached: None,
        generated: None,
        reasoning: None,
        tokens_per_second: None,
    },
};

fn asked(question: &str) -> ChatUpdate {
    ChatUpdate::Exchange(Exchange {
        turn: TurnId(1),
        asker: MemberId(1),
        asker_name: "Ada".into(),
        question: question.into(),
        reasoning: String::new(),
        answer: String::new(),
        forgotten: 0,
        conclusion: None,
    })
}

#[test]
fn pieces_join_the_last_exchange_until_it_ends() {
    let mut chat = Chat::default();
    chat.apply(asked("first"));
    assert_eq!(chat.apply(asked("second")), Change::Shape);
    assert_eq!(chat.apply(ChatUpdate::Reasoning("Hm.".into())), Change::Text);
    assert_eq!(chat.apply(ChatUpdate::Text("Par".into())), Change::Text);
    chat.apply(ChatUpdate::Text("is".into()));
    assert_eq!([chat.is_streaming(0), chat.is_streaming(1)], [false, true]);

    assert_eq!(chat.apply(ChatUpdate::Ended(ANSWERED)), Change::Shape);
    assert!(!chat.is_streaming(1));
    let [first, second] = [0, 1].map(|number| chat.get(number).unwrap());
    assert_eq!([&first.answer, &second.reasoning, &second.answer], ["", "Hm.", "Paris"]);
}

#[test]
fn a_cleared_chat_never_reuses_a_number() {
    let mut chat = Chat::default();
    chat.apply(asked("old"));
    chat.apply(ChatUpdate::Cleared);
    chat.apply(ChatUpdate::Text("belongs to nothing".into()));
    assert!(chat.numbers().is_empty());

    chat.apply(asked("new"));
    assert_eq!(chat.numbers(), 1..2);
    assert_eq!(chat.get(0), None);
    assert_eq!(chat.get(1).unwrap().question, "new");
}

#[test]
fn a_broken_link_ends_only_an_answer_under_way() {
    let mut chat = Chat::default();
    chat.apply(asked("first"));
    chat.apply(ChatUpdate::Ended(ANSWERED));
    chat.interrupt();
    assert_eq!(chat.get(0).unwrap().conclusion, Some(ANSWERED));

    chat.apply(asked("second"));
    chat.interrupt();
    assert!(matches!(chat.get(1).unwrap().conclusion, Some(Conclusion::Failed(_))));
}
