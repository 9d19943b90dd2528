use std::time::Duration;

use pooled_protocol::limits::{CHUNK_BYTES, WINDOW_BYTES};
use pooled_protocol::relay::FromRelay;
use pooled_relay::RelayConfig;
use tokio::time::Instant;

use crate::harness::*;

fn numbered(number: usize, size: usize) -> Vec<u8> {
    let mut bytes = number.to_le_bytes().to_vec();
    bytes.resize(size, 0);
    bytes
}

#[tokio::test(start_paused = true)]
async fn a_whole_window_of_tiny_messages_waits_for_a_slow_member() {
    let (mut host, [mut member]) = Site::new(RelayConfig::default()).party().await;
    let (payload, seal_and_headers) = (8, 32);
    let messages = || (0..WINDOW_BYTES / payload).map(|n| numbered(n, payload + seal_and_headers));
    for message in messages() {
        host.send(1, &message).await;
    }
    assert_eq!(host.ping().await, Some(FromRelay::Pong));
    for message in messages() {
        assert_eq!(member.hear().await, delivery(0, &message));
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_that_does_not_read_is_closed_without_a_gap_and_stalls_nobody() {
    let (mut host, [mut deaf, mut other]) = Site::new(RelayConfig::default()).party().await;
    let start = Instant::now();
    for number in 0..400 {
        host.send(1, &numbered(number, if number % 2 == 0 { 8 } else { CHUNK_BYTES })).await;
        host.send(1, &numbered(number, CHUNK_BYTES)).await;
    }
    host.send(2, b"on time").await;
    assert_eq!(other.hear().await, delivery(0, b"on time"));
    assert_eq!((host.hear().await, start.elapsed()), (left(1), Duration::ZERO));

    let mut heard = 0usize;
    while let Some(FromRelay::Deliver { bytes, .. }) = deaf.hear().await {
        assert_eq!(bytes[..8], (heard / 2).to_le_bytes());
        heard += 1;
    }
    assert!((300..400).contains(&heard), "{heard} messages are not about 4 MiB");
}

#[tokio::test(start_paused = true)]
async fn a_flooding_member_is_slowed_and_others_pass_it() {
    let (mut host, [mut flooder, mut other]) = Site::new(RelayConfig::default()).party().await;
    let flood = tokio::spawn(async move {
        for number in 0..1_000 {
            flooder.send(0, &numbered(number, CHUNK_BYTES)).await;
        }
        flooder
    });
    settle().await;
    assert!(!flood.is_finished());
    other.send(0, b"small").await;
    settle().await;

    let mut passed_at = None;
    for number in 0..1_000 {
        let mut heard = host.hear().await;
        if heard == delivery(2, b"small") {
            passed_at = Some(number);
            heard = host.hear().await;
        }
        assert_eq!(heard, delivery(1, &numbered(number, CHUNK_BYTES)));
    }
    assert!(passed_at.is_some_and(|number| number < 20), "{passed_at:?}");
}
