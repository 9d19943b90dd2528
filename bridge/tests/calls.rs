//! The native WebRTC driver against itself.

use std::net::{Ipv4Addr, SocketAddr};

use futures::StreamExt;
use futures::stream::BoxStream;
use pooled_protocol::direct::DirectCommand::{self, Answer, Close, Finish, Offer, Send};
use pooled_protocol::direct::DirectEvent::{self, Closed, Described, Message, Opened};
use pooled_protocol::direct::{Call, DirectOptions};
use pooled_protocol::limits::CHUNK_BYTES;
use pooled_protocol::pool::DeviceId;
use pooled_tests::{MockStun, patiently};
use tokio::net::UdpSocket;

const CALL: Call = numbered(1);

#[tokio::test]
async fn more_than_sctp_holds_arrives_in_order_both_ways() {
    let [mut a, mut b] = [(); 2].map(|()| Device::new(None));
    connect(&mut a, &mut b, CALL, only_loopback).await;
    let messages = (0..320).map(|n: usize| n.to_le_bytes().repeat(CHUNK_BYTES / 8 - n % 7));
    for message in messages.clone() {
        a.obey(Send(CALL, message.clone()));
        b.obey(Send(CALL, message));
    }
    for message in messages {
        assert!(a.next().await == Message(CALL, message.clone()));
        assert!(b.next().await == Message(CALL, message));
    }
    a.obey(Close(CALL));
    assert_eq!(b.next().await, Closed(CALL));
}

#[tokio::test]
async fn a_peer_that_hides_its_addresses_is_reached_when_it_knocks() {
    for hidden in ["a=setup:actpass", "a=setup:passive"] {
        let [mut a, mut b] = [(); 2].map(|()| Device::new(None));
        let hide = |description: &str| match description.contains(hidden) {
            true => only_loopback(description).replace(" 127.0.0.1 ", " 0f5a-4b1c.local "),
            false => only_loopback(description),
        };
        let descriptions = connect(&mut a, &mut b, CALL, hide).await;
        assert_eq!(descriptions.iter().filter(|text| text.contains(hidden)).count(), 1);
    }
}

#[tokio::test]
async fn bad_descriptions_and_packets_leave_other_calls_alone() {
    let [mut a, mut b] = [(); 2].map(|()| Device::new(None));
    let [offer, answer] = connect(&mut a, &mut b, CALL, only_loopback).await;
    let unsealed = only_loopback(&answer).replace("a=fingerprint", "a=unknown");
    for (number, bad) in (2..).zip(["", "v=0\r\n", "\u{0}é", &offer[..60], &unsealed]) {
        let call = numbered(number);
        b.obey(Answer(call, bad.into()));
        assert_eq!(b.next().await, Closed(call), "{bad:?}");
        a.obey(Offer(call));
        a.description().await;
        a.obey(Finish(call, bad.into()));
        assert_eq!(a.next().await, Closed(call), "{bad:?}");
    }
    let stranger = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    // The first byte tells STUN, DTLS and RTP apart.
    for (first, length) in [(0, 0), (0, 20), (1, 3), (22, 13), (23, 900), (128, 40), (255, 9_000)] {
        stranger.send_to(&vec![first; length], loopback_address(&answer)).await.unwrap();
    }
    a.obey(Send(CALL, b"still here".into()));
    assert_eq!(b.next().await, Message(CALL, b"still here".into()));
}

#[tokio::test]
async fn a_peer_with_another_certificate_is_refused() {
    let [mut a, mut b] = [(); 2].map(|()| Device::new(None));
    a.obey(Offer(CALL));
    b.obey(Answer(CALL, only_loopback(&a.description().await)));
    let mut answer = only_loopback(&b.description().await);
    let at = answer.find("sha-256 ").unwrap() + 8;
    answer.replace_range(at..=at, if &answer[at..=at] == "0" { "1" } else { "0" });
    a.obey(Finish(CALL, answer));
    assert_eq!(a.next().await, Closed(CALL));
}

#[tokio::test]
async fn a_message_that_cannot_be_sent_closes_the_call() {
    let [mut a, mut b] = [(); 2].map(|()| Device::new(None));
    connect(&mut a, &mut b, CALL, only_loopback).await;
    a.obey(Send(CALL, vec![0; 2 << 20]));
    assert_eq!([a.next().await, b.next().await], [Closed(CALL), Closed(CALL)]);
}

#[tokio::test]
async fn what_a_stun_server_sees_is_a_candidate_and_a_silent_one_is_left_out() {
    let bind = async || UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let stun = MockStun::on(bind().await, |_| "127.9.8.7:4321".parse().unwrap());
    let silent = bind().await;
    let offer = async |server| {
        let mut device = Device::new(Some(server));
        device.obey(Offer(CALL));
        device.description().await
    };
    let reflected = offer(stun.address.clone()).await;
    assert!(reflected.contains(" 127.9.8.7 4321 typ srflx"), "{reflected}");
    let plain = offer(silent.local_addr().unwrap().to_string()).await;
    assert!(plain.contains("typ host") && !plain.contains("srflx"), "{plain}");
}

struct Device {
    events: BoxStream<'static, DirectEvent>,
    send: Box<dyn Fn(DirectCommand)>,
}

impl Device {
    fn new(stun: Option<String>) -> Self {
        let channel = pooled::direct_channel(&DirectOptions { enabled: true, stun });
        Self { events: channel.incoming.boxed(), send: Box::new(channel.send) }
    }

    fn obey(&self, command: DirectCommand) {
        (self.send)(command);
    }

    async fn next(&mut self) -> DirectEvent {
        patiently("a call's next event", self.events.next()).await.unwrap()
    }

    async fn description(&mut self) -> String {
        match self.next().await {
            Described(_, description) => description,
            other => panic!("{other:?} is no description"),
        }
    }
}

/// Returns the offer and the answer, as they were before `edit`.
async fn connect(
    a: &mut Device,
    b: &mut Device,
    call: Call,
    edit: impl Fn(&str) -> String,
) -> [String; 2] {
    a.obey(Offer(call));
    let offer = a.description().await;
    b.obey(Answer(call, edit(&offer)));
    let answer = b.description().await;
    a.obey(Finish(call, edit(&answer)));
    assert_eq!([a.next().await, b.next().await], [Opened(call), Opened(call)]);
    [offer, answer]
}

fn only_loopback(description: &str) -> String {
    let is_kept = |line: &&str| !line.starts_with("a=candidate") || line.contains(" 127.0.0.1 ");
    description.split_inclusive('\n').filter(is_kept).collect()
}

fn loopback_address(description: &str) -> SocketAddr {
    let (_, rest) = description.split_once(" 127.0.0.1 ").unwrap();
    (Ipv4Addr::LOCALHOST, rest.split_once(' ').unwrap().0.parse().unwrap()).into()
}

const fn numbered(number: u32) -> Call {
    Call { peer: DeviceId::HOST, number }
}
