//! A room made anew from what its page has stored.

use pooled_protocol::chat::Wish;
use pooled_protocol::frame::{Kind, ToHost, ToMember};
use pooled_protocol::invite::DeviceKey;
use pooled_protocol::options::{ModelName, ModelOptions};
use pooled_protocol::problem::Code;
use pooled_protocol::settings::Audience;

use crate::table::{HOST, Table};

#[test]
fn members_settings_invite_and_chat_come_back() {
    let mut table = Table::ready();
    let [ada, bob, eve] = [(); 3].map(|()| DeviceKey::generate().public());
    let links = [ada, bob, eve].map(|key| table.join_as(key, "Guest", Kind::Person));
    table.exchange(links[0], "shared", "yes");
    table.configure(|settings| settings.audience = Audience::AskerAndHost);
    table.exchange(links[0], "private", "hers");
    table.send(HOST, ToHost::Kick(table.id_of(links[2])));
    table.send(HOST, ToHost::SetOpenDoor(false));
    let (view, chat) = (table.view(HOST), table.screen(HOST));

    let mut table = table.reloaded();
    let now = table.view(HOST);
    assert_eq!((now.settings, now.invite, now.open_door), (view.settings, view.invite, false));
    assert_eq!(table.screen(HOST), chat);
    let [ada, bob, eve] = [ada, bob, eve].map(|key| table.join_as(key, "Guest", Kind::Person));
    assert_eq!((table.screen(ada), table.screen(bob)), (chat, vec![]));
    assert_eq!(table.refusal(eve), Some(Code::Kicked));
    table.exchange(ada, "next", "fine");
    assert!(table.prompt().contains("hers"));
}

#[test]
fn a_newcomer_never_gets_the_id_of_an_earlier_member() {
    let mut table = Table::ready();
    table.configure(|settings| settings.audience = Audience::AskerAndHost);
    let ada = table.person();
    table.exchange(ada, "private", "hers");
    let mut saved = table.saved();
    (saved.charter.admitted, saved.charter.last_member.0) = (Vec::new(), 1);
    let mut table = Table::restored(table.secret, saved);
    let stranger = table.person();
    table.exchange(stranger, "Hi", "Hello");
    assert!(!table.prompt().contains("private"));
}

#[test]
fn an_answer_that_was_cut_keeps_its_text_and_can_be_continued() {
    let mut table = Table::ready();
    table.chat(HOST, "Count");
    table.now += 1_000;
    table.generate("one, two");
    let mut table = table.reloaded();
    let cut = table.screen(HOST).remove(0);
    assert!(cut.can_continue());
    table.wish(HOST, Wish::Continue(cut.id));
    table.generate(", three");
    table.finish();
    assert_eq!(table.saved().exchanges[0].answer, "one, two, three");
}

#[test]
fn opening_a_saved_room_removes_nothing_from_the_store() {
    let mut table = Table::ready();
    table.exchange(HOST, "Hi", "Hello");
    let saved = table.saved();
    let table = table.reloaded();
    assert_eq!(table.saved(), saved);
    let is_save = |frame: &&ToMember| matches!(frame, ToMember::Save(_));
    assert_eq!(table.heard(HOST).iter().filter(is_save).count(), 1);
}

#[test]
fn a_member_sees_what_is_asked_after_a_new_chat_and_a_reload() {
    let mut table = Table::ready();
    (0..30).for_each(|_| table.exchange(HOST, "old", "old"));
    let key = DeviceKey::generate().public();
    let before = table.join_as(key, "Ada", Kind::Person);
    table.send(HOST, ToHost::NewChat);
    assert!(!table.has_heard(before, "Save("));
    let mut table = table.reloaded();
    let ada = table.join_as(key, "Ada", Kind::Person);
    table.exchange(HOST, "new", "new");
    assert_eq!(table.screen(ada).len(), 1);
}

#[test]
fn only_a_model_that_has_run_is_kept_for_the_next_start() {
    let mut table = Table::ready();
    assert_eq!(table.saved().charter.model, Some(ModelOptions::new(ModelName::default())));
    table.send(HOST, ToHost::StartModel(ModelOptions::new(ModelName::Path("huge".into()))));
    assert_eq!(table.saved().charter.model, None);
}
