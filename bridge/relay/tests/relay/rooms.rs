use std::time::Duration;

use pooled_protocol::problem::Code;
use pooled_protocol::relay::{FromRelay, MAX_MESSAGE_BYTES, PeerId, ToRelay};
use pooled_protocol::{VERSION, encode};
use pooled_relay::RelayConfig;
use tokio::time::{Instant, sleep};

use crate::harness::*;

fn site() -> Site {
    Site::new(RelayConfig::default())
}

#[tokio::test(start_paused = true)]
async fn messages_go_between_the_host_and_one_member() {
    let (mut host, [mut first, mut second]) = site().party().await;
    second.send(0, b"question").await;
    assert_eq!(host.hear().await, delivery(2, b"question"));
    host.send(9, b"to nobody").await;
    host.send(2, b"answer").await;
    assert_eq!(second.hear().await, delivery(0, b"answer"));
    assert_eq!(first.ping().await, Some(FromRelay::Pong));
}

#[tokio::test(start_paused = true)]
async fn only_the_rooms_token_claims_it() {
    let site = site();
    let token = site.other_room().secret.claim_token();
    let claim = site.open(LOOPBACK, ToRelay::Claim { token, instance: 1 }).await;
    assert_eq!(claim.err(), Some(Code::Forbidden));
    assert_eq!(site.join(LOOPBACK).await.err(), Some(Code::NoRoom));
    let mistyped = site.connect(LOOPBACK, "short").await.open(ToRelay::Join).await;
    assert_eq!(mistyped.err(), Some(Code::InviteInvalid));
}

#[tokio::test(start_paused = true)]
async fn a_relay_for_one_room_hosts_no_other() {
    let secret = site().secret;
    let mut site =
        Site::new(RelayConfig { only_room: Some(secret.ticket().room), ..<_>::default() });
    assert_eq!(site.claim(LOOPBACK, 1).await.err(), Some(Code::Forbidden));
    site.secret = secret;
    assert!(site.claim(LOOPBACK, 1).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn only_the_same_instance_takes_over() {
    let site = site();
    let (mut old, [mut member]) = site.party().await;
    assert_eq!(site.claim(LOOPBACK, 2).await.err(), Some(Code::AlreadyHosting));
    assert_eq!(old.ping().await, Some(FromRelay::Pong));

    let mut new = site.claim(LOOPBACK, 1).await.unwrap();
    assert_eq!(old.hear().await, None);
    member.hear_that_the_host_left().await;
    site.join(LOOPBACK).await.unwrap().send(0, b"back").await;
    assert_eq!(new.hear().await, delivery(1, b"back"));
}

#[tokio::test(start_paused = true)]
async fn closing_comes_after_what_was_sent() {
    let site = site();
    let (mut host, [mut dropped, mut leaving, mut staying]) = site.party().await;
    host.send(1, b"goodbye").await;
    host.say(ToRelay::Drop(PeerId(1))).await;
    assert_eq!((dropped.hear().await, dropped.hear().await), (delivery(0, b"goodbye"), None));
    assert_eq!(host.hear().await, left(1));

    leaving.send(0, b"last").await;
    drop(leaving);
    assert_eq!((host.hear().await, host.hear().await), (delivery(2, b"last"), left(2)));

    host.send(3, b"over").await;
    drop(host);
    assert_eq!(staying.hear().await, delivery(0, b"over"));
    staying.hear_that_the_host_left().await;
    assert_eq!(site.join(LOOPBACK).await.err(), Some(Code::NoRoom));
}

#[tokio::test(start_paused = true)]
async fn a_member_that_breaks_the_protocol_is_closed_alone() {
    let to_member = ToRelay::Send { to: PeerId(1), bytes: vec![1] };
    let wrong = [ToRelay::Drop(PeerId(1)), ToRelay::Join, to_member].map(|m| encode(&m));
    let site = site();
    let (mut host, [mut bystander]) = site.party().await;
    for (message, id) in wrong.into_iter().chain([vec![0xff; 3], vec![]]).zip(2..) {
        let mut member = site.join(LOOPBACK).await.unwrap();
        member.raw(message).await;
        assert_eq!((member.hear().await, host.hear().await), (None, left(id)));
    }
    assert_eq!(bystander.ping().await, Some(FromRelay::Pong));
}

#[tokio::test(start_paused = true)]
async fn a_message_may_have_the_limits_size_and_no_more() {
    let (mut host, [mut member]) = site().party().await;
    // The variant, the peer and a length of three bytes come before the payload.
    let largest = vec![7; MAX_MESSAGE_BYTES - 5];
    member.send(0, &largest).await;
    assert_eq!(host.hear().await, delivery(1, &largest));
    member.send(0, &vec![7; largest.len() + 1]).await;
    assert_eq!(host.hear().await, left(1));
}

#[tokio::test(start_paused = true)]
async fn another_version_hears_ours_and_a_close() {
    let site = site();
    let (_host, []) = site.party().await;
    let mut peer = site.connect(LOOPBACK, &site.room()).await;
    peer.raw((VERSION + 1).to_le_bytes().into()).await;
    peer.say(ToRelay::Join).await;
    assert_eq!(peer.hear().await, None);
}

#[tokio::test(start_paused = true)]
async fn silence_closes_a_newcomer_in_10_s_and_frees_a_room_in_20() {
    let site = site();
    let start = Instant::now();
    let (_dead_host, [mut member]) = site.party().await;
    let mut mute = site.connect(LOOPBACK, &site.room()).await;
    assert_eq!((mute.hear().await, start.elapsed().as_secs()), (None, 10));
    member.hear_that_the_host_left().await;
    assert_eq!(start.elapsed().as_secs(), 20);
    assert!(site.claim(LOOPBACK, 2).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_hidden_tab_stays_and_a_dead_member_goes() {
    let (mut host, [mut hidden, _dead]) = site().party().await;
    for second in 1..150 {
        sleep(Duration::from_secs(1)).await;
        assert_eq!(host.ping().await, Some(FromRelay::Pong));
        if second % 60 == 0 {
            assert_eq!(hidden.ping().await, Some(FromRelay::Pong));
        }
    }
    assert_eq!(host.hear().await, left(2));
    assert_eq!(hidden.ping().await, Some(FromRelay::Pong));
}
