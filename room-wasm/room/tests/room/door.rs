use pooled_protocol::event::Event;
use pooled_protocol::frame::{Introduction, Kind, ToHost, ToMember};
use pooled_protocol::invite::{DeviceKey, InviteSecret};
use pooled_protocol::limits::{LOBBY_PLACES, MAX_LINKS};
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::settings::Settings;
use pooled_protocol::view::{MemberId, ModelState, Role};
use pooled_room::runner::{LoadNews, Report};

use crate::table::{HOST, Table};

fn judge(table: &mut Table, allow: bool) {
    let member = table.view(HOST).lobby[0].id;
    table.send(HOST, ToHost::Admit { member, allow });
}

#[test]
fn a_newcomer_learns_only_the_digits_that_the_host_sees() {
    let mut table = Table::new(false);
    let guest = table.person();
    table.start_model();
    assert_eq!(table.heard(guest), [ToMember::Lobby { digits: table.view(HOST).lobby[0].digits }]);
    table.count(guest, "Hi");
    assert_eq!(table.refusal(guest), Some(Code::Forbidden));

    judge(&mut table, true);
    assert_eq!(table.view(guest).members.len(), 2);
    table.person();
    assert_eq!((table.view(HOST).lobby.len(), table.view(guest).lobby.len()), (1, 0));
}

#[test]
fn a_denied_newcomer_is_dismissed() {
    let mut table = Table::new(false);
    let guest = table.person();
    judge(&mut table, false);
    assert_eq!(table.refusal(guest), Some(Code::Denied));
    assert!(table.view(HOST).lobby.is_empty());
}

#[test]
fn an_open_door_still_needs_the_secret() {
    let mut table = Table::ready();
    let introduction = Introduction::new("Stranger", Kind::Person);
    let link = table.join_with(DeviceKey::generate().public(), InviteSecret([0; 16]), introduction);
    table.ask(link, "Hi");
    assert!(matches!(table.heard(link), [ToMember::Dismissed(p)] if p.code == Code::InviteInvalid));
    assert!(table.jobs().is_empty());
}

#[test]
fn opening_the_door_lets_in_those_who_wait() {
    let mut table = Table::new(false);
    let guest = table.person();
    table.send(HOST, ToHost::SetOpenDoor(true));
    assert!(table.view(guest).open_door);
}

#[test]
fn a_device_returns_unasked_and_in_the_role_that_it_was_given() {
    let mut table = Table::new(false);
    let key = DeviceKey::generate().public();
    let first = table.join_as(key, "Agent", Kind::Bridge);
    judge(&mut table, true);
    table.leave(first);
    let again = table.join_as(key, "Agent", Kind::Person);
    assert!(matches!(table.heard(again)[0], ToMember::Admitted { role: Role::Bridge, .. }));
}

#[test]
fn the_hosts_own_bridge_passes_a_full_lobby() {
    let mut table = Table::new(false);
    let links: Vec<_> = (0..=LOBBY_PLACES).map(|_| table.person()).collect();
    assert_eq!(table.refusal(links[LOBBY_PLACES - 1]), None);
    assert_eq!(table.refusal(links[LOBBY_PLACES]), Some(Code::LobbyFull));
    let own = table.join_as(table.secret.bridge_key().public(), "pooled up", Kind::Bridge);
    assert!(matches!(table.heard(own)[0], ToMember::Admitted { role: Role::Bridge, .. }));
}

#[test]
fn a_room_has_64_places() {
    let mut table = Table::new(true);
    let links: Vec<_> = (0..MAX_LINKS).map(|_| table.person()).collect();
    assert_eq!(table.refusal(links[MAX_LINKS - 2]), None);
    assert_eq!(table.refusal(links[MAX_LINKS - 1]), Some(Code::RoomFull));
}

#[test]
fn names_are_made_plain_and_distinct() {
    let mut table = Table::new(true);
    for name in ["Host", " \u{1b}[2JAda\u{202e}\n", "", &"é".repeat(99)] {
        table.join_as(DeviceKey::generate().public(), name, Kind::Person);
    }
    let names: Vec<_> = table.view(HOST).members.into_iter().map(|member| member.name).collect();
    assert_eq!(names, ["Host", "Host 2", "[2JAda", "Guest", &"é".repeat(40)]);
}

#[test]
fn the_hosts_frames_from_anyone_else_change_nothing() {
    let frames = [
        ToHost::Admit { member: MemberId(2), allow: true },
        ToHost::SetOpenDoor(false),
        ToHost::StartModel(ModelOptions::new(ModelName::default())),
        ToHost::NewChat,
        ToHost::CancelModel,
        ToHost::Kick(MemberId(3)),
        ToHost::Rotate,
        ToHost::Configure(Settings { api_clients: false, ..Settings::default() }),
        ToHost::EndRoom,
    ];
    for frame in frames {
        let mut table = Table::ready();
        for link in [table.person(), table.bridge()] {
            let before = table.heard(HOST).len();
            table.send(link, frame.clone());
            assert_eq!(table.refusal(link), Some(Code::Forbidden));
            assert_eq!((table.heard(HOST).len(), table.orders.len()), (before, 0));
        }
    }
}

#[test]
fn only_the_host_reads_why_a_model_failed() {
    let mut table = Table::new(true);
    let guest = table.person();
    table.start_model();
    let problem = Problem::new(Code::ModelMissing, "/home/me/private.gguf is missing");
    table.report(Report::Load { load: 1, news: LoadNews::Failed(problem.clone()) });
    assert_eq!(table.view(HOST).model, ModelState::Failed(problem));
    assert!(!format!("{:?}", table.heard(guest)).contains("private"));
}

#[test]
fn a_kick_bars_the_key_and_ends_its_turns_on_every_tab() {
    let mut table = Table::ready();
    let key = DeviceKey::generate().public();
    let tabs = [(); 2].map(|()| table.join_as(key, "Eve", Kind::Person));
    table.send(HOST, ToHost::SetOpenDoor(false));
    tabs.into_iter().for_each(|tab| _ = table.chat(tab, "Hi"));
    let before = table.view(HOST);
    table.send(HOST, ToHost::Kick(table.id_of(tabs[0])));
    let now = table.view(HOST);
    assert_eq!((now.members.len(), now.turns.len(), now.invite), (1, 0, before.invite));
    let again = table.join_as(key, "Eve", Kind::Person);
    for link in [tabs[0], tabs[1], again] {
        let mut heard = table.heard(link).iter();
        assert!(heard.any(|it| matches!(it, ToMember::Dismissed(p) if p.code == Code::Kicked)));
    }
    table.send(HOST, ToHost::Kick(table.id_of(HOST)));
    assert_eq!(table.refusal(HOST), Some(Code::Forbidden));
}

#[test]
fn a_kick_through_an_open_door_voids_the_invite() {
    let mut table = Table::ready();
    let eve = table.person();
    table.send(HOST, ToHost::Kick(table.id_of(eve)));
    let with_a_new_key = table.person();
    assert_eq!(table.refusal(with_a_new_key), Some(Code::InviteInvalid));
}

#[test]
fn a_new_invite_keeps_those_admitted_and_is_told_to_the_host_alone() {
    let mut table = Table::new(false);
    let key = DeviceKey::generate().public();
    let member = table.join_as(key, "Ada", Kind::Person);
    judge(&mut table, true);
    let waiting = table.person();
    assert_eq!(table.view(member).invite, Some(table.secret.ticket().secret));
    table.send(HOST, ToHost::Rotate);
    assert_eq!(table.refusal(waiting), Some(Code::InviteInvalid));

    table.leave(member);
    let (member, stranger) = (table.join_as(key, "Ada", Kind::Person), table.person());
    assert_eq!(
        (table.view(member).invite, table.refusal(stranger)),
        (None, Some(Code::InviteInvalid))
    );
    let lender = Introduction { pledge: Some(7), ..Introduction::new("Bob", Kind::Person) };
    table.join_with(DeviceKey::generate().public(), table.view(HOST).invite.unwrap(), lender);
    assert_eq!(table.view(HOST).lobby[0].pledge, Some(7));
}

#[test]
fn with_api_clients_off_bridges_go_and_the_rooms_own_is_refused_until_they_are_on() {
    let mut table = Table::ready();
    let own = table.join_as(table.secret.bridge_key().public(), "pooled up", Kind::Bridge);
    let other = table.bridge();
    table.ask(own, "Hi");
    table.configure(|settings| settings.api_clients = false);
    let late = table.bridge();
    assert_eq!([own, other, late].map(|link| table.refusal(link)), [Some(Code::ApiOff); 3]);
    assert_eq!(table.view(HOST).members.len(), 2);
    let refused = table.count(own, "Hi");
    table.configure(|settings| settings.api_clients = true);
    let counted = table.count(own, "Hi");
    assert!(matches!(table.replies(own, refused)[..], [Event::Failed(_)]));
    assert!(matches!(table.replies(own, counted)[..], [Event::Counted(_)]));
}

#[test]
fn ending_the_room_dismisses_everyone() {
    let mut table = Table::ready();
    let links = [HOST, table.person(), table.bridge()];
    table.send(HOST, ToHost::EndRoom);
    assert_eq!(links.map(|link| table.refusal(link)), [Some(Code::RoomOver); 3]);
}
