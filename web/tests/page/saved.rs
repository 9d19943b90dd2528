use pooled_protocol::chat::{Conclusion, Exchange, ExchangeId};
use pooled_protocol::event::{Ending, Usage};
use pooled_protocol::invite::{InviteSecret, PublicKey};
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::saved::{Admission, Charter, Save, SavedRoom};
use pooled_protocol::settings::{Audience, Settings, Style};
use pooled_protocol::view::{MemberId, Role, TurnId};
use pooled_web::saved::{Ledger, Overtaken, Stored, Unreadable, Write, carry};

/// A record and its exchanges, one a line, as version 1 wrote them. It must always open.
const VERSION_1: &str = include_str!("saved_room_1.jsonl");

fn exchange(id: u64, asker: u32, audience: Audience) -> Exchange {
    let usage = Usage { generated: Some(2), tokens_per_second: Some(1.5), ..Usage::default() };
    Exchange {
        id: ExchangeId(id),
        turn: TurnId(id + 1),
        asker: MemberId(asker),
        asker_name: "Ada".into(),
        audience,
        question: format!("Question {id}"),
        reasoning: "Hm.".into(),
        answer: "An \"answer\"\n".into(),
        memory_from: ExchangeId(0),
        forgotten: 0,
        prompt: Some(9),
        conclusion: Some(Conclusion::Answered { ending: Ending::EndOfTurn, usage }),
    }
}

/// With one guest, whose key is `key` throughout.
fn charter(key: u8) -> Charter {
    let (member, since) = (MemberId(2), ExchangeId(0));
    let key = PublicKey([key; 32]);
    Charter {
        invite: InviteSecret([key.0[0]; 16]),
        open_door: false,
        open_lending: true,
        settings: Settings::default(),
        model: Some(ModelOptions::new(ModelName::Picked("tiny.gguf".into()))),
        admitted: vec![Admission { key, member, role: Role::Member, since, may_lend: Some(true) }],
        barred: Vec::new(),
        last_member: member,
    }
}

fn room() -> SavedRoom {
    let settings = Settings { style: Style::Typed("Rhyme.".into()), ..Settings::default() };
    let failed = Some(Conclusion::Failed(Problem::new(Code::Stopped, "Stopped.")));
    SavedRoom {
        charter: Charter { settings, barred: vec![PublicKey([9; 32])], ..charter(1) },
        exchanges: vec![
            exchange(0, 2, Audience::Everyone),
            Exchange { conclusion: failed, ..exchange(1, 2, Audience::AskerAndHost) },
            Exchange { conclusion: None, ..exchange(2, 0, Audience::Host) },
        ],
    }
}

fn ledger_of(room: SavedRoom) -> Ledger {
    let mut ledger = Ledger::new(None, "Host".into(), None);
    ledger.apply(Save::Charter(room.charter.into()));
    room.exchanges.into_iter().for_each(|it| ledger.apply(Save::Exchange(it.into())));
    ledger
}

fn read(lines: &str) -> Result<Stored, Unreadable> {
    let (record, exchanges) = lines.split_once('\n').unwrap();
    Stored::read(record, (0..).map(ExchangeId).zip(exchanges.lines().map(String::from)))
}

/// The ids that it puts, and those that it removes.
fn touched(write: Result<Option<Write>, Overtaken>) -> [Vec<u64>; 2] {
    let exchanges = write.unwrap().unwrap().exchanges;
    [true, false].map(|puts| {
        exchanges.iter().filter(|(_, text)| text.is_some() == puts).map(|(id, _)| id.0).collect()
    })
}

#[test]
fn version_1_is_what_is_written_and_it_opens() {
    let Write { record, exchanges } = ledger_of(room()).write(None, 1_000).unwrap().unwrap();
    let lines = [record].into_iter().chain(exchanges.into_iter().filter_map(|(_, text)| text));
    assert_eq!(lines.map(|line| line + "\n").collect::<String>(), VERSION_1);
    assert_eq!(read(VERSION_1).unwrap().room(), room());
}

#[test]
fn a_newer_room_is_not_read_and_a_damaged_exchange_costs_only_itself() {
    let newer = r#"{"version":2,"data":[]}"#;
    let with_line =
        |at: usize, text: &str| read(&VERSION_1.replace(VERSION_1.lines().nth(at).unwrap(), text));
    assert_eq!(with_line(0, newer), Err(Unreadable::Newer));
    assert_eq!(with_line(2, newer), Err(Unreadable::Newer));
    assert_eq!(with_line(0, "{\"version\":1,"), Err(Unreadable::Damaged));

    let stored = with_line(3, "?").unwrap();
    assert_eq!((stored.gaps(), &stored.exchanges[..2]), (1, &room().exchanges[..2]));
    assert_eq!(stored.exchanges[2].id, ExchangeId(2), "its id is not given again");
    let ledger = Ledger::new(None, "Host".into(), Some(stored));
    assert_eq!(touched(ledger.write(VERSION_1.lines().next(), 0)), [[0u64; 0]; 2]);
}

#[test]
fn a_failed_write_goes_with_the_next_and_a_cleared_store_gets_everything() {
    let mut ledger = Ledger::new(None, "Host".into(), read(VERSION_1).ok());
    let stored = VERSION_1.lines().next();
    ledger.apply(Save::Exchange(exchange(3, 2, Audience::Everyone).into()));
    assert_eq!(touched(ledger.write(stored, 0)), [vec![3], vec![]]);
    ledger.apply(Save::Remove(vec![ExchangeId(1)]));
    assert_eq!(touched(ledger.write(stored, 0)), [[3], [1]]);

    let record = ledger.write(stored, 0).unwrap().unwrap().record;
    ledger.written();
    assert_eq!(touched(ledger.write(Some(&record), 0)), [[0u64; 0]; 2]);
    assert_eq!(touched(ledger.write(None, 0)), [vec![0, 2, 3], vec![]]);
}

#[test]
fn a_tab_never_writes_over_what_it_has_not_read() {
    let stale = Ledger::new(None, "Host".into(), read(VERSION_1).ok());
    let anothers = stale.write(VERSION_1.lines().next(), 0).unwrap().unwrap().record;
    assert_eq!(stale.write(Some(&anothers), 0), Err(Overtaken));
    assert_eq!(ledger_of(room()).write(VERSION_1.lines().next(), 0), Err(Overtaken));
    assert_eq!(ledger_of(room()).write(Some("damaged"), 0), Err(Overtaken));
}

#[test]
fn a_tab_does_not_bring_back_a_room_that_another_has_deleted() {
    let mut ledger = Ledger::new(None, "Host".into(), read(VERSION_1).ok());
    assert_eq!(ledger.write(None, 0), Err(Overtaken), "it has only read the room");
    ledger.written();
    assert!(ledger.write(None, 0).is_ok());
    ledger.displaced();
    assert_eq!(ledger.write(None, 0), Err(Overtaken));
}

#[test]
fn an_erased_room_keeps_only_who_is_shut_out() {
    let mut ledger = ledger_of(room());
    ledger.erase();
    let Write { record, exchanges } = ledger.write(None, 0).unwrap().unwrap();
    let Stored { record, .. } = Stored::read(&record, []).unwrap();
    assert!(exchanges.is_empty() && record.topic.is_empty() && record.is_spent());
    let (Charter { invite, barred, .. }, after) = (room().charter, record.charter);
    assert_eq!((after.invite, after.barred, after.admitted), (invite, barred, Vec::new()));
}

#[test]
fn after_a_failed_write_a_streaming_answer_waits_for_its_end() {
    let (mut ledger, whole) = (ledger_of(room()), exchange(3, 2, Audience::Everyone));
    let growing = Save::Exchange(Exchange { conclusion: None, ..whole.clone() }.into());
    ledger.apply(growing.clone());
    assert!(ledger.is_worth_a_write());
    for news in [Save::Exchange(whole.into()), Save::Charter(charter(2).into())] {
        ledger.failed();
        ledger.apply(growing.clone());
        assert!(!ledger.is_worth_a_write());
        ledger.apply(news);
        assert!(ledger.is_worth_a_write());
    }
}

fn carried(today: SavedRoom, earlier: SavedRoom) -> SavedRoom {
    let mut ledger = ledger_of(today.clone());
    carry(today, earlier).into_iter().for_each(|save| ledger.apply(save));
    ledger.room().unwrap()
}

#[test]
fn a_carried_chat_admits_nobody_and_gives_no_guest_anothers_exchanges() {
    let today = SavedRoom { charter: charter(5), exchanges: vec![exchange(0, 2, Audience::Host)] };
    let SavedRoom { charter: after, exchanges } = carried(today, room());
    let askers: Vec<_> = exchanges.iter().map(|it| (it.id.0, it.asker.0)).collect();
    assert_eq!(askers, [(0, 4), (1, 4), (2, 0), (3, 2)]);
    let Charter { settings, barred, .. } = room().charter;
    assert_eq!(after, Charter { settings, barred, last_member: MemberId(4), ..charter(5) });
}

#[test]
fn a_carried_chat_bars_nobody_who_is_admitted_today() {
    let today = SavedRoom { charter: charter(9), exchanges: Vec::new() };
    assert_eq!(room().charter.barred, [today.charter.admitted[0].key]);
    assert_eq!(carried(today, room()).charter.barred, []);
}

#[test]
fn todays_guests_are_latecomers_to_a_carried_chat() {
    let exchanges = (0..30).map(|id| exchange(id, 2, Audience::Everyone)).collect();
    let today = SavedRoom { charter: charter(5), exchanges: Vec::new() };
    let after = carried(today, SavedRoom { exchanges, ..room() });
    assert_eq!(after.charter.admitted[0].since, ExchangeId(10));
}
