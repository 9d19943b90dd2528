use pooled_protocol::event::{Count, Event};
use pooled_protocol::frame::{Kind, ToHost};
use pooled_protocol::invite::DeviceKey;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::ModelState;
use pooled_room::runner::{Order, Report};

use crate::table::{CONTEXT, HOST, TEMPLATE_TOKENS, Table};

fn busy() -> Table {
    let mut table = Table::ready();
    table.ask(HOST, "running");
    table
}

fn count(bytes: u32) -> Count {
    Count { prompt: Some(bytes + TEMPLATE_TOKENS), hidden: 0 }
}

#[test]
fn the_eleventh_waiting_question_is_refused() {
    let mut table = busy();
    for place in 1..=10 {
        let member = table.bridge();
        let id = table.ask(member, "Hi");
        assert_eq!(
            table.replies(member, id),
            [Event::Accepted(count(2)), Event::Queued { ahead: place }]
        );
    }
    let late = table.person();
    table.chat(late, "Hi");
    assert_eq!(table.refusal(late), Some(Code::QueueFull));
    assert_eq!(table.jobs().len(), 1);
}

#[test]
fn a_members_third_is_refused_on_any_of_its_links() {
    let mut table = busy();
    let key = DeviceKey::generate().public();
    let tabs = [(); 2].map(|()| table.join_as(key, "Ada", Kind::Person));
    table.chat(tabs[0], "one");
    let second = table.ask(tabs[0], "two");
    assert_eq!(table.refusal(tabs[0]), None);
    table.chat(tabs[1], "three");
    assert_eq!(table.refusal(tabs[1]), Some(Code::MemberLimit));

    table.send(tabs[0], ToHost::Cancel { id: second });
    let id = table.chat(tabs[1], "three");
    assert_eq!(table.replies(tabs[1], id), [Event::Accepted(count(5))]);
}

#[test]
fn turns_run_one_at_a_time_in_order() {
    let mut table = busy();
    let (first, second) = (table.bridge(), table.bridge());
    table.ask(first, "first");
    let id = table.ask(second, "second");
    table.finish();
    assert!(table.prompt().contains("first"));
    table.finish();
    assert!(table.prompt().contains("second"));
    let places = [Event::Queued { ahead: 2 }, Event::Queued { ahead: 1 }, Event::Started];
    assert_eq!(table.replies(second, id)[1..], places);
}

#[test]
fn a_prompt_must_leave_32_tokens_even_behind_a_running_turn() {
    let mut table = busy();
    let (bridge, limit) = (table.bridge(), CONTEXT - 32);
    let text = |tokens: u32| "x".repeat((tokens - TEMPLATE_TOKENS) as usize);
    table.ask(bridge, &text(limit));
    assert_eq!(table.refusal(bridge), None);
    table.ask(bridge, &text(limit + 1));
    table.chat(HOST, &text(limit + 1));
    for link in [bridge, HOST] {
        assert_eq!(table.refusal(link), Some(Code::ContextFull { tokens: limit + 1, limit }));
    }
}

#[test]
fn counting_takes_no_place_and_knows_no_context() {
    let mut table = busy();
    let id = table.count(HOST, &"x".repeat(5_000));
    assert_eq!(table.replies(HOST, id), [Event::Counted(count(5_000))]);
    assert_eq!(table.view(HOST).turns.len(), 1);
}

#[test]
fn leaving_stops_a_turn_and_the_next_waits_for_the_runner() {
    let mut table = Table::ready();
    let (gone, next) = (table.bridge(), table.bridge());
    table.ask(gone, "one");
    table.ask(gone, "two");
    let id = table.ask(next, "three");
    table.leave(gone);
    assert!(matches!(table.orders[..], [Order::Generate(_), Order::Stop]));

    table.generate("a late token");
    table.finish();
    assert!(table.prompt().contains("three"));
    assert_eq!(table.replies(next, id).last(), Some(&Event::Started));
}

#[test]
fn only_its_asker_and_the_host_stop_a_turn() {
    let mut table = Table::ready();
    let (bridge, other) = (table.bridge(), table.person());
    let id = table.ask(bridge, "Hi");
    let stop = ToHost::Stop { turn: table.view(other).turns[0].id };
    table.send(other, stop.clone());
    table.send(other, ToHost::Cancel { id });
    assert_eq!((table.refusal(other), table.orders.len()), (Some(Code::Forbidden), 1));
    table.send(HOST, stop);
    assert_eq!(table.refusal(bridge), Some(Code::Stopped));
}

#[test]
fn only_the_host_sees_an_api_requests_text() {
    let mut table = Table::ready();
    let (bridge, guest) = (table.bridge(), table.person());
    table.ask(bridge, "private question");
    table.generate("private answer");
    assert_eq!(table.view(HOST).turns[0].excerpt.as_deref(), Some("private question"));
    assert_eq!(table.view(guest).turns[0].client.as_deref(), Some("curl"));
    assert!(!format!("{:?}", table.heard(guest)).contains("private"));
}

#[test]
fn a_change_of_model_fails_the_queue_and_ignores_the_older_load() {
    let mut table = busy();
    let bridge = table.bridge();
    table.ask(bridge, "Hi");
    table.start_model();
    assert_eq!(table.refusal(bridge), Some(Code::NotReady));
    table.start_model();
    table.finish_loading(2);
    assert!(matches!(table.view(HOST).model, ModelState::Preparing { .. }));
    table.finish_loading(3);
    assert!(matches!(table.view(HOST).model, ModelState::Ready(_)));
}

#[test]
fn a_crash_fails_every_request() {
    let mut table = busy();
    let bridge = table.bridge();
    table.ask(bridge, "Hi");
    table.report(Report::Crashed(Problem::new(Code::Internal, "crashed")));
    assert_eq!([HOST, bridge].map(|link| table.refusal(link)), [Some(Code::NotReady); 2]);
    assert!(matches!(table.view(HOST).model, ModelState::Failed(_)));
}
