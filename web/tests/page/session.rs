use pooled_protocol::frame::ToMember;
use pooled_protocol::link::LinkEvent;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::view::{MemberId, Role, RoomView, TurnId, TurnState, TurnView};
use pooled_web::session::{Session, Standing};

const YOU: MemberId = MemberId(7);

fn admitted(role: Role) -> Session {
    let mut session = Session::default();
    session.hear(0, LinkEvent::Opened);
    session.hear(0, LinkEvent::Frame(ToMember::Admitted { you: YOU, role }));
    session.hear(0, LinkEvent::Frame(ToMember::Room(Box::default())));
    session
}

pub fn in_room(room: RoomView) -> Session {
    let mut session = admitted(Role::Member);
    session.hear(0, LinkEvent::Frame(ToMember::Room(room.into())));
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
    session.hear(0, LinkEvent::Interrupted(Problem::new(Code::RelayUnreachable, "")));
    assert_eq!(trouble(&session), Some((Code::RelayUnreachable, true)));
    assert!(session.you() == Some(YOU) && session.room.is_some());

    session.hear(0, LinkEvent::Resumed);
    assert_eq!(trouble(&session), None);
}

#[test]
fn a_lost_room_is_no_longer_shown_and_may_ask_again_at_its_door() {
    let mut session = admitted(Role::Host);
    session.hear(0, LinkEvent::Lost(Problem::new(Code::RoomOver, "")));
    assert_eq!((session.standing, &session.room), (Standing::CutOff, &None));
    assert_eq!(trouble(&session), Some((Code::RoomOver, true)));

    session.hear(0, LinkEvent::Opened);
    session.hear(0, LinkEvent::Frame(ToMember::Lobby { digits: 42 }));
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
        events.into_iter().for_each(|event| session.hear(0, event));
        assert_eq!((session.standing, trouble(&session)), (Standing::CutOff, Some((blamed, true))));
    }
}

#[test]
fn a_denied_newcomer_stays_outside_for_good() {
    let mut session = Session::default();
    session.hear(0, LinkEvent::Frame(ToMember::Lobby { digits: 42 }));
    session.hear(0, LinkEvent::Ended(Problem::new(Code::Denied, "")));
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

#[test]
fn a_host_is_awaited_for_a_minute_and_then_the_room_is_over_until_it_returns() {
    let problem = |code| Problem::new(code, "");
    let mut session = admitted(Role::Member);
    session.hear(5_000, LinkEvent::Interrupted(problem(Code::NoRoom)));
    session.hear(35_000, LinkEvent::Lost(problem(Code::RoomOver)));
    session.tick(64_999);
    assert!(session.awaits_host());
    session.tick(65_000);
    assert_eq!((session.awaits_host(), trouble(&session)), (false, Some((Code::RoomOver, true))));
    session.hear(70_000, LinkEvent::Interrupted(problem(Code::NoRoom)));
    assert_eq!((session.awaits_host(), trouble(&session)), (false, Some((Code::RoomOver, true))));

    session.hear(600_000, LinkEvent::Opened);
    assert_eq!(trouble(&session), None);
    session.hear(600_000, LinkEvent::Lost(problem(Code::RoomOver)));
    assert!(session.awaits_host());
}

#[test]
fn no_host_is_awaited_after_a_last_word_or_by_a_stranger() {
    let relay = || LinkEvent::Interrupted(Problem::new(Code::RelayUnreachable, ""));
    for code in [Code::Kicked, Code::RoomOver] {
        let mut session = admitted(Role::Member);
        session.hear(0, relay());
        assert!(!session.awaits_host());
        session.hear(0, LinkEvent::Ended(Problem::new(code, "")));
        assert_eq!((session.awaits_host(), trouble(&session)), (false, Some((code, false))));
    }
    let mut stranger = Session::default();
    stranger.hear(0, LinkEvent::Interrupted(Problem::new(Code::NoRoom, "")));
    assert!(!stranger.awaits_host());
}

#[test]
fn escape_finds_only_ones_own_running_answer() {
    let code = TurnView { client: Some("Code mode".into()), ..turn(YOU, TurnState::Answering) };
    let mut turns =
        vec![code, turn(MemberId(8), TurnState::Answering), turn(YOU, TurnState::Waiting)];
    let own = |turns: &[_]| {
        in_room(RoomView { turns: turns.to_vec(), ..Default::default() }).own_answer()
    };
    assert_eq!(own(&turns), None);
    turns.push(TurnView { id: TurnId(9), ..turn(YOU, TurnState::Answering) });
    assert_eq!(own(&turns), Some(TurnId(9)));
}
