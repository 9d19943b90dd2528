use pooled_protocol::chat::{Conclusion, Exchange, Wish};
use pooled_protocol::frame::ToHost;
use pooled_protocol::problem::Code;
use pooled_protocol::settings::{Style, Temper};

use crate::table::{CONTEXT, HOST, Table};

#[test]
fn a_waiting_question_follows_the_answer_before_it() {
    let mut table = Table::ready();
    table.chat(HOST, "first");
    table.chat(HOST, "second");
    table.generate("answer");
    table.finish();
    assert_eq!(table.prompt(), "user\nfirst\nassistant\nanswer\nuser\nsecond\nassistant\n");
}

#[test]
fn a_latecomer_gets_the_last_20_with_the_one_under_way() {
    let mut table = Table::ready();
    (0..25).for_each(|number| table.exchange(HOST, &number.to_string(), "a"));
    table.chat(HOST, "now");
    table.generate("half, ");
    let late = table.person();
    table.generate("whole");
    table.finish();
    assert_eq!(table.screen(late), table.screen(HOST)[6..]);
    assert_eq!(table.screen(late)[19].answer, "half, whole");
}

#[test]
fn chat_and_api_stay_apart() {
    let mut table = Table::ready();
    let bridge = table.bridge();
    table.ask(bridge, "from an agent");
    table.finish();
    table.exchange(HOST, "among people", "yes");
    assert!(!table.prompt().contains("agent"));
    assert!(!format!("{:?}", table.heard(bridge)).contains("among people"));
    table.chat(bridge, "Hi");
    assert_eq!(table.refusal(bridge), Some(Code::Forbidden));
}

#[test]
fn a_long_chat_forgets_its_oldest_exchanges_and_says_so() {
    let mut table = Table::ready();
    let mut forgotten = 0;
    for number in 0..40 {
        table.exchange(HOST, &format!("<{number}>"), &"a".repeat(200));
        forgotten = table.screen(HOST)[number].forgotten as usize;
        let remembered: Vec<_> =
            (0..=number).filter(|n| table.prompt().contains(&format!("<{n}>"))).collect();
        assert_eq!(remembered, Vec::from_iter(forgotten..=number));
        assert_eq!(table.screen(HOST)[number].memory_from, table.screen(HOST)[forgotten].id);
        assert!(table.jobs()[number].tokens().len() as u32 <= CONTEXT / 4 * 3);
    }
    assert!((33..38).contains(&forgotten), "{forgotten}");
}

#[test]
fn a_stopped_answer_ends_as_stopped_and_grows_no_more() {
    let mut table = Table::ready();
    let id = table.chat(HOST, "Hi");
    table.generate("so far");
    table.send(HOST, ToHost::Cancel { id });
    table.generate(" and more");
    table.finish();
    let Exchange { answer, conclusion, .. } = table.screen(HOST).remove(0);
    assert_eq!(answer, "so far");
    assert!(matches!(conclusion, Some(Conclusion::Failed(p)) if p.code == Code::Stopped));
}

#[test]
fn a_new_chat_keeps_nothing_of_the_old() {
    let mut table = Table::ready();
    table.exchange(HOST, "old", "old");
    table.chat(HOST, "old too");
    table.send(HOST, ToHost::NewChat);
    table.generate("old as well");
    table.finish();
    table.exchange(HOST, "new", "new");
    assert_eq!((table.prompt().contains("old"), table.screen(HOST).len()), (false, 1));
}

#[test]
fn an_answer_is_continued_regenerated_and_edited_in_its_place() {
    let mut table = Table::ready();
    table.exchange(HOST, "one", "1");
    let request = table.chat(HOST, "two");
    table.generate("half");
    table.send(HOST, ToHost::Cancel { id: request });
    table.finish();
    let id = table.screen(HOST)[1].id;
    let cases = [
        (Wish::Continue(id), "two\nassistant\nhalf", "two", "half+"),
        (Wish::Regenerate(id), "two\nassistant\n", "two", "+"),
        (Wish::Edit(id, "three".into()), "three\nassistant\n", "three", "+"),
    ];
    for (wish, prompt, question, answer) in cases {
        table.wish(HOST, wish);
        assert_eq!(table.prompt(), format!("user\none\nassistant\n1\nuser\n{prompt}"));
        table.generate("+");
        table.finish();
        let [_, last] = &table.screen(HOST)[..] else { panic!("two exchanges") };
        assert_eq!((&*last.question, &*last.answer), (question, answer));
    }
}

#[test]
fn only_its_asker_takes_up_an_answer_and_only_while_it_is_the_last() {
    let mut table = Table::ready();
    let guest = table.person();
    table.exchange(guest, "mine", "kept");
    let again = Wish::Regenerate(table.screen(HOST)[0].id);
    table.wish(HOST, again.clone());
    assert_eq!(table.refusal(HOST), Some(Code::Forbidden));

    // It is the last when this is asked, and no longer at its turn.
    table.ask(HOST, "busy");
    table.chat(HOST, "next");
    table.wish(guest, again);
    assert_eq!(table.refusal(guest), None);
    (0..2).for_each(|_| table.finish());
    assert_eq!(table.refusal(guest), Some(Code::Forbidden));
    assert_eq!(table.screen(guest)[0].answer, "kept");
}

#[test]
fn the_settings_shape_the_chats_requests_alone() {
    let mut table = Table::ready();
    table.configure(|settings| {
        (settings.answer_tokens, settings.temper) = (Some(150), Temper::Focused);
        (settings.style, settings.thinking) = (Style::Typed(" Rhyme. ".into()), true);
    });
    table.exchange(HOST, "Hi", "Hello");
    assert!(table.prompt().starts_with("system\nRhyme.\nuser\nHi"), "{}", table.prompt());
    table.ask(HOST, "Hi");
    let jobs = Vec::from_iter(table.jobs().iter().map(|job| format!("{job:?}")));
    for setting in ["max_tokens: 150", "temperature: 0.4", "may_reason: true"] {
        assert!(jobs[0].contains(setting) && !jobs[1].contains(setting), "{setting}: {jobs:?}");
    }
    table.configure(|settings| settings.answer_tokens = Some(0));
    assert_eq!(table.refusal(HOST), Some(Code::BadRequest));
}

#[test]
fn a_long_question_that_is_taken_back_costs_no_memory() {
    let mut table = Table::ready();
    table.exchange(HOST, "remember me", "yes");
    table.exchange(HOST, &"long ".repeat(350), "");
    assert!(!table.prompt().contains("remember me"));
    table.wish(HOST, Wish::Edit(table.screen(HOST)[1].id, "short".into()));
    assert!(table.prompt().contains("remember me"));
}
