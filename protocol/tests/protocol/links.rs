use pooled_protocol::chat::{ChatUpdate, ExchangeId, Wish};
use pooled_protocol::frame::{ToHost, ToMember};
use pooled_protocol::invite::DeviceKey;
use pooled_protocol::limits::*;
use pooled_protocol::link::*;
use pooled_protocol::problem::{Code, Problem};
use pooled_protocol::relay::{FromRelay, MAX_MESSAGE_BYTES, PeerId};
use pooled_protocol::{VERSION, encode};

use crate::pair::{Pair, Side};

const LINK: LinkId = LinkId(1);

fn question(id: u64, bytes: usize) -> ToHost {
    ToHost::Chat { id, wish: Wish::Ask("q".repeat(bytes)) }
}

fn text(text: &str) -> ToMember {
    ToMember::Chat(ChatUpdate::Text(ExchangeId(1), text.into()))
}

fn host_frames(pair: &Pair) -> Vec<ToHost> {
    let frames = pair.host_heard.iter().filter_map(|event| match event {
        HostEvent::Frame(_, frame) => Some(frame.clone()),
        _ => None,
    });
    frames.collect()
}

fn member_frames(pair: &Pair) -> Vec<ToMember> {
    let frames = pair.member_heard.iter().filter_map(|event| match event {
        LinkEvent::Frame(frame) => Some(frame.clone()),
        _ => None,
    });
    frames.collect()
}

fn ending(pair: &Pair) -> &Problem {
    match pair.member_heard.last() {
        Some(LinkEvent::Ended(problem)) => problem,
        other => panic!("the link has not ended: {other:?}"),
    }
}

#[test]
fn the_relay_sees_neither_text_nor_name_nor_secret() {
    let mut pair = Pair::new();
    pair.member.command(0, ToHost::Chat { id: 1, wish: Wish::Ask("a private question".into()) });
    pair.wait(2_000);
    assert_eq!(host_frames(&pair).len(), 1);
    let seen = pair.relay.saw.concat();
    for private in [&b"private"[..], b"Guest", &pair.secret.ticket().secret.0] {
        assert!(!seen.windows(private.len()).any(|window| window == private));
    }
}

#[test]
fn frames_arrive_once_and_in_order_however_sockets_break() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pair = Pair::linked();
        let (mut asked, mut told) = (Vec::new(), Vec::new());
        for id in 0..30 {
            let size = [0, 10, CHUNK_BYTES, 2 * WINDOW_BYTES][random.usize(..4)];
            asked.push(question(id, size));
            told.push(text(&id.to_string().repeat(size / 2)));
            pair.member.command(pair.now, asked.last().unwrap().clone());
            pair.host.command(pair.now, HostCommand::Send(LINK, told.last().unwrap().clone()));
            (0..random.usize(..40)).for_each(|_| _ = pair.step());
            match random.u8(..5) {
                0 => pair.cut(Side::Host),
                1 => pair.cut(Side::Member),
                2 => pair.relay.tamper = true,
                _ => pair.wait(2_500),
            }
        }
        pair.wait(20_000);
        assert!(host_frames(&pair) == asked, "seed {seed}");
        assert!(member_frames(&pair) == told, "seed {seed}");
        assert!(pair.relay.saw.iter().all(|bytes| bytes.len() + 16 <= MAX_MESSAGE_BYTES));
    }
}

#[test]
fn a_large_frame_waits_for_acknowledgements() {
    let mut pair = Pair::linked();
    pair.relay.stalled = true;
    pair.relay.saw.clear();
    pair.member.command(pair.now, question(1, MAX_FRAME_BYTES - 8));
    pair.wait(1_000);
    let sent: usize = pair.relay.saw.iter().map(Vec::len).sum();
    assert!((WINDOW_BYTES..WINDOW_BYTES + CHUNK_BYTES).contains(&sent), "{sent}");

    pair.relay.stalled = false;
    pair.wait(SILENCE + 5_000);
    assert!(host_frames(&pair) == [question(1, MAX_FRAME_BYTES - 8)]);
}

#[test]
fn a_frame_over_the_limit_ends_the_link_before_it_has_arrived() {
    let mut pair = Pair::linked();
    pair.member.command(pair.now, question(1, MAX_FRAME_BYTES + 2_000));
    pair.wait(100);
    assert_eq!(pair.host_heard, [HostEvent::Left(LINK)]);
}

#[test]
fn heartbeats_keep_an_idle_link_open() {
    let mut pair = Pair::linked();
    pair.wait(10 * RESUME_WITHIN);
    assert_eq!((pair.host_heard, pair.member_heard), (vec![], vec![]));
}

fn outage(duration: u64) -> Pair {
    let mut pair = Pair::linked();
    pair.relay.running = false;
    pair.cut(Side::Host);
    pair.wait(duration);
    pair.relay.running = true;
    pair.wait(3_000);
    pair
}

#[test]
fn a_link_resumes_after_a_relay_restart() {
    let pair = outage(RESUME_WITHIN - 3_000);
    assert_eq!(pair.member_heard.last(), Some(&LinkEvent::Resumed));
    assert!(!pair.host_heard.contains(&HostEvent::Left(LINK)));
}

#[test]
fn a_longer_outage_loses_the_link_and_opens_another() {
    let pair = outage(RESUME_WITHIN + 1_000);
    assert!(pair.member_heard.iter().any(|event| matches!(event, LinkEvent::Lost(_))));
    assert_eq!(pair.member_heard.last(), Some(&LinkEvent::Opened));
    assert!(pair.host_heard.contains(&HostEvent::Left(LINK)));
}

#[test]
fn a_restarted_host_is_a_lost_link_and_a_new_one() {
    let mut pair = Pair::linked();
    pair.cut(Side::Host);
    pair.step();
    pair.host = HostEnd::new(&pair.secret);
    pair.wait(3_000);
    assert!(matches!(pair.member_heard[..], [.., LinkEvent::Lost(_), LinkEvent::Opened]));
}

#[test]
fn a_goodbye_is_heard_at_once() {
    let mut pair = Pair::linked();
    pair.member.leave(pair.now);
    pair.wait(100);
    assert_eq!(pair.host_heard, [HostEvent::Left(LINK)]);

    let mut pair = Pair::linked();
    pair.host.leave(pair.now);
    pair.wait(100);
    assert!(matches!(&pair.member_heard[..], [LinkEvent::Lost(p)] if p.code == Code::RoomOver));
}

#[test]
fn a_dismissed_member_learns_why_and_stays_away() {
    let mut pair = Pair::linked();
    pair.host.command(pair.now, HostCommand::Dismiss(LINK, Problem::new(Code::Denied, "No.")));
    pair.wait(2 * RESUME_WITHIN);
    assert_eq!(ending(&pair).code, Code::Denied);
    assert_eq!(pair.host_heard, [HostEvent::Left(LINK)]);
}

#[test]
fn a_member_that_does_not_read_is_cut_off() {
    let mut pair = Pair::linked();
    pair.relay.stalled = true;
    for _ in 0..=MAX_BACKLOG_BYTES >> 20 {
        pair.host.command(pair.now, HostCommand::Send(LINK, text(&"x".repeat(1 << 20))));
    }
    pair.wait(100);
    assert_eq!(pair.host_heard, [HostEvent::Left(LINK)]);
}

#[test]
fn a_host_with_another_key_is_not_believed() {
    let mut pair = Pair::with_ticket(|ticket| ticket.host_key = DeviceKey::generate().public());
    pair.wait(3_000);
    assert_eq!(ending(&pair).code, Code::HostUnverified);
    assert_eq!(pair.host_heard, [HostEvent::Online]);
}

#[test]
fn a_replayed_handshake_opens_nothing() {
    let mut pair = Pair::linked();
    for bytes in [0, 2].map(|index| pair.relay.saw[index].clone()) {
        let message = encode(&FromRelay::Deliver { from: PeerId(99), bytes });
        pair.host.socket(pair.now, SocketEvent::Message(message));
    }
    pair.wait(1_000);
    assert_eq!((pair.host_heard, pair.member_heard), (vec![], vec![]));
}

#[test]
fn a_relay_of_another_version_is_named_with_both() {
    let mut pair = Pair::new();
    pair.relay.version = 77u16.to_le_bytes().to_vec();
    pair.wait(1_000);
    let Problem { code, message } = ending(&pair);
    assert_eq!(*code, Code::VersionMismatch);
    assert!(
        message.contains(&format!("version {VERSION}")) && message.contains("relay version 77")
    );
}

#[test]
fn a_host_of_another_version_is_named_with_both() {
    let mut pair = Pair::new();
    pair.relay.stalled = true;
    pair.wait(2_000);
    let answer = FromRelay::Deliver { from: PeerId::HOST, bytes: 77u16.to_le_bytes().to_vec() };
    pair.member.socket(pair.now, SocketEvent::Message(encode(&answer)));
    pair.wait(100);
    assert!(ending(&pair).message.contains("the host version 77"));
}
