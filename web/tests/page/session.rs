use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, Role, TurnId, TurnState, TurnView};
use pooled_web::session::{Session, Standing};

const YOU: MemberId = MemberId(7);

fn admitted(role: Role) -> Session {
    let mut session = Session::default();
    session.hear(LinkEvent::Opened);
    session.hear(LinkEvent::Frame(ToMember::Admitted { you: YOU, role }));
    session.hear(LinkEvent::Frame(ToMember::Room(Box::default())));
    session
}

fn trouble(session: &Session) -> Option<(Code, bool)> {
    session.trouble.as_ref().map(|trouble| (trouble.problem.code, trouble.retrying))
}

pub fn turn(asker: MemberId, state: TurnState) -> TurnView {
    TurnView { id: TurnId(1), asker, client: None, excerpt: None, state }
}

#[test]
fn an_interruption_keeps_the_room_and_is_resolved_by_resuming() {
    let mut session = admitted(Role::Member);
    session.hear(LinkEvent::Interrupted(Problem::new(Code::RelayUnreachable, "")));
    assert_eq!(trouble(&session), Some((Code::RelayUnreachable, true)));
    assert!(session.you() == Some(YOU) && session.room.is_some());

    session.hear(LinkEvent::Resumed);
    assert_eq!(trouble(&session), None);
}

#[test]
fn a_lost_room_is_no_longer_shown_and_may_ask_again_at_its_door() {
    let mut session = admitted(Role::Host);
    session.hear(LinkEvent::Lost(Problem::new(Code::RoomOver, "")));
    assert_eq!((session.standing, &session.room), (Standing::CutOff, &None));
    assert_eq!(trouble(&session), Some((Code::RoomOver, true)));

    session.hear(LinkEvent::Opened);
    session.hear(LinkEvent::Frame(ToMember::Lobby { digits: 42 }));
    assert_eq!((session.standing, trouble(&session)), (Standing::Lobby { digits: 42 }, None));
}

#[test]
fn of_a_lost_host_and_a_lost_relay_the_first_is_blamed() {
    let host = || LinkEvent::Lost(Problem::new(Code::RoomOver, ""));
    let relay = || LinkEvent::Interrupted(Problem::new(Code::RelayUnreachable, ""));
    let absent = LinkEvent::Interrupted(Problem::new(Code::NoRoom, ""));
    for (events, blamed) in [
        (vec![host(), relay()], Code::RoomOver),
        (vec![relay(), host(), relay()], Code::RelayUnreachable),
        (vec![relay(), absent, host()], Code::RoomOver),
    ] {
        let mut session = admitted(Role::Member);
        events.into_iter().for_each(|event| session.hear(event));
        assert_eq!((session.standing, trouble(&session)), (Standing::CutOff, Some((blamed, true))));
    }
}

#[test]
fn a_denied_newcomer_stays_outside_for_good() {
    let mut session = Session::default();
    session.hear(LinkEvent::Frame(ToMember::Lobby { digits: 42 }));
    session.hear(LinkEvent::Ended(Problem::new(Code::Denied, "")));
    assert_eq!(session.standing, Standing::Outside);
    assert_eq!(trouble(&session), Some((Code::Denied, false)));
}

#[test]
fn stop_is_offered_on_ones_own_turns_and_to_the_host_on_all() {
    let turns = [YOU, MemberId(8)].map(|asker| turn(asker, TurnState::Waiting));
    let offered = |role| turns.each_ref().map(|turn| admitted(role).may_stop(turn));
    assert_eq!(offered(Role::Member), [true, false]);
    assert_eq!(offered(Role::Host), [true, true]);
}
