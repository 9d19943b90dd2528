use pooled_protocol::frame::{ToHost, ToMember};
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::Code;
use pooled_protocol::view::{ChatUpdate, Conclusion, Exchange};

use crate::table::{CONTEXT, HOST, Table};

/// The chat as a page would put it together.
fn screen(table: &Table, link: LinkId) -> Vec<Exchange> {
    let mut exchanges: Vec<Exchange> = Vec::new();
    for frame in table.heard(link) {
        match frame {
            ToMember::Chat(ChatUpdate::Cleared) => exchanges.clear(),
            ToMember::Chat(ChatUpdate::Exchange(exchange)) => exchanges.push(exchange.clone()),
            ToMember::Chat(update) => exchanges.last_mut().expect("an exchange").extend(update),
            _ => {}
        }
    }
    exchanges
}

fn exchange(table: &mut Table, question: &str, answer: &str) {
    table.chat(HOST, question);
    table.generate(answer);
    table.finish();
}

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
    (0..25).for_each(|number| exchange(&mut table, &number.to_string(), "a"));
    table.chat(HOST, "now");
    table.generate("half, ");
    let late = table.person();
    table.generate("whole");
    table.finish();
    assert_eq!(screen(&table, late), screen(&table, HOST)[6..]);
    assert_eq!(screen(&table, late)[19].answer, "half, whole");
}

#[test]
fn chat_and_api_stay_apart() {
    let mut table = Table::ready();
    let bridge = table.bridge();
    table.ask(bridge, "from an agent");
    table.finish();
    exchange(&mut table, "among people", "yes");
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
        exchange(&mut table, &format!("<{number}>"), &"a".repeat(200));
        forgotten += screen(&table, HOST)[number].forgotten as usize;
        let remembered: Vec<_> =
            (0..=number).filter(|n| table.prompt().contains(&format!("<{n}>"))).collect();
        assert_eq!(remembered, Vec::from_iter(forgotten..=number));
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
    let Exchange { answer, conclusion, .. } = screen(&table, HOST).remove(0);
    assert_eq!(answer, "so far");
    assert!(matches!(conclusion, Some(Conclusion::Failed(p)) if p.code == Code::Stopped));
}

#[test]
fn a_new_chat_keeps_nothing_of_the_old() {
    let mut table = Table::ready();
    exchange(&mut table, "old", "old");
    table.chat(HOST, "old too");
    table.send(HOST, ToHost::NewChat);
    table.generate("old as well");
    table.finish();
    exchange(&mut table, "new", "new");
    assert_eq!((table.prompt().contains("old"), screen(&table, HOST).len()), (false, 1));
}
