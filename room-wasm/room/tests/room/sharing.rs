use pooled_protocol::frame::{Kind, ToHost, ToMember};
use pooled_protocol::invite::DeviceKey;
use pooled_protocol::limits::{MAX_BACKLOG_BYTES, MAX_POST_BYTES};
use pooled_protocol::link::LinkId;
use pooled_protocol::problem::Code;
use pooled_protocol::sharing::{Card, Showcase};

use crate::table::{HOST, Table};

fn posted_bytes(table: &Table, link: LinkId) -> usize {
    let sizes = table.heard(link).iter().map(|frame| match frame {
        ToMember::Post { bytes, .. } => bytes.len(),
        _ => 0,
    });
    sizes.sum()
}

#[test]
fn a_post_reaches_one_person_under_its_senders_true_id() {
    let mut table = Table::ready();
    let (ada, bob, bridge) = (table.person(), table.person(), table.bridge());
    for (from, to) in [(ada, bob), (ada, bridge), (bridge, bob)] {
        table.send(from, ToHost::Post { to: table.id_of(to), bytes: vec![7] });
    }
    assert!(table.heard(bob).contains(&ToMember::Post { from: table.id_of(ada), bytes: vec![7] }));
    assert_eq!([HOST, ada, bob, bridge].map(|link| posted_bytes(&table, link)), [0, 0, 1, 0]);
    assert_eq!(table.refusal(bridge), Some(Code::Forbidden));
}

#[test]
fn a_flood_of_posts_is_refused_before_it_ends_the_receivers_link() {
    let mut table = Table::ready();
    let (ada, bob) = (table.person(), table.person());
    let post = ToHost::Post { to: table.id_of(bob), bytes: vec![0; MAX_POST_BYTES] };
    (0..40).for_each(|_| table.send(ada, post.clone()));
    let flood = posted_bytes(&table, bob);
    assert!((8_000_000..MAX_BACKLOG_BYTES).contains(&flood), "{flood}");
    assert_eq!(table.refusal(ada), Some(Code::MemberLimit));
    table.now += 2_000;
    table.send(ada, post);
    assert_eq!(posted_bytes(&table, bob), flood + MAX_POST_BYTES);
}

#[test]
fn a_showcase_lasts_as_long_as_the_tab_that_shows_it() {
    let mut table = Table::ready();
    let key = DeviceKey::generate().public();
    let tabs = [(); 3].map(|()| table.join_as(key, "Ada", Kind::Person));
    let showcase = |title: &str| Some(Showcase { title: title.into(), may_drive: false });
    table.send(tabs[0], ToHost::Showcase(showcase(" Snake\n")));
    table.leave(tabs[1]);
    assert_eq!(table.view(HOST).members[1].showcase, showcase("Snake"));
    table.leave(tabs[0]);
    assert_eq!(table.view(HOST).members[1].showcase, None);
}

#[test]
fn the_last_three_cards_are_listed_and_a_kick_takes_its_members_along() {
    let mut table = Table::ready();
    let ada = table.person();
    for (from, number) in [(HOST, 1), (HOST, 2), (ada, 3), (HOST, 4), (HOST, 4)] {
        let card = Card { title: number.to_string(), revision: [number; 32], files: 1, bytes: 1 };
        table.send(from, ToHost::Share(card));
    }
    let titles = |table: &Table| {
        String::from_iter(table.view(HOST).cards.into_iter().map(|it| it.card.title))
    };
    assert_eq!(titles(&table), "234");
    table.send(HOST, ToHost::Kick(table.id_of(ada)));
    assert_eq!(titles(&table), "24");
}
