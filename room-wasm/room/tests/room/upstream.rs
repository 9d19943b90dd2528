//! A room whose model another server runs.

use pooled_protocol::chat::Wish;
use pooled_protocol::event::{Count, Event, Piece, Usage};
use pooled_protocol::frame::ToHost;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::request::Request;
use pooled_protocol::view::{ModelView, TurnId, UpstreamView};
use pooled_room::runner::{Order, Report, UpstreamOrder, UpstreamReport};

use crate::table::{CONTEXT, HOST, Table};

fn room(parallel: u32) -> Table {
    let mut table = Table::new(true);
    announce(&mut table, parallel, Some(CONTEXT));
    table
}

fn announce(table: &mut Table, parallel: u32, context: Option<u32>) {
    let (id, device) = ("m".into(), "a server".into());
    let view = ModelView { id, context, device, notices: Vec::new() };
    table.report(Report::Upstream(UpstreamReport::Model(UpstreamView { parallel }, Ok(view))));
}

/// Answers the last order, which is to count.
fn counted(table: &mut Table, tokens: u32) {
    let Some(&Order::Upstream(UpstreamOrder::Count { ticket, .. })) = table.orders.last() else {
        panic!("{:?}", table.orders.last());
    };
    let outcome = Ok((Count { prompt: Some(tokens), hidden: 0 }, Vec::new()));
    table.report(Report::Upstream(UpstreamReport::Counted { ticket, outcome }));
}

fn forwarded(table: &Table) -> Vec<(TurnId, Request)> {
    let sent = table.orders.iter().filter_map(|order| match order {
        Order::Upstream(UpstreamOrder::Generate { turn, request, .. }) => {
            Some((*turn, *request.clone()))
        }
        _ => None,
    });
    sent.collect()
}

fn end(table: &mut Table, turn: TurnId, last: Event) {
    table.report(Report::Upstream(UpstreamReport::Event(turn, last)));
}

fn answer(table: &mut Table, turn: TurnId, text: &str) {
    let piece = Piece::Text { text: text.into(), logprobs: Vec::new() };
    end(table, turn, Event::Piece { choice: 0, piece });
    end(table, turn, Event::Done(Usage::default()));
}

#[test]
fn so_many_turns_run_at_once_and_each_gets_its_own_events() {
    let mut table = room(3);
    let bridge = table.bridge();
    let ids = [(); 4].map(|()| (table.ask(bridge, "Hi"), counted(&mut table, 5)).0);
    let running = forwarded(&table);
    assert_eq!(running.len(), 3);
    answer(&mut table, running[1].0, "second");
    assert_eq!(forwarded(&table).len(), 4);
    let is_done = |id| table.replies(bridge, id).last().unwrap().is_last();
    assert_eq!(ids.map(is_done), [false, true, false, false]);

    table.send(bridge, ToHost::Cancel { id: ids[2] });
    let stopped = table.orders.last();
    assert!(
        matches!(stopped, Some(Order::Upstream(UpstreamOrder::Stop(it))) if *it == running[2].0)
    );
}

#[test]
fn a_chat_question_waits_for_the_answer_before_it_and_holds_up_nobody_else() {
    let mut table = room(3);
    let bridge = table.bridge();
    table.chat(HOST, "first");
    table.chat(HOST, "second");
    table.ask(bridge, "agent");
    counted(&mut table, 5);
    let running = forwarded(&table);
    assert_eq!(running.len(), 2);
    answer(&mut table, running[0].0, "reply");
    assert_eq!(forwarded(&table)[2].1.messages.len(), 3);
}

#[test]
fn a_count_beyond_the_context_refuses_a_request_and_answers_a_count() {
    let mut table = room(1);
    let asked = table.ask(HOST, "long");
    counted(&mut table, 3_000);
    assert_eq!(table.replies(HOST, asked), [Event::Failed(Problem::context_full(3_000, 2_016))]);
    let id = table.count(HOST, "long");
    counted(&mut table, 3_000);
    assert_eq!(table.replies(HOST, id), [Event::Counted(Count { prompt: Some(3_000), hidden: 0 })]);
    assert!(forwarded(&table).is_empty());
}

#[test]
fn a_request_that_is_withdrawn_while_it_is_counted_never_runs() {
    let mut table = room(1);
    let bridge = table.bridge();
    let id = table.ask(bridge, "Hi");
    table.send(bridge, ToHost::Cancel { id });
    counted(&mut table, 5);
    assert_eq!(table.replies(bridge, id).len(), 1);
    table.ask(bridge, "Hi");
    table.leave(bridge);
    counted(&mut table, 5);
    assert!(forwarded(&table).is_empty());
}

/// The messages of the prompt that follows a refused `question`, and that is sent in its place.
fn kept_after_refusal(context: Option<u32>, exchanges: usize, question: &str) -> usize {
    let mut table = Table::new(true);
    announce(&mut table, 1, context);
    for number in 0..exchanges {
        table.chat(HOST, &"q".repeat(300));
        let turn = forwarded(&table)[number].0;
        answer(&mut table, turn, "a");
    }
    table.chat(HOST, question);
    let (turn, _) = forwarded(&table).pop().unwrap();
    end(&mut table, turn, Event::Failed(Problem::context_full(3_000, CONTEXT)));
    table.wish(HOST, Wish::Edit(table.screen(HOST)[exchanges].id, "now".into()));
    forwarded(&table).pop().unwrap().1.messages.len()
}

#[test]
fn a_chat_that_the_server_finds_too_long_keeps_less_the_next_time() {
    assert_eq!(kept_after_refusal(Some(CONTEXT), 12, "now"), 9);
    assert_eq!(kept_after_refusal(None, 30, "now"), 19);
    assert_eq!(kept_after_refusal(Some(CONTEXT), 12, &"too long ".repeat(2_000)), 25);
}

#[test]
fn waiting_chat_questions_keep_no_request_from_a_free_place() {
    let mut table = room(16);
    for _ in 0..5 {
        let guest = table.person();
        (0..5).for_each(|_| _ = table.chat(guest, "Hi"));
        assert_eq!(table.refusal(guest), Some(Code::MemberLimit));
    }
    let bridge = table.bridge();
    table.ask(bridge, "Hi");
    counted(&mut table, 5);
    assert_eq!((table.refusal(bridge), forwarded(&table).len()), (None, 2));
}

#[test]
fn counts_that_were_cancelled_hold_their_places_until_the_server_is_done() {
    let mut table = room(1);
    for _ in 0..100 {
        let id = table.count(HOST, "Hi");
        table.send(HOST, ToHost::Cancel { id });
    }
    assert_eq!((table.orders.len(), table.refusal(HOST)), (65, Some(Code::MemberLimit)));
}

#[test]
fn the_room_is_not_ready_while_the_server_is_away_and_takes_no_other_model() {
    let mut table = room(1);
    let open = table.ask(HOST, "Hi");
    let away = Err(Problem::new(Code::UpstreamFailed, "away"));
    table.report(Report::Upstream(UpstreamReport::Model(UpstreamView { parallel: 1 }, away)));
    assert!(table.replies(HOST, open)[0].is_last());
    table.start_model();
    assert_eq!(table.refusal(HOST), Some(Code::Forbidden));
    table.chat(HOST, "Hi");
    assert_eq!(table.refusal(HOST), Some(Code::NotReady));
    announce(&mut table, 1, Some(CONTEXT));
    table.chat(HOST, "Hi");
    assert_eq!(forwarded(&table).len(), 1);
}
