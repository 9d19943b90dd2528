//! What is hidden from a member is in no frame that it is sent.

use pooled_protocol::chat::Wish;
use pooled_protocol::event::{Ending, Event, Usage};
use pooled_protocol::frame::{Kind, ToHost, ToMember};
use pooled_protocol::invite::DeviceKey;
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::settings::{Audience, Style};
use pooled_protocol::view::ApiRequestView;
use pooled_room::runner::Report;

use crate::table::{HOST, Table};

fn with_audience(audience: Audience) -> (Table, LinkId, LinkId) {
    let mut table = Table::ready();
    table.configure(|settings| settings.audience = audience);
    let (ada, bob) = (table.person(), table.person());
    (table, ada, bob)
}

fn api_requests(table: &Table, link: LinkId) -> Vec<ApiRequestView> {
    let views = table.heard(link).iter().filter_map(|frame| match frame {
        ToMember::ApiRequest(view) => Some(*view.clone()),
        _ => None,
    });
    views.collect()
}

#[test]
fn each_audience_reads_what_it_may_and_keeps_its_own_history() {
    let cases = [
        (Audience::Everyone, [true, true]),
        (Audience::AskerAndHost, [true, false]),
        (Audience::Host, [false, false]),
    ];
    for (audience, [asker_reads, other_reads]) in cases {
        let (mut table, ada, bob) = with_audience(audience);
        table.exchange(ada, "riddle", "solution");
        table.exchange(bob, "next", "fine");
        assert_eq!(table.prompt().contains("riddle"), other_reads);
        let late = table.person();
        table.exchange(ada, "again", "fine");
        assert!(table.prompt().contains("solution"));

        assert_eq!(table.screen(HOST).len(), 3);
        assert_eq!(table.has_heard(ada, "solution"), asker_reads);
        for other in [bob, late] {
            assert_eq!(
                ["riddle", "solution"].map(|it| table.has_heard(other, it)),
                [other_reads; 2]
            );
        }
    }
}

#[test]
fn a_wider_setting_reveals_nothing_that_was_asked_under_a_narrower() {
    for audience in [Audience::AskerAndHost, Audience::Host] {
        let (mut table, ada, bob) = with_audience(audience);
        table.chat(ada, "secret begun");
        table.chat(ada, "secret waiting");
        table.configure(|settings| settings.audience = Audience::Everyone);
        for _ in 0..2 {
            table.generate("secret answer");
            table.finish();
        }
        table.exchange(ada, "public", "yes");
        assert!(!table.prompt().contains("secret") && !table.has_heard(bob, "secret"));
        assert_eq!(table.screen(bob).len(), 1);
    }
}

#[test]
fn a_narrower_setting_holds_at_once_and_can_be_undone() {
    let (mut table, ada, bob) = with_audience(Audience::Everyone);
    table.chat(ada, "begun");
    table.chat(ada, "waiting");
    table.configure(|settings| settings.audience = Audience::AskerAndHost);
    table.generate("rest");
    table.finish();
    table.generate("secret");
    table.finish();
    assert!(table.screen(bob).is_empty() && !table.has_heard(bob, "rest"));

    let shared = table.screen(ada)[0].id;
    table.wish(ada, Wish::Edit(shared, "secret edit".into()));
    assert_eq!(table.refusal(ada), Some(Code::Forbidden));
    table.configure(|settings| settings.audience = Audience::Everyone);
    assert_eq!(table.screen(bob), table.screen(ada)[..1]);
    assert!(!table.has_heard(bob, "secret"));
}

#[test]
fn a_member_clears_only_a_thread_of_its_own() {
    let (mut table, ada, bob) = with_audience(Audience::AskerAndHost);
    table.exchange(ada, "hers", "a");
    table.exchange(bob, "his", "b");
    table.send(ada, ToHost::NewChat);
    assert_eq!((table.screen(ada).len(), table.screen(HOST)), (0, table.screen(bob)));
    assert_eq!(table.saved().exchanges, table.screen(bob));
    table.exchange(ada, "anew", "a");
    assert!(!table.prompt().contains("hers"));
}

#[test]
fn a_member_who_returns_gets_all_that_it_has_seen() {
    let mut table = Table::ready();
    (0..25).for_each(|_| table.exchange(HOST, "before", "a"));
    let key = DeviceKey::generate().public();
    let first = table.join_as(key, "Ada", Kind::Person);
    (0..25).for_each(|_| table.exchange(HOST, "after", "a"));
    table.leave(first);
    let again = table.join_as(key, "Ada", Kind::Person);
    assert_eq!(table.screen(again), table.screen(HOST)[5..]);
}

#[test]
fn api_text_is_the_hosts_until_it_is_shown_to_those_who_see_the_chat() {
    let cases = [
        (false, Audience::Everyone, false),
        (true, Audience::Everyone, true),
        (true, Audience::AskerAndHost, false),
    ];
    for (show_api_text, audience, guest_reads) in cases {
        let (mut table, guest, _) = with_audience(audience);
        table.configure(|settings| settings.show_api_text = show_api_text);
        let (bridge, other_bridge) = (table.bridge(), table.bridge());
        table.ask(bridge, "riddle");
        table.generate(&format!("{}solution", "é".repeat(3_000)));
        table.finish();

        let text = api_requests(&table, HOST).pop().unwrap().text.unwrap();
        assert_eq!((&*text.question, text.answer.chars().count()), ("riddle", 2_000));
        assert!(text.answer.ends_with("solution"));
        assert_eq!(["riddle", "solution"].map(|it| table.has_heard(guest, it)), [guest_reads; 2]);
        let seen = api_requests(&table, guest).pop().unwrap();
        assert!(seen.client == "curl" && seen.prompt.is_some() && seen.conclusion.is_some());
        assert!(!table.has_heard(other_bridge, "riddle"));
        let counts = table.view(guest).members.into_iter().map(|member| member.requests);
        assert_eq!(Vec::from_iter(counts), [0, 0, 0, 1, 0]);
    }
}

#[test]
fn code_modes_text_and_the_hosts_system_prompt_reach_no_other_screen() {
    let (mut table, ada, bob) = with_audience(Audience::Everyone);
    table.configure(|settings| settings.show_api_text = true);
    table.configure(|settings| settings.style = Style::Typed("house rules".into()));
    table.ask(ada, "secret project");
    table.generate("secret code");
    table.finish();
    assert!(!table.has_heard(HOST, "secret project") && !table.has_heard(bob, "secret"));
    assert!(table.has_heard(HOST, "house rules") && !table.has_heard(bob, "house rules"));
}

#[test]
fn how_an_api_request_ended_quotes_none_of_it() {
    let (mut table, guest, _) = with_audience(Audience::Everyone);
    let bridge = table.bridge();
    let stopped = Event::Finished { choice: 0, ending: Ending::Stop("secret".into()) };
    let failed = Event::Failed(Problem::new(Code::BadRequest, "The grammar `secret` is wrong."));
    for events in [vec![stopped, Event::Done(Usage::default())], vec![failed]] {
        table.ask(bridge, "Hi");
        events.into_iter().for_each(|event| table.report(Report::Event(event)));
        assert!(api_requests(&table, guest).pop().unwrap().conclusion.is_some());
    }
    assert!(table.has_heard(HOST, "secret") && !table.has_heard(guest, "secret"));
}
