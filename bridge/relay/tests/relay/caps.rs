use pooled_protocol::problem::Code;
use pooled_relay::RelayConfig;
use tokio::time::Instant;

use crate::harness::*;

const OFFICE: &str = "192.0.2.1";
const HOME: &str = "192.0.2.2";

#[tokio::test(start_paused = true)]
async fn an_address_has_so_many_sockets() {
    let cases = [
        [OFFICE, "::ffff:192.0.2.1", OFFICE, HOME],
        ["2001:db8::1", "2001:db8::2", "2001:db8::ffff:0:0:3", "2001:db8:0:1::1"],
    ];
    for [first, second, third, neighbour] in cases {
        let site = Site::new(RelayConfig { peers_per_address: 2, ..RelayConfig::default() });
        let _host = site.claim(first, 1).await.unwrap();
        let member = site.join(second).await.unwrap();
        assert_eq!(site.join(third).await.err(), Some(Code::RelayFull));
        assert!(site.join(neighbour).await.is_ok());
        drop(member);
        settle().await;
        assert!(site.join(third).await.is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn a_room_and_the_relay_have_so_many_sockets() {
    let small_room = RelayConfig { peers_per_room: 2, ..RelayConfig::default() };
    for config in [small_room, RelayConfig { peers: 3, ..RelayConfig::default() }] {
        let site = Site::new(config);
        let (mut host, [first, _second]) = site.party().await;
        assert_eq!(site.join(HOME).await.err(), Some(Code::RelayFull));
        drop(first);
        assert_eq!(host.hear().await, left(1));
        settle().await;
        site.join(HOME).await.unwrap().send(0, b"new").await;
        assert_eq!(host.hear().await, delivery(3, b"new"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_address_has_so_many_rooms_and_a_takeover_is_no_new_one() {
    let site = Site::new(RelayConfig { rooms_per_address: 1, ..RelayConfig::default() });
    let _host = site.claim(OFFICE, 1).await.unwrap();
    assert_eq!(site.other_room().claim(OFFICE, 1).await.err(), Some(Code::RelayFull));
    assert!(site.other_room().claim(HOME, 1).await.is_ok());
    assert!(site.claim(OFFICE, 1).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn an_address_shares_one_rate_and_loopback_has_none() {
    for (ip, seconds) in [(OFFICE, 4), (LOOPBACK, 0), ("::1", 0)] {
        let site = Site::new(RelayConfig { bytes_per_second: 20_000, ..RelayConfig::default() });
        let mut host = site.claim(HOME, 1).await.unwrap();
        let mut members = [site.join(ip).await.unwrap(), site.join(ip).await.unwrap()];
        let start = Instant::now();
        for turn in 0..9 {
            members[turn % 2].send(0, &[0; 10_000]).await;
            assert_eq!(host.hear().await, delivery(turn as u32 % 2 + 1, &[0; 10_000]));
        }
        assert_eq!(start.elapsed().as_secs(), seconds);
    }
}
